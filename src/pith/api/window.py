"""Making a compacted chat fit its window, or saying why it cannot."""

from dataclasses import replace
from typing import NamedTuple

from pith.errors import SessionError
from pith.loop.shortening import shorten_newest_results
from pith.loop.situation import Situation
from pith.session.branch import Branch
from pith.session.entries import CompactionEntry, ContextEdit


class Fit(NamedTuple):
    edits: list[ContextEdit]  # They shorten the newest tool results.
    tokens: int  # The context has this size after those edits.


def fit_to_window(situation: Situation, summary: str, first_kept: int) -> Fit:
    """What it takes for `summary` and the entries from `first_kept` on to fit. Changes nothing."""
    planned = CompactionEntry(
        id="~planned",
        summary=summary,
        first_kept_entry_id=situation.branch.entries[first_kept].id,
        system_message=situation.branch.system,
    )
    branch = situation.branch.followed_by([planned])
    if edits := shorten_newest_results(replace(situation, branch=branch)):
        branch = branch.followed_by(edits)
    if branch.tokens() > (window := situation.setup.limits.window):
        raise SessionError(
            f"the conversation cannot fit the window of {window:,} tokens: about "
            f"{branch.tokens():,} would remain, and {_largest_part(branch)}"
        )
    return Fit(edits, branch.tokens())


def _largest_part(branch: Branch) -> str:
    system, summary = branch.overhead_tokens(), branch.summary_tokens()
    tail = branch.span_tokens(branch.start)
    if system >= max(summary, tail):
        return f"the system messages take {system:,}"
    if summary >= tail:
        return f"the summary takes {summary:,}"
    largest = max(branch.context(), key=lambda position: branch.span_tokens(position, position + 1))
    return (
        f"the newest messages take {tail:,} (the largest has the id {branch.entries[largest].id}); "
        "Pith must keep them, and can shorten only the results of your own tools"
    )
