"""The answer to a bare `/pith`: the state of compaction, and this session's compactions."""

from dataclasses import replace
from datetime import datetime

from pith.analysis.savings import savings_line, session_savings
from pith.compaction.lifecycle.states import State
from pith.compaction.situation import Situation
from pith.display import short_tokens
from pith.host.greeting import summarizer_text
from pith.host.pi_session import PiSession
from pith.host.report import report_line
from pith.policy.styles import STYLES
from pith.session.branch import Branch

_LISTED = 8


def overview(session: PiSession, now: Situation, state: State, activity: str | None) -> list[str]:
    budgets, turns = now.budgets, state.back_off.turns_left
    when = f"at {short_tokens(budgets.trigger)}" if session.is_automatic else "only on request"
    retry = f" (next attempt in {turns} turns)" if turns else ""
    return [
        f"Pith: {summarizer_text(session.policy)}",
        f"Context: {short_tokens(now.tokens)} of {short_tokens(now.limits.window)} tokens; "
        f"compacts {when}, keeping about {short_tokens(budgets.tail)}",
        f"Background: {_background_text(session, now)}",
        f"Saving cost: {_saving_text(now)}",
        f"Summary: {activity or 'none in preparation'}",
        f"Last error: {state.last_error or 'none'}{retry}",
        *_compaction_lines(now.branch),
        *_cost_lines(now),
    ]


def _background_text(session: PiSession, now: Situation) -> str:
    if now.background:
        return f"on, from {short_tokens(max(now.budgets.prepare, 0))} tokens"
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
        return f"on, also {cold}" if now.saves_cost else "paused, after your cancel or undo"
    saving = replace(now, policy=replace(now.policy, save_cost=True)).budgets
    early = f"at about {short_tokens(saving.trigger)} and " if saving != now.budgets else ""
    return f"off; auto.saveCost would compact {early}{cold}"


def _cost_lines(now: Situation) -> list[str]:
    savings = session_savings(now.branch, now.prices, now.limits, now.pi_settings, now.model_key)
    return [savings_line(savings)] if savings.spent or savings.saved else []


def _compaction_lines(branch: Branch) -> list[str]:
    if not (count := len(branch.compactions)):
        return ["Compactions: none"]
    title = f"Compactions (the last {_LISTED} of {count}):" if count > _LISTED else "Compactions:"
    return [title] + [
        f"  {datetime.fromtimestamp(max(entry.seconds, 0)):%d %b %H:%M} · {report_line(entry)}"
        for entry in branch.compactions[-_LISTED:]
    ]
