"""One session in figures: the context's size at each request, its contents, and its compactions."""

from collections import Counter
from collections.abc import Iterator

from pith.analysis.spending import spending_on_summaries
from pith.session.branch import Branch
from pith.session.entries import CompactionEntry, MessageEntry, ModelChange
from pith.session.messages import (
    AssistantMessage,
    BashExecution,
    CompactionSummary,
    CustomMessage,
    Message,
    Record,
    SystemMessage,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    UserMessage,
)
from pith.session.stored import details_of
from pith.session.tokens import size_of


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


def summary_tokens(branch: Branch, compaction: CompactionEntry) -> int:
    return branch.scale.tokens(size_of(CompactionSummary(summary=compaction.summary)))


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
    model, cost = conversation_model(branch), cost + spending_on_summaries(branch).of_anyone
    return Timeline(model, branch.tokens(), cost, requests, compactions, _contents(branch))


def _figures(
    branch: Branch, entry: CompactionEntry, request: int, tokens_before: int
) -> CompactionFigures:
    own = details_of(entry)
    details = entry.details if isinstance(entry.details, dict) else {}
    usage, summary = own.usage or entry.usage, summary_tokens(branch, entry)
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


def _contents(branch: Branch) -> list[Share]:
    """Estimates, scaled to add up to the context's size."""
    sizes = Counter({"system prompt and tools": branch.overhead_tokens()})
    for message in branch.messages():
        for kind, part in _parts(message):
            sizes[kind] += branch.scale.tokens(size_of(part))
    factor = branch.tokens() / (sizes.total() or 1)
    return [Share(kind, round(size * factor)) for kind, size in sizes.most_common() if size]


def _parts(message: Message) -> Iterator[tuple[str, Message]]:
    match message:
        case AssistantMessage():
            for block in message.blocks:
                part = AssistantMessage(content=[block])
                match block:
                    case ToolCall():
                        yield f"{block.name} calls", part
                    case Thinking():
                        yield "thinking", part
                    case Text():
                        yield "assistant text", part
        case ToolResult():
            yield f"{message.tool_name} results", message
        case UserMessage():
            yield "user messages", message
        case BashExecution():
            yield "user's shell commands", message
        case CustomMessage():
            yield "extension messages", message
        case _ if not isinstance(message, SystemMessage):
            yield "summaries", message
