"""`/pith`: the state of compaction, and acting on it by hand."""

from dataclasses import replace

from pith.compaction.lifecycle import events
from pith.compaction.lifecycle.states import Idle, Offered
from pith.compaction.preview import preview
from pith.compaction.recall import can_open
from pith.compaction.situation import Situation
from pith.display import short_tokens
from pith.errors import ConfigError
from pith.host.command_call import CommandCall, UsageError
from pith.host.greeting import HOW_TO_TURN_ON, summarizer_text
from pith.host.pi_session import PiSession
from pith.host.protocol.services import Commit, Compact
from pith.host.recall_tool import run_recall
from pith.host.report import report_line
from pith.policy.styles import STYLES
from pith.session.cuts import pi_cut

USAGE = "/pith [preview | compact [instructions] | cancel | recall <query or entry id>]"


async def choices(_: PiSession, words: list[str]) -> dict[str, str]:
    subcommands = {
        "preview": "Show what compacting now would keep and drop",
        "compact": "Compact now, however small the session",
        "cancel": "Cancel the summary that is being prepared",
        "recall": "Search the dropped history, or open an entry",
    }
    return {} if words else subcommands


async def run(call: CommandCall) -> None:
    session, rest = call.session, "".join(call.text.split(maxsplit=1)[1:])
    match call.words:
        case []:
            session.notifier.answer("\n".join(await _state(call)))
        case ["preview"]:
            _require_valid_config(session)
            await call.compactions.observe()
            now = await session.situation()
            session.notifier.answer(preview(now, call.compactions.state.summary))
        case ["compact", *_]:
            await _compact(call, rest)
        case ["cancel"]:
            await call.compactions.observe()
            had_work = not isinstance(call.compactions.state.phase, Idle)
            call.compactions.send(events.Cancel(by_user=True))
            done = "Cancelled. No summary is prepared early until the next compaction."
            session.notifier.answer(done if had_work else "No summary is being prepared.")
        case ["recall", _, *_]:
            is_id = can_open(await session.cache.branch(), rest)
            found = run_recall(session, entry_id=rest) if is_id else run_recall(session, query=rest)
            session.notifier.answer((await found).text)
        case _:
            raise UsageError


async def _state(call: CommandCall) -> list[str]:
    session, compactions = call.session, call.compactions
    if session.memory.is_off:
        return ["Pith is off for this session, and Pi compacts as usual. /cpt turns it on."]
    if not session.is_active:
        return [f"Pith has no config, so Pi compacts as usual; {HOW_TO_TURN_ON}."]
    if session.config_error:
        return [session.config_complaint]
    now = await session.situation()
    await compactions.observe()
    budgets, turns = now.budgets, compactions.state.back_off.turns_left
    last = now.branch.compaction
    when = f"at {short_tokens(budgets.trigger)}" if session.is_automatic else "only on request"
    return [
        f"Pith: {summarizer_text(session.policy)}",
        f"Context: {short_tokens(now.tokens)} of {short_tokens(now.limits.window)} "
        f"tokens; compacts {when}, keeping about {short_tokens(budgets.tail)}",
        f"Background: {_background_text(session, now.background, budgets.prepare)}",
        f"Saving cost: {_saving_text(now)}",
        f"Summary: {compactions.activity or 'none in preparation'}",
        f"Last compaction: {report_line(last) if last else 'none'}",
        f"Last error: {compactions.state.last_error or 'none'}"
        + (f" (next attempt in {turns} turns)" if turns else ""),
    ]


def _background_text(session: PiSession, is_on: bool, prepare: int) -> str:
    if is_on:
        return f"on, from {short_tokens(max(prepare, 0))} tokens"
    if not STYLES[session.policy.style].uses_model:
        return "not needed"
    if session.memory.one_request_at_a_time:
        return "off, because the provider refused a second request at a time"
    if session.policy.background == "auto":
        return "only while idle, because the summarizer shares a local server with the conversation"
    return "off"


def _saving_text(now: Situation) -> str:
    if not now.prices.is_known:
        return "not possible, because Pi has no price for this model"
    cold = "when you come back to a large context whose cache has expired"
    if now.policy.save_cost:
        return f"on, also {cold}" if now.saves_cost else "off until the next compaction"
    saving = replace(now, policy=replace(now.policy, save_cost=True)).budgets
    early = f"at about {short_tokens(saving.trigger)} and " if saving != now.budgets else ""
    return f"off; auto.saveCost would compact {early}{cold}"


async def _compact(call: CommandCall, instructions: str) -> None:
    session, compactions = call.session, call.compactions
    await call.wait_for_idle()
    _require_valid_config(session)
    if pi_cut(await session.cache.branch(), session.state.settings.keep_recent_tokens):
        await session.bridge.call(Compact(instructions))
        return
    if session.memory.is_off:
        session.notifier.say("Pith is off for this session. /cpt turns it on.", "warning")
        return
    now = await session.situation()
    if now.cut("forced") is None:
        session.notifier.answer("There is nothing to compact yet.")
    elif compaction := await compactions.compact(now, "manual", instructions):
        await call.wait_for_idle()
        now = await session.situation()
        offer = compactions.state.phase
        if isinstance(offer, Offered) and now.holds(offer.summary, offer.policy):
            await session.bridge.call(Commit(session.state.leaf_id, compaction))
            await session.refresh()
        now = await session.situation()
        if now.branch.compaction is None or now.branch.compaction.summary != compaction.summary:
            session.notifier.say("Pith did not compact: the session changed meanwhile.", "warning")
        compactions.send(events.Declined(now))


def _require_valid_config(session: PiSession) -> None:
    if session.config_error:
        raise ConfigError(session.config_error)
