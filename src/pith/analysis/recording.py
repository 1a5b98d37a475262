"""A recorded session in figures: the size and cost of its requests and of its compactions.

A `Timeline` shows the session as it was. A `Recording` is for playing it again under other
settings, so its sizes are added up as if the context had never been compacted. A compaction is
then one number: the tokens that it removes from every later request.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from pith.session import messages
from pith.session.branch import Branch
from pith.session.entries import CompactionEntry, MessageEntry, ModelChange, UsageEntry
from pith.session.messages import AssistantMessage, Message, Record, Usage
from pith.session.stored import Details, details_of
from pith.session.tokens import CHARS_PER_TOKEN, size_of
from pith.summarize.jobs import ASIDE_NOTE, JOB_NOTE, summary_in
from pith.summarize.transcript import RESULT_CHARS

_KINDS: dict[type, str] = {
    messages.Thinking: "thinking",
    messages.Text: "assistant text",
    messages.UserMessage: "user messages",
    messages.BashExecution: "user's shell commands",
    messages.CustomMessage: "extension messages",
}


class Spending(NamedTuple):
    cost: float
    unused: float  # No compaction has used this part of `cost`, not even through a later job.
    tokens: int


def spending(usages: Mapping[str, Usage], used: Collection[str]) -> Spending:
    """This is the one place that adds up what summaries cost. Jobs are named by their ids."""
    unused = sum(usage.cost.total for job_id, usage in usages.items() if job_id not in used)
    tokens = sum(usage.context_tokens for usage in usages.values())
    return Spending(sum(usage.cost.total for usage in usages.values()), unused, tokens)


def used_jobs(committed: Iterable[str], bases: Mapping[str, str | None]) -> set[str]:
    """The committed jobs and all that they built on. `bases` names the job that each extended."""
    used: set[str] = set()
    job_id: str | None
    for job_id in committed:
        while job_id and job_id not in used:
            used.add(job_id)
            job_id = bases.get(job_id)
    return used


def piths_spending(branch: Branch) -> Spending:
    usages: dict[str, Usage] = defaultdict(Usage)
    bases: dict[str, str | None] = {}
    committed = []
    for entry in [entry for entry in branch.entries if isinstance(entry, UsageEntry)]:
        if entry.kind == "compaction" and entry.note.startswith((JOB_NOTE, ASIDE_NOTE)):
            usages[entry.note.removeprefix(JOB_NOTE)] += entry.usage
            if entry.note.startswith(ASIDE_NOTE):
                committed.append(entry.note)
    for compaction in branch.compactions:
        if (details := details_of(compaction)).is_piths:
            committed.append(job_id := details.id or compaction.id)
            usages[job_id] += compaction.usage or Usage()
            bases[job_id] = details.extends
    for summary in filter(None, map(summary_in, branch.custom_entries)):
        bases[summary.id] = summary.extends
        # Pi before 1.8.0 has no `usage` entries, so only the stored summary holds its cost.
        usages.setdefault(summary.id, summary.usage)
    return spending(usages, used_jobs(committed, bases))


def _cost_of_all_summaries(branch: Branch) -> float:
    """This has those of Pi and of other extensions too."""
    others = [c.usage for c in branch.compactions if c.usage and not details_of(c).is_piths]
    return piths_spending(branch).cost + sum(usage.cost.total for usage in others)


def conversation_model(branch: Branch) -> str | None:
    """The model that Pi would resume with, as "provider/id"."""
    for entry in reversed(branch.entries):
        match entry:
            case (
                ModelChange(provider=provider, model_id=model)
                | MessageEntry(message=AssistantMessage(provider=provider, model=model))
            ) if provider and model:
                return f"{provider}/{model}"
    return None


# The session as it was


class RequestSize(Record):
    id: str
    timestamp: str
    tokens: int


class CompactionFigures(Record):
    """A compaction. What its writer did not record is None."""

    id: str
    timestamp: str
    request: int  # This many requests came before the compaction.
    tokens_before: int
    tokens_after: int
    summary_tokens: int
    style: str | None
    cause: str | None
    model: str | None
    cost: float | None
    waited_ms: int | None


class Share(Record):
    kind: str
    tokens: int


class Timeline(Record):
    model: str | None
    tokens: int
    cost: float  # This covers the branch's replies and compactions.
    requests: list[RequestSize]
    compactions: list[CompactionFigures]
    contents: list[Share]  # These make up the present context, and the largest comes first.


def timeline(branch: Branch) -> Timeline:
    """Sizes are the provider's where it reported them, and estimates in between."""
    requests: list[RequestSize] = []
    compactions: list[CompactionFigures] = []
    tokens, cost = branch.overhead_tokens(), 0.0
    for position, entry in enumerate(branch.entries):
        tokens += branch.span_tokens(position, position + 1)
        match entry:
            case MessageEntry(message=AssistantMessage() as reply):
                tokens = reply.reported_tokens or tokens
                cost += reply.usage.cost.total
                requests.append(RequestSize(entry.id, entry.timestamp, tokens))
            case CompactionEntry():
                figures = _figures(branch, entry, len(requests), tokens)
                tokens = figures.tokens_after
                if not details_of(entry).is_correction:
                    compactions.append(figures)
                elif details_of(entry).brings_notes and compactions:
                    first = compactions[-1]  # Its excerpts only stood in for these notes.
                    first.style, first.model = figures.style, figures.model
                    first.cost = figures.cost and figures.cost + (first.cost or 0)
    model, cost = conversation_model(branch), cost + _cost_of_all_summaries(branch)
    return Timeline(model, branch.tokens(), cost, requests, compactions, _contents(branch))


def _figures(
    branch: Branch, entry: CompactionEntry, request: int, tokens_before: int
) -> CompactionFigures:
    own = details_of(entry)
    details = entry.details if isinstance(entry.details, dict) else {}
    usage, summary = own.usage or entry.usage, _summary_tokens(branch, entry)
    kept = branch.span_tokens(branch.first_kept(entry), branch.positions[entry.id])
    return CompactionFigures(
        id=entry.id,
        timestamp=entry.timestamp,
        request=request,
        tokens_before=own.tokens_before or entry.tokens_before or tokens_before,
        tokens_after=own.tokens_after or branch.overhead_tokens() + summary + kept,
        summary_tokens=summary,
        style=own.style or (None if entry.from_hook else "native"),
        cause=own.cause,
        model=f"{details.get('provider')}/{details['model']}" if details.get("model") else None,
        cost=usage.cost.total if usage and (usage.cost.total or not usage.context_tokens) else None,
        waited_ms=own.waited_ms,
    )


def _summary_tokens(branch: Branch, compaction: CompactionEntry) -> int:
    return branch.scale.tokens(size_of(messages.CompactionSummary(summary=compaction.summary)))


def _contents(branch: Branch) -> list[Share]:
    """Estimates, scaled to add up to the context's size."""
    sizes = Counter({"system prompt and tools": branch.overhead_tokens()})
    for message in branch.messages():
        for kind, part in _parts(message):
            sizes[kind] += branch.scale.tokens(size_of(part))
    factor = branch.tokens() / (sizes.total() or 1)
    return [Share(kind, round(size * factor)) for kind, size in sizes.most_common() if size]


def _parts(message: Message) -> Iterator[tuple[str, Message]]:
    if isinstance(message, AssistantMessage):
        for block in message.blocks:
            if isinstance(block, messages.ToolCall):
                yield f"{block.name} calls", AssistantMessage(content=[block])
            elif type(block) in _KINDS:
                yield _KINDS[type(block)], AssistantMessage(content=[block])
    elif isinstance(message, messages.ToolResult):
        yield f"{message.tool_name} results", message
    elif not isinstance(message, messages.SystemMessage):
        yield _KINDS.get(type(message), "summaries"), message


# The session as a replay needs it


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
    compactions = _by_first_request(branch, replies)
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
                kept = branch.span_tokens(branch.first_kept(compaction), position)
                size = branch.overhead_tokens() + _summary_tokens(branch, compaction) + kept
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
    summary_cost = _cost_of_all_summaries(branch)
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


def _by_first_request(
    branch: Branch, replies: dict[int, AssistantMessage]
) -> dict[int, CompactionEntry]:
    """Each compaction, by the index of the first request that used it.

    One that a request could not wait for is saved only after that request, whose size shows this.
    """
    positions, found = list(replies), {}
    for entry in branch.compactions:
        index = bisect_left(positions, branch.positions[entry.id])
        details = details_of(entry)
        if index >= 2 and details.cause in ("cold return", "window") and index - 1 not in found:
            earlier, last = (replies[p].usage.prompt_tokens for p in positions[index - 2 : index])
            grown = earlier + branch.span_tokens(positions[index - 2], positions[index - 1])
            index -= 0 < last < (grown + (details.tokens_after or grown)) / 2
        if not (details.is_correction and index in found):
            found[index] = entry
    return found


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
