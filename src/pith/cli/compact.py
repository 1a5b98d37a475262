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
from pith.budgets import Limits
from pith.cli import output
from pith.cli.settings import Settings
from pith.display import dollars, duration, short_tokens
from pith.errors import ConfigError
from pith.policy.fields import MODEL_CHOICE, PROMPT_NAME
from pith.policy.policy import STYLES, Style


class Options(NamedTuple):
    """What the options ask for."""

    flags: dict[str, Any]  # Each key is the policy field that the flag overrides.
    instructions: str
    keep_tokens: int | None
    window: int | None
    target: Path | None
    force: bool


def run(path: Path, settings: Settings, options: Options, *, as_json: bool) -> None:
    _check(options.flags)
    if options.target:  # A bad target must be refused before a summary is paid for.
        check_target(options.target, path, overwrite=options.force, remedy="--force")
    session = Session.load(path)
    result = asyncio.run(_compact(session, settings, options))
    if result.fallback_reason:
        output.note(f"The summary failed, so {result.style} was used: {result.fallback_reason}")
    if result.shortfall:
        output.note(f"Excerpts stand in for the summarizer's notes, because {result.shortfall}.")
    try:
        if options.target:
            session.save(options.target, overwrite=options.force)
    finally:  # A summary that was paid for is shown even if it cannot be saved.
        _show(result, as_json=as_json)
    if options.target:
        if not session.has_folder:
            output.note("The session's folder is not here, so the copy names the current one.")
        output.note(
            f"Resume the copy with: pi --session {shlex.quote(str(options.target.absolute()))}"
        )


async def _compact(session: Session[Any], settings: Settings, options: Options) -> Compacted:
    model = conversation_model(session.branch)
    policy, pi = settings.policy(model, **options.flags), settings.pi(model)
    if options.keep_tokens is not None:
        pi = pi._replace(keep_recent_tokens=options.keep_tokens)
    _mention_unused(options, STYLES[policy.style])
    limits = Limits(options.window) if options.window else None
    if not STYLES[policy.style].uses_model:
        no_model = CallableSummarizer(None, Limits())
        return await session.compact_by(policy, limits or Limits(), pi, no_model, "")

    from pith.cli.models import Models

    models = Models(model, session.thinking_level)
    try:
        limits = limits or await models.limits() or Limits()
        return await session.compact_by(policy, limits, pi, models, options.instructions)
    finally:
        await models.close()


def _check(flags: dict[str, Any]) -> None:
    prompt, model = flags["prompt"], flags["model"]
    if prompt is not None and not re.fullmatch(f"(global|project)/{PROMPT_NAME}", prompt):
        raise ConfigError(f'--prompt is "{prompt}", but must be global/NAME or project/NAME')
    if model is not None and not re.fullmatch(MODEL_CHOICE, model):
        raise ConfigError(f'--model is "{model}", but must be PROVIDER/ID or current')


def _mention_unused(options: Options, style: Style) -> None:
    flags, has_model = options.flags, style.uses_model
    unused = {
        "--instructions": options.instructions and not has_model,
        "--model": flags["model"] and not has_model,
        "--effort": flags["effort"] and not has_model,
        "--prompt": flags["prompt"] and not style.takes_prompt,
        "--summary-tokens": flags["summary_tokens"] and not style.is_checkpoint,
    }
    if names := [name for name, is_unused in unused.items() if is_unused]:
        output.note(f"The {style.name} style makes no use of {', '.join(names)}.")


def _show(result: Compacted, *, as_json: bool) -> None:
    if as_json:
        output.show_json({_camel(name): value for name, value in vars(result).items()})
        return
    output.show(result.summary)
    sizes = f"{short_tokens(result.tokens_before)} → {short_tokens(result.tokens_after)} tokens"
    how = [result.model or "no model", *([dollars(result.cost)] if result.cost else [])]
    output.note(
        " · ".join([f"Compacted {sizes}", result.style, *how, duration(result.duration_ms)])
    )


def _camel(name: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), name)
