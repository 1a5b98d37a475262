"""`/pith`: the state of compaction, and acting on it by hand."""

from pith.compaction.cutting import cut_on_request
from pith.compaction.preview import preview
from pith.compaction.recall import can_open
from pith.display import short_tokens
from pith.errors import ConfigError
from pith.host.commands.call import CommandCall, UsageError
from pith.host.greeting import HOW_TO_TURN_ON, summarizer_text
from pith.host.live import Live
from pith.host.recall_tool import run_recall
from pith.session.cuts import pi_cut

USAGE = "/pith [preview | compact [instructions] | cancel | recall <query or entry id>]"


async def choices(_: Live, words: list[str]) -> dict[str, str]:
    subcommands = {
        "preview": "Show what compacting now would keep and drop",
        "compact": "Compact now, however small the session",
        "cancel": "Cancel the summary that is being prepared",
        "recall": "Search the dropped history, or open an entry",
    }
    return {} if words else subcommands


async def run(call: CommandCall) -> None:
    live, rest = call.live, "".join(call.text.split(maxsplit=1)[1:])
    match call.words:
        case []:
            live.voice.answer("\n".join(await _state(call)))
        case ["preview"]:
            _require_valid_config(live)
            now = await live.situation()
            job = call.conductor.compactor.ready_for(now)
            live.voice.answer(preview(now, job, recall=live.has_recall))
        case ["compact", *_]:
            await _compact(call, rest)
        case ["cancel"]:
            compactor = call.conductor.compactor
            had_work = compactor.running or compactor.ready_for(await live.situation())
            compactor.cancel()
            compactor.trigger.held = compactor.trigger.held or bool(had_work)
            done = "Cancelled. No summary is prepared early until the next compaction."
            live.voice.answer(done if had_work else "No summary is being prepared.")
        case ["recall", _, *_]:
            is_id = can_open(await live.mirror.branch(), rest)
            found = run_recall(live, entry_id=rest) if is_id else run_recall(live, query=rest)
            live.voice.answer((await found).text)
        case _:
            raise UsageError


async def _state(call: CommandCall) -> list[str]:
    live, committer = call.live, call.conductor.committer
    if live.memory.stock:
        return ["Pith is off for this session, and Pi compacts as usual. /cpt turns it on."]
    if not live.is_active:
        return [f"Pith has no config, so Pi compacts as usual; {HOW_TO_TURN_ON}."]
    if live.config_error:
        return [live.config_complaint]
    now = await live.situation()
    committer.compactor.ready_for(now)
    budgets, turns = now.budgets, committer.compactor.trigger.turns_to_wait
    when = f"at {short_tokens(budgets.trigger)}" if live.is_automatic else "only on request"
    return [
        f"Pith: {summarizer_text(live.policy)}",
        f"Context: {short_tokens(now.branch.tokens())} of {short_tokens(live.state.limits.window)} "
        f"tokens; compacts {when}, keeping about {short_tokens(budgets.tail)}",
        f"Background: {_background_text(live, now.background, budgets.prepare)}",
        f"Summary: {committer.activity or 'none in preparation'}",
        f"Last compaction: {committer.last_line or 'none since Pi started'}",
        f"Last error: {committer.desk.last_error or 'none'}"
        + (f" (next attempt in {turns} turns)" if turns else ""),
    ]


def _background_text(live: Live, is_on: bool, prepare: int) -> str:
    if is_on:
        return f"on, from {short_tokens(max(prepare, 0))} tokens"
    if live.policy.style == "extractive":
        return "not needed"
    if live.memory.one_request_at_a_time:
        return "off, because the provider refused a second request at a time"
    if live.policy.background == "auto":
        return "off, because the summarizer shares a local server with the conversation"
    return "off"


async def _compact(call: CommandCall, instructions: str) -> None:
    live, committer = call.live, call.conductor.committer
    await call.wait_for_idle()
    _require_valid_config(live)
    if pi_cut(await live.mirror.branch(), live.budgets.pi_keeps):
        await live.wire.call("compact", instructions=instructions)
        return
    if live.memory.stock:
        live.voice.say("Pith is off for this session. /cpt turns it on.", "warning")
        return
    now = await live.situation()
    if cut_on_request(now.branch, now.budgets) is None:
        live.voice.answer("There is nothing to compact yet.")
    elif offer := await committer.compact(now, "manual", instructions):
        await call.wait_for_idle()
        branch = await live.mirror.branch()
        if offer.holds_on(branch):
            await live.wire.call("commit", leafId=live.state.leaf_id, **offer.for_pi())
            await live.pull()
            committer.notice(await live.mirror.branch())
        if committer.offer is offer:
            committer.withdraw(branch)
            live.voice.say("Pith did not compact: the session changed meanwhile.", "warning")


def _require_valid_config(live: Live) -> None:
    if live.config_error:
        raise ConfigError(live.config_error)
