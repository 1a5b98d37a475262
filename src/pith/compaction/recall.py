"""Recall: search what has left the context, and open any entry in full, a page at a time.

There is no index: a scan is fast enough, and finds parts of words in any script. Text is given as
it was, credentials included, since the agent has seen it before.
"""

import math
import re
from typing import NamedTuple

from pith.compaction.ledger.calls import RECALL_TOOL, call_of, values_text
from pith.compaction.ledger.text import counted, one_line
from pith.errors import SessionError
from pith.session.branch import Branch, Item
from pith.session.marks import is_own_shortening
from pith.session.messages import (
    AssistantMessage,
    BashExecution,
    BranchSummary,
    CompactionSummary,
    CustomMessage,
    Image,
    Message,
    ToolCall,
    ToolResult,
    UserMessage,
)
from pith.session.tokens import CHARS_PER_TOKEN, head, weight

PAGE_TOKENS = 2000
MIN_PAGE_TOKENS = 100

_HITS = 8
_MAX_TERMS = 6
_MAX_QUERY = 1000
_SNIPPET = 320
_PAGE_FRAME = 200  # The weight of a page's first and last line.
# Scripts that put no space between words, or between a word and its ending.
_DENSE = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"


class Hit(NamedTuple):
    id: str
    kind: str
    snippet: str
    score: float
    page: int  # The page of the entry on which the snippet is.


class Page(NamedTuple):
    id: str
    kind: str
    text: str
    number: int
    last: int  # The number of the entry's last page.


def recall(
    branch: Branch,
    *,
    query: str | None = None,
    entry_id: str | None = None,
    page: int = 1,
    page_tokens: int = PAGE_TOKENS,
    everything: bool = False,
) -> str:
    """The answer to a query or an id, within `page_tokens`. Given both, the id is opened."""
    if entry_id and entry_id.strip():
        return _show_page(open_entry(branch, entry_id, page, page_tokens=page_tokens))
    if query is None:
        raise SessionError("recall needs a query to search for, or the id of an entry to open")
    hits = search(branch, query, everything=everything, page_tokens=page_tokens)
    if not hits:
        where = "on this branch" if everything else "that has left the context"
        return f'Nothing {where} matches "{one_line(query, 80)}". Try fewer or other words.'
    return _show_hits(hits, _room(page_tokens))


def _show_page(page: Page) -> str:
    title = f"[{page.id}] {page.kind}"
    if page.last == 1:
        return f"{title}\n{page.text}"
    more = f'\n[Next page: id "{page.id}:{page.number + 1}"]' if page.number < page.last else ""
    return f"{title}, page {page.number} of {page.last}\n{page.text}{more}"


def _show_hits(hits: list[Hit], room: int) -> str:
    lines = ["Best matches first. Open one by its id."]
    share = max(room // len(hits), 120)
    for hit in hits:
        label = f"[{hit.id}{f':{hit.page}' * (hit.page > 1)}] {hit.kind}: "
        line = label + one_line(hit.snippet, max(share - weight(label) - 1, 20))
        if (room := room - weight(line) - 1) >= 0:
            lines.append(line)
    return "\n".join(lines)


# Opening


def open_entry(
    branch: Branch, entry_id: str, page: int = 1, *, page_tokens: int = PAGE_TOKENS
) -> Page:
    """One page of an entry. The id may carry the page, as in `ab12cd34:2`."""
    entry_id = entry_id.strip().strip("[]")
    if entry_id not in branch.positions and (paged := re.fullmatch(r"(.+):(\d{1,9})", entry_id)):
        entry_id, page = paged[1], int(paged[2])
    position = branch.positions.get(entry_id, len(branch))
    items = branch.history(position, position + 1)
    if not items:
        raise SessionError(f'this branch has no message with the id "{one_line(entry_id, 40)}"')
    pages = _pages(_full_text(branch, items[0]), page_tokens)
    if not 1 <= page <= len(pages):
        raise SessionError(f"entry {entry_id} has {counted(len(pages), 'page')}, no page {page}")
    return Page(entry_id, _kind(items[0].message), pages[page - 1], page, len(pages))


def _room(page_tokens: int) -> int:
    return max(page_tokens, MIN_PAGE_TOKENS) * CHARS_PER_TOKEN - _PAGE_FRAME


def _pages(text: str, page_tokens: int) -> list[str]:
    """Parts that join to `text`, each ending with a line where one ends near."""
    room = _room(page_tokens)
    pages = []
    start = 0
    while start < len(text):
        part = head(text[start : start + room], room)
        if start + len(part) < len(text):
            part = part[: part.rfind("\n", len(part) * 3 // 4) + 1] or part
        pages.append(part)
        start += len(part)
    return pages or [""]


def _full_text(branch: Branch, item: Item) -> str:
    """A result comes with its call, so that one id shows a whole step."""
    text = _text(item.message)
    if isinstance(item.message, ToolResult):
        if item.message.tool_name == RECALL_TOOL:
            text = "(An earlier answer of recall. Ask again for it.)"
        if call := call_of(branch, branch.positions[item.id]):
            text = f"{_call_text(call)}\n\nResult:\n{text}"
    blocks = item.message.blocks if isinstance(item.message, UserMessage | ToolResult) else []
    return text + "\n[image]" * sum(isinstance(block, Image) for block in blocks)


def _call_text(call: ToolCall) -> str:
    """Each argument under its name, without JSON's escapes. A list of edits is spelled out."""
    lines = [f"Call: {call.name}"]
    for key, value in call.arguments.items():
        for member in value if isinstance(value, list) else [value]:
            for name, inner in member.items() if isinstance(member, dict) else [(key, member)]:
                lines.append(f"{name}: {inner if isinstance(inner, str) else values_text(inner)}")
    return "\n".join(lines)


def _text(message: Message) -> str:
    """What a search reads. Recall's own calls and answers are copies, and are passed over."""
    match message:
        case AssistantMessage():
            calls = [_call_text(call) for call in message.calls if call.name != RECALL_TOOL]
            return "\n\n".join(filter(None, [message.text, *calls]))
        case ToolResult() if message.tool_name != RECALL_TOOL:
            return message.text
        case UserMessage() | CustomMessage():
            return message.text
        case BashExecution():
            return f"$ {message.command}\n{message.output}"
        case BranchSummary() | CompactionSummary():
            return message.summary
    return ""


def _kind(message: Message) -> str:
    match message:
        case UserMessage():
            return "user"
        case AssistantMessage():
            return "assistant"
        case ToolResult():
            return f"{one_line(message.tool_name, 40)} {'error' if message.is_error else 'result'}"
        case BashExecution():
            return "user's shell command"
        case CustomMessage():
            return "extension message"
    return "summary"


# Searching


def search(
    branch: Branch,
    query: str,
    limit: int = _HITS,
    *,
    everything: bool = False,
    page_tokens: int = PAGE_TOKENS,
) -> list[Hit]:
    """The best matches among what has left the context, or with `everything` on the branch."""
    phrase = " ".join(query[:_MAX_QUERY].split()).strip("\"'`").strip()
    if not phrase:
        raise SessionError("recall needs a query with something to search for")
    items = branch.history() if everything else _out_of_context(branch)
    texts = [_text(item.message) for item in items]
    terms = _terms(phrase)
    scores, rarest = _scores(texts, terms, phrase)

    best = sorted(scores, key=lambda index: (scores[index], index), reverse=True)
    hits = []
    for index in best[:limit]:
        full = _full_text(branch, items[index])
        at = _locate(full, max(full.rfind(texts[index]), 0), [phrase, rarest[index]])
        hits.append(_hit(items[index], full, at, scores[index], page_tokens))
    return hits


def _locate(text: str, start: int, phrases: list[str]) -> int:
    for phrase in phrases:
        pattern = re.compile(r"\s+".join(map(re.escape, phrase.split())), re.IGNORECASE)
        if match := pattern.search(text, start):
            return match.start()
    return start


def _out_of_context(branch: Branch) -> list[Item]:
    items = branch.history(0, branch.start)
    shortened = {edit.target_id for edit in branch.edits if is_own_shortening(edit)}
    return items + [item for item in branch.history(branch.start) if item.id in shortened]


def _terms(phrase: str) -> list[str]:
    """The longest words of a query. Dense scripts are searched by pairs of characters."""
    terms = []
    for dense, word in re.findall(rf"([{_DENSE}]+)|([^\W{_DENSE}]+)", phrase.lower()):
        terms += [word] if word else [dense[i : i + 2] for i in range(max(len(dense) - 1, 1))]
    return sorted(dict.fromkeys(terms), key=weight, reverse=True)[:_MAX_TERMS] or [phrase.lower()]


def _scores(
    texts: list[str], terms: list[str], phrase: str
) -> tuple[dict[int, float], dict[int, str]]:
    """The score of each text that matches at all, and the rarest term in it."""
    # Lowering bytes is several times faster, and is enough unless the query has other capitals.
    simple = all(c.isascii() or c.lower() == c.upper() for c in phrase)

    def fold(text: str) -> bytes:
        return (text if simple else text.lower()).encode("utf-8", "replace").lower()

    folded = list(map(fold, texts))
    holders = {}
    for term in terms:
        needle = fold(term)
        holders[term] = [index for index, text in enumerate(folded) if needle in text]
    scores: dict[int, float] = {}
    rarest: dict[int, str] = {}
    total = 0.0
    for term in sorted(terms, key=lambda term: len(holders[term])):
        rarity = math.log(1 + len(texts) / (1 + len(holders[term])))
        total += rarity
        for index in holders[term]:
            scores[index] = scores.get(index, 0) + rarity
            rarest.setdefault(index, term)
    # A match of the whole phrase, whatever its spacing, outranks any match of its words.
    whole = re.compile(rb"\s+".join(map(re.escape, fold(phrase).split())))
    exact = re.compile(rb"(?<!\w)%b(?!\w)" % whole.pattern)
    for index, score in scores.items():
        text = folded[index]
        # A long text holds many words by chance.
        scores[index] = score / total / (1 + math.log1p(len(text) / 1000) / 8)
        if score == total and (match := whole.search(text)):
            scores[index] += 2 if exact.search(text, match.start()) else 1
    return scores, rarest


def _hit(item: Item, text: str, at: int, score: float, page_tokens: int) -> Hit:
    start = max(at - 40, 0)
    snippet = "…" * bool(start) + one_line(text[start:], _SNIPPET)
    page = 0
    for part in _pages(text, page_tokens):
        page += 1
        if (at := at - len(part)) < 0:
            break
    return Hit(item.id, _kind(item.message), snippet, round(score, 3), page)
