"""A recorded session as a replay needs it, to play it again under other settings.

Its sizes are added up as if the context had never been compacted. A compaction is then one number:
the tokens that it removes from every later request.
"""

from bisect import bisect_left
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from pith.analysis.timeline import cost_of_all_summaries
from pith.session.branch import Branch
from pith.session.entries import CompactionEntry, MessageEntry, UsageEntry
from pith.session.messages import AssistantMessage, Usage
from pith.session.stored import Details, details_of
from pith.session.tokens import CHARS_PER_TOKEN
from pith.summarize.transcript import RESULT_CHARS


class Request(Struct, gc=False):
    model: str  # This has the form "provider/id".
    usage: Usage
    prompt: int  # The prompt would have this size if the context had never been compacted.
    removed: int  # The recorded compactions had removed this much of `prompt`.
    output: int
    sent_at: float  # Both times are in Unix seconds.
    cache_used_at: float  # This is later than `sent_at` if Pi's cache warmer repeated the request.
    ends_run: bool  # The reply called no tool, so Pi then waited for the user.
    # A warm request found the one before it in the cache. This is None if that is unknown.
    was_warm: bool | None = None
    # Pi's summarizer is shown only the start of a tool result. It would miss so much of `prompt`.
    abridged_away: int = 0
    refreshes: int = 0  # Pi's cache warmer repeated the request this many times.


@dataclass(frozen=True)
class Recording:
    requests: list[Request]
    overhead: int  # The system prompt and the tools take this many tokens.
    density: float  # The provider counts this many tokens for each estimated token.
    # This maps the index of the first request after each compaction to its `details.pith`, which
    # are empty if Pith did not make it.
    compactions: dict[int, Details]
    summary_cost: float  # The session records this many dollars for summaries, Pith's or not.
    billed: float  # The session records this many dollars in all.

    @cached_property
    def largest_contexts(self) -> dict[str, int]:
        """The most that each model is known to have held."""
        groups = self.by_model.items()
        return {model: max(r.usage.context_tokens for r in own) for model, own in groups}

    @cached_property
    def by_model(self) -> dict[str, list[Request]]:
        groups: dict[str, list[Request]] = {}
        for request in self.requests:
            groups.setdefault(request.model, []).append(request)
        return groups


def recording_of(branch: Branch) -> Recording | None:
    """None if no request was answered."""
    replies = _billed_replies(branch)
    if not replies:
        return None
    positions = list(replies)
    compactions: dict[int, CompactionEntry] = {}
    for entry in branch.compactions:
        index = bisect_left(positions, branch.positions[entry.id])
        if not (details_of(entry).is_correction and index in compactions):
            compactions[index] = entry
    requests: list[Request] = []
    counted_before = 0
    for index, (position, reply) in enumerate(replies.items()):
        usage, sent_at = reply.usage, reply.timestamp / 1000
        counted = usage.prompt_tokens
        model = f"{reply.provider}/{reply.model}"
        output = usage.output or branch.span_tokens(position, position + 1)
        ends_run = reply.stop_reason != "toolUse"
        request = Request(model, usage, counted, 0, output, sent_at, sent_at, ends_run)
        before, compaction = requests[-1] if requests else None, compactions.get(index)
        if before and counted and counted_before and before.model == model and not compaction:
            request.prompt = max(counted + before.removed, before.prompt)
            request.removed = before.removed
            request.was_warm = usage.cache_read >= min(counted_before, counted) / 2
        elif before:
            # The two counts cannot be compared, so the growth between them is estimated.
            request.prompt = before.prompt + branch.span_tokens(positions[index - 1], position)
            size = counted or request.prompt - before.removed
            if compaction and not counted:
                first_kept = branch.first_kept(compaction)
                size = branch.tokens_with(compaction.summary, first_kept, position)
            request.removed = request.prompt - size
        elif not counted:
            request.prompt = branch.overhead_tokens() + branch.span_tokens(0, position)
        if before:
            unread = _abridged_away(branch, positions[index - 1], position)
            request.abridged_away = before.abridged_away + unread
        if compaction and details_of(compaction).cause == "cold return":
            request.was_warm = False
        requests.append(request)
        counted_before = counted
    summary_cost = cost_of_all_summaries(branch)
    refresh_cost = _add_refreshes(branch, positions, requests)
    return Recording(
        requests=requests,
        overhead=branch.overhead_tokens(),
        density=branch.scale.density,
        compactions={index: details_of(entry) for index, entry in compactions.items()},
        summary_cost=summary_cost,
        billed=sum(request.usage.cost.total for request in requests) + summary_cost + refresh_cost,
    )


def _billed_replies(branch: Branch) -> dict[int, AssistantMessage]:
    return {
        position: reply
        for position in branch.reply_positions
        if isinstance(entry := branch.entries[position], MessageEntry)
        and isinstance(reply := entry.message, AssistantMessage)
        and (reply.usage.prompt_tokens or not reply.failed)
    }


def _abridged_away(branch: Branch, start: int, end: int) -> int:
    results = branch.result_positions
    between = results[bisect_left(results, start) : bisect_left(results, end)]
    shown = RESULT_CHARS / CHARS_PER_TOKEN * branch.scale.density
    return round(sum(max(branch.scale.tokens(branch.size(p)) - shown, 0) for p in between))


def _add_refreshes(branch: Branch, positions: list[int], requests: list[Request]) -> float:
    """Note each refresh of the cache on the request that it repeated, and return their cost."""
    cost = 0.0
    for position, entry in enumerate(branch.entries):
        if isinstance(entry, UsageEntry) and entry.kind == "cache_warm" and position > positions[0]:
            request = requests[bisect_left(positions, position) - 1]
            request.refreshes += 1
            request.cache_used_at = max(request.cache_used_at, entry.seconds)
            cost += entry.usage.cost.total
    return cost
