"""A recorded session as it was: the size and cost of its requests and of its compactions."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from pith.session import messages
from pith.session.branch import Branch
from pith.session.entries import CompactionEntry, MessageEntry, ModelChange, UsageEntry
from pith.session.messages import AssistantMessage, Message, Record, Usage
from pith.session.stored import details_of, notes_that_followed, tokens_before
from pith.session.tokens import size_of
from pith.summarize.jobs import ASIDE_NOTE, JOB_NOTE, summary_in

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


def cost_of_all_summaries(branch: Branch) -> float:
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
    followed = notes_that_followed(branch)
    for first in compactions:
        if revision := followed.get(first.id):  # Its excerpts only stood in for these notes.
            notes = _figures(branch, revision, first.request, first.tokens_after)
            first.style, first.model = notes.style, notes.model
            first.cost = notes.cost and notes.cost + (first.cost or 0)
    model, cost = conversation_model(branch), cost + cost_of_all_summaries(branch)
    return Timeline(model, branch.tokens(), cost, requests, compactions, _contents(branch))


def _figures(
    branch: Branch, entry: CompactionEntry, request: int, estimate: int
) -> CompactionFigures:
    own = details_of(entry)
    details = entry.details if isinstance(entry.details, dict) else {}
    usage, kept = own.usage or entry.usage, (branch.first_kept(entry), branch.positions[entry.id])
    return CompactionFigures(
        id=entry.id,
        timestamp=entry.timestamp,
        request=request,
        tokens_before=tokens_before(entry) or estimate,
        tokens_after=own.tokens_after or branch.tokens_with(entry.summary, *kept),
        summary_tokens=branch.scale.tokens(size_of(messages.CompactionSummary(entry.summary))),
        style=own.style or (None if entry.from_hook else "native"),
        cause=own.cause,
        model=f"{details.get('provider')}/{details['model']}" if details.get("model") else None,
        cost=usage.cost.total if usage and (usage.cost.total or not usage.context_tokens) else None,
        waited_ms=own.waited_ms,
    )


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
