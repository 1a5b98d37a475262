"""Where a context can be cut in two: the history to summarize, and the tail to keep."""

from collections.abc import Callable
from typing import NamedTuple

from pith.session.branch import Branch
from pith.session.entries import CompactionEntry, ContextEdit, MessageEntry
from pith.session.messages import (
    AssistantMessage,
    BashExecution,
    BranchSummary,
    CompactionSummary,
    CustomMessage,
    Message,
    SystemMessage,
    UserMessage,
)

_STARTS_TURN = (UserMessage, BashExecution, CustomMessage, BranchSummary, CompactionSummary)
# Never a tool result, which must stay with its call.
_STARTS_TAIL = (*_STARTS_TURN, AssistantMessage)


class Cut(NamedTuple):
    first_kept: int
    # Where the turn began that the cut splits. Equal to `first_kept` when it splits none.
    turn_start: int


def pi_cut(branch: Branch, keep_tokens: int) -> Cut | None:
    """The cut that Pi makes with this `keepRecentTokens`, or None if it would drop nothing."""
    if branch.entries and isinstance(branch.entries[-1], CompactionEntry):
        return None
    return _find_cut(branch, keep_tokens, lambda position: branch.size(position).pi_tokens)


def last_cut(branch: Branch) -> Cut | None:
    """The cut that keeps the least."""
    context = branch.context()
    points = _cut_points(branch, context)
    return _settle(branch, context, points[-1]) if points else None


def measured_cut(branch: Branch, keep_tokens: int) -> Cut | None:
    """Pi's way of cutting, with tokens as the provider counts them."""
    return _find_cut(branch, keep_tokens, lambda p: branch.scale.tokens(branch.size(p)))


def later_if_longer(branch: Branch, cut: Cut, most_tokens: float) -> Cut:
    """The next cut after this one, if there is any and this one keeps too much."""
    if branch.span_tokens(cut.first_kept) <= most_tokens:
        return cut
    context = branch.context()
    later = [point for point in _cut_points(branch, context) if context[point] >= cut.first_kept]
    return (_settle(branch, context, later[1]) if len(later) > 1 else None) or cut


def _cut_points(branch: Branch, context: list[int]) -> list[int]:
    return [i for i, p in enumerate(context) if _can_start_tail(branch.message(p))]


def _can_start_tail(message: Message | None) -> bool:
    if isinstance(message, UserMessage | AssistantMessage):
        return not message.inside_server_call
    return isinstance(message, _STARTS_TAIL)


def _find_cut(branch: Branch, keep_tokens: int, tokens: Callable[[int], int]) -> Cut | None:
    context = branch.context()
    if not (points := _cut_points(branch, context)):
        return None
    kept = 0
    for index in reversed(range(len(context))):
        kept += (size := tokens(context[index]))
        if size and kept >= keep_tokens:
            break
    else:
        return _settle(branch, context, points[0])
    index = next((point for point in points if point >= index), points[-1])
    if _only_failed_attempts(branch, context[index + 1 :]):
        index += 1
    return _settle(branch, context, index)


def _settle(branch: Branch, context: list[int], index: int) -> Cut | None:
    """Keep the invisible entries just before the cut, and find the turn that it splits."""
    while index > 0:
        previous = context[index - 1]
        if branch.message(previous) or isinstance(branch.entries[previous], CompactionEntry):
            break
        index -= 1
    dropped = (branch.message(position) for position in context[:index])
    if all(message is None or isinstance(message, SystemMessage) for message in dropped):
        return None
    starts = (p for p in context[index::-1] if isinstance(branch.message(p), _STARTS_TURN))
    return Cut(context[index], next(starts, context[index]))


def _only_failed_attempts(branch: Branch, positions: list[int]) -> bool:
    """Whether these entries are a reply that overflow recovery removed, and nothing visible.

    The input before them is what overflowed, so Pi lets the cut pass it.
    """
    entries = [branch.entries[position] for position in positions]
    removed = {e.id: e.message for e in entries if isinstance(e, MessageEntry)}
    return (
        all(branch.message(position) is None for position in positions)
        and any(isinstance(message, AssistantMessage) for message in removed.values())
        and not any(
            isinstance(entry, CompactionEntry)
            or (
                isinstance(entry, ContextEdit)
                and entry.replacement is not None
                and entry.target_id not in removed
            )
            for entry in entries
        )
    )
