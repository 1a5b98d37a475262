"""`pith compact`."""

import asyncio
import re
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from pith.analysis.timeline import conversation_model
from pith.api import Compacted, Session
from pith.api.callables import CallableSummarizer
from pith.api.records import check_target
from pith.cli import output
from pith.cli.settings import Settings
from pith.compaction.budgets import Budgets, Limits
from pith.display import dollars, duration, short_tokens
from pith.errors import ConfigError
from pith.policy.formats import CHECKPOINT_STYLES
from pith.policy.values import MODEL_CHOICE, PROMPT_NAME


class Order(NamedTuple):
    """What the options ask for."""

    flags: dict[str, Any]  # By the policy field that each overrides.
    instructions: str
    keep_tokens: int | None
    window: int | None
    target: Path | None
    force: bool


def run(path: Path, settings: Settings, order: Order, *, as_json: bool) -> None:
    _check(order.flags)
    if order.target:  # Before a summary is paid for.
        check_target(order.target, path, overwrite=order.force, remedy="--force")
    session = Session.load(path)
    result = asyncio.run(_compact(session, settings, order))
    if result.fallback_reason:
        output.note(f"The summary failed, so {result.style} was used: {result.fallback_reason}")
    try:
        if order.target:
            session.save(order.target, overwrite=order.force)
    finally:  # A summary that was paid for is shown even if it cannot be saved.
        _show(result, as_json=as_json)
    if order.target:
        if not session.has_folder:
            output.note("The session's folder is not here, so the copy names the current one.")
        output.note(
            f"Resume the copy with: pi --session {shlex.quote(str(order.target.absolute()))}"
        )


async def _compact(session: Session[Any], settings: Settings, order: Order) -> Compacted:
    model = conversation_model(session.branch)
    policy, pi = settings.policy(model, **order.flags), settings.pi(model)
    if order.keep_tokens is not None:
        pi = pi._replace(keep_recent_tokens=order.keep_tokens)
    _mention_unused(order, policy.style)
    limits = Limits(order.window) if order.window else None
    if policy.style == "extractive":
        budgets = Budgets.of(policy, limits or Limits(), pi)
        return await session.compact_by(policy, budgets, CallableSummarizer(None, Limits()).connect)

    from pith.cli.models import Models

    models = Models(model, session.thinking_level)
    try:
        budgets = Budgets.of(policy, limits or await models.limits() or Limits(), pi)
        return await session.compact_by(policy, budgets, models.connect, order.instructions)
    finally:
        await models.close()


def _check(flags: dict[str, Any]) -> None:
    prompt, model = flags["prompt"], flags["model"]
    if prompt is not None and not re.fullmatch(f"(global|project)/{PROMPT_NAME}", prompt):
        raise ConfigError(f'--prompt is "{prompt}", but must be global/NAME or project/NAME')
    if model is not None and not re.fullmatch(MODEL_CHOICE, model):
        raise ConfigError(f'--model is "{model}", but must be PROVIDER/ID or current')


def _mention_unused(order: Order, style: str) -> None:
    flags, has_model = order.flags, style != "extractive"
    unused = {
        "--instructions": order.instructions and not has_model,
        "--model": flags["model"] and not has_model,
        "--effort": flags["effort"] and not has_model,
        "--prompt": flags["prompt"] and style != "custom",
        "--summary-tokens": flags["summary_tokens"] and style not in CHECKPOINT_STYLES,
    }
    if names := [name for name, is_unused in unused.items() if is_unused]:
        output.note(f"The {style} style makes no use of {', '.join(names)}.")


def _show(result: Compacted, *, as_json: bool) -> None:
    if as_json:
        output.show_json({_camel(name): value for name, value in vars(result).items()})
        return
    output.show(result.summary)
    sizes = f"{short_tokens(result.tokens_before)} → {short_tokens(result.tokens_after)} tokens"
    how = [result.model, dollars(result.cost)] if result.model else ["no model"]
    output.note(
        " · ".join([f"Compacted {sizes}", result.style, *how, duration(result.duration_ms)])
    )


def _camel(name: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), name)
