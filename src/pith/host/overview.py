"""The answer to a bare `/pith`: the state of compaction, and this session's compactions."""

from dataclasses import replace
from datetime import datetime

from pith.analysis.savings import savings_line, session_savings
from pith.display import short_tokens
from pith.host.effects import PiSurroundings
from pith.host.greeting import summarizer_text
from pith.host.session import PiSession
from pith.host.status import activity, report_line, rival_text
from pith.loop.cost import Prices
from pith.loop.situation import Situation
from pith.loop.snapshot import Sizes
from pith.loop.state import State
from pith.loop.trigger import works_in_background
from pith.policy.policy import STYLES
from pith.session.branch import Branch
from pith.session.stored import details_of, notes_that_followed

_LISTED = 8


def overview(session: PiSession, situation: Situation, pi: PiSurroundings) -> list[str]:
    state = pi.runner.state
    doing = activity(pi.runner, pi.summarizers)
    sizes, setup, turns = situation.sizes, situation.setup, state.back_off.turns_left
    when = f"at {short_tokens(sizes.budgets.trigger)}" if setup.is_automatic else "only on request"
    retry = f" (next attempt in {turns} turns)" if turns else ""
    if state.rival:
        return [rival_text(state.rival), *_compaction_lines(situation.branch)]
    return [
        f"Pith: {summarizer_text(setup.policy)}",
        f"Context: {short_tokens(sizes.tokens)} of {short_tokens(setup.limits.window)} tokens; "
        f"compacts {when}, keeping about {short_tokens(sizes.budgets.tail)}",
        f"Background: {_background_text(state, sizes)}",
        f"Saving cost: {_saving_text(sizes)}",
        f"Summary: {doing or 'none in preparation'}",
        f"Last error: {state.last_error or 'none'}{retry}",
        *_compaction_lines(situation.branch),
        *_cost_lines(session, situation),
    ]


def _background_text(state: State, sizes: Sizes) -> str:
    if works_in_background(state, sizes):
        return f"on, from {short_tokens(max(sizes.budgets.prepare, 0))} tokens"
    if not STYLES[sizes.policy.style].uses_model:
        return "not needed"
    if state.server.takes_one_request:
        return "off, because the provider refused a second request at a time"
    if sizes.policy.background == "auto":
        return "only while idle, because the summarizer shares a local server with the conversation"
    return "off"


def _saving_text(sizes: Sizes) -> str:
    setup, policy = sizes.setup, sizes.policy
    if not setup.prices.is_known:
        return "not possible, because Pi has no price for this model"
    if policy.threshold:
        return "off, because your threshold decides when Pith compacts"
    if policy.save_cost:
        return "on" if sizes.saves_cost else "paused, after your cancel"
    saving = replace(sizes, setup=replace(setup, policy=replace(policy, save_cost=True))).budgets
    hint = f"; auto.saveCost would compact at about {short_tokens(saving.trigger)}"
    return "off" if saving == sizes.budgets else f"off{hint}"


def _cost_lines(session: PiSession, situation: Situation) -> list[str]:
    setup, model = situation.setup, session.state.answering
    prices = model.paid if model and setup.summarizer_is_metered else Prices()
    savings = session_savings(
        situation.branch, prices, setup.limits, setup.pi_settings, setup.model_key
    )
    return [savings_line(savings)] if savings.spent or savings.saved else []


def _compaction_lines(branch: Branch) -> list[str]:
    listed = [entry for entry in branch.compactions if details_of(entry).cause != "revision"]
    notes = notes_that_followed(branch)
    if not (count := len(listed)):
        return ["Compactions: none"]
    title = f"Compactions (the last {_LISTED} of {count}):" if count > _LISTED else "Compactions:"
    return [title] + [
        f"  {datetime.fromtimestamp(max(entry.seconds, 0)):%d %b %H:%M} · "
        + report_line(entry, notes.get(entry.id))
        for entry in listed[-_LISTED:]
    ]
