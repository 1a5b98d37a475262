"""The chat messages to send next, in a form that the provider accepts.

A message goes back as the caller gave it, unless one of these rules needs a copy or a move:

- Anthropic binds a signed thinking block to all the messages before it, and by default rejects the
  request if they have changed (see `BetaThinkingBlockBindingParam` in its SDK). So a signed block
  from before the latest compaction or shortening is left out.
- A result needs its call. Cuts keep the two together, but a call that is left running may get its
  result after a compaction, and files of earlier versions hold cuts that part them.
- A citation counts the sources from the start of the request that its reply answered. So it is
  left out after such a change too. Citations must be on for all documents of a request or for none.
- Pi's client for Anthropic sends a later system message only directly before a reply or at the
  end, and never between a call and its result. OpenAI accepts those places too.
"""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any, NamedTuple

from pith.api import chat
from pith.api.chat import ORIGINAL, Json, parts_of
from pith.session.branch import Branch
from pith.session.entries import CompactionEntry
from pith.session.messages import SystemMessage, ToolResult, UserMessage


class _Outgoing(NamedTuple):
    value: Any  # The caller gets this, which is its own object or a copy.
    json: Json
    position: int

    @classmethod
    def of(cls, original: object, position: int) -> "_Outgoing":
        return cls(original, chat.plain(original), position)

    def with_content(self, content: str | list[Json]) -> "_Outgoing":
        copy = self.json | {"content": content}
        return _Outgoing(copy, copy, self.position)

    def with_parts(self, parts: list[Json]) -> "_Outgoing":
        return self if parts == parts_of(self.json) else self.with_content(parts)

    @property
    def was_emptied(self) -> bool:
        is_copy = self.value is self.json
        return is_copy and not any(map(self.json.get, ("content", "tool_calls", "output_config")))


def chat_context(branch: Branch, records: dict[str, Json], *, keep_thinking: bool) -> list[Any]:
    """The opening system messages, the checkpoint, and then every message from the cut on."""
    originals = [records[entry.id].get(ORIGINAL) for entry in branch.entries]
    tail, rewritten_at = _tail(branch, originals)
    # These entries changed what comes before the messages after them.
    changes = [branch.positions[entry.id] for entry in [*branch.compactions, *branch.edits]]
    latest_change = max([rewritten_at, *changes])
    tail = [_unbound(m, keep_thinking) if m.position < latest_change else m for m in tail]
    if branch.compaction is None:
        return _placed([], tail)
    opening, later = _dropped_system_messages(branch, originals)
    text = chat.SUMMARY_OPENING + branch.compaction.summary + chat.SUMMARY_CLOSING
    return [*opening, {"role": "user", "content": text}, *_placed(later, tail)]


def _tail(branch: Branch, originals: list[Any]) -> tuple[list[_Outgoing], int]:
    """The messages from the cut on, and the position from which their quotes read as they do now.

    A quoted result is a document, so it takes its setting for citations from the first real one.
    That one may arrive later than the quote, and then changes it.
    """
    kept = list(_kept(branch, originals))
    if branch.compaction is None:
        return kept, 0
    first = next((m for m in kept if _setting_in(m.json) is not None), None)
    if first is None or not _setting_in(first.json):
        return list(_without_lone_results(kept, {})), 0
    tail = list(_without_lone_results(kept, {"citations": {"enabled": True}}))
    has_earlier_quote = any(_setting_in(m.json) for m in tail if m.position < first.position)
    return tail, first.position + 1 if has_earlier_quote else 0


def _setting_in(value: Any) -> bool | None:
    """Whether citations are on for the first document, even in a result. None if there is none."""
    match value:
        case {"type": "document"}:
            return bool((value.get("citations") or {}).get("enabled"))
        case {"content": content}:
            return _setting_in(content)
        case list() | tuple():
            return next((found for found in map(_setting_in, value) if found is not None), None)
    return None


def _kept(branch: Branch, originals: list[Any]) -> Iterator[_Outgoing]:
    start = branch.start
    if start and originals[start] is None and isinstance(branch.message(start), UserMessage):
        # The cut lies inside one message, between its tool results and the user's words.
        split = _Outgoing.of(next(filter(None, reversed(originals[:start]))), start)
        yield split.with_parts([p for p in parts_of(split.json) if not chat.is_result(p)])
    shortened = _shortened_results(branch)
    for position in range(start, len(branch)):
        if (original := originals[position]) is not None:
            yield _with_shortened_results(_Outgoing.of(original, position), shortened)


def _unbound(message: _Outgoing, keep_thinking: bool) -> _Outgoing:
    """The message without what held only in the request that it answered."""
    parts = [_without_citations(part) for part in parts_of(message.json)]
    if not keep_thinking:
        parts = [part for part in parts if not (chat.is_thinking(part) and chat.signature_of(part))]
    return message.with_parts(parts)


def _without_citations(part: Json) -> Json:
    match part:
        case {"citations": [_, *_], **others}:  # A source has a setting under this key instead.
            return others
    return part


def _shortened_results(branch: Branch) -> dict[int, str]:
    """The present text of each result that has been shortened, by its position."""
    positions = (branch.positions.get(edit.target_id) for edit in branch.edits)
    messages = {p: branch.message(p) for p in positions if p is not None}
    return {p: result.text for p, result in messages.items() if isinstance(result, ToolResult)}


def _with_shortened_results(message: _Outgoing, texts: dict[int, str]) -> _Outgoing:
    """The results in a message became one entry each, in order, from its position on."""
    position = message.position
    if message.json["role"] == "tool":
        return message.with_content(texts[position]) if position in texts else message
    positions = count(position)
    parts = []
    for part in parts_of(message.json):
        text = texts.get(next(positions)) if chat.is_result(part) else None
        parts.append(part if text is None else part | {"content": text})
    return message.with_parts(parts)


def _without_lone_results(tail: list[_Outgoing], setting: Json) -> Iterator[_Outgoing]:
    """Rewrite each block that refers to a call which is no longer in the context."""
    calls: set[str] = set()
    for message in tail:
        parts = []
        for part in parts_of(message.json):
            if part.get("type") == "tool_use" or chat.is_server_call(part):
                calls.add(part["id"])
            match part:
                case {"tool_use_id": call_id} if call_id not in calls:
                    parts.append(_quoted(part, setting))
                case {"caller": {"tool_id": call_id}, **others} if call_id not in calls:
                    parts.append(others)
                case _:
                    parts.append(part)
        if parts != parts_of(message.json):
            # Results must follow their calls at once, so they go before what has been quoted.
            parts.sort(key=lambda part: not chat.is_result(part))
        yield message.with_parts(parts)


def _quoted(result: Json, setting: Json) -> Json:
    """A result without its link to a call. As a document, it cannot pass for the user's words."""
    text = f"[Result of the earlier tool call {result['tool_use_id']}]\n"
    text += chat.text_and_tokens(result)[0]
    if not chat.is_result(result):
        return {"type": "text", "text": text.rstrip()}
    source = {"type": "text", "media_type": "text/plain", "data": text}
    return {"type": "document", "source": source} | setting


def _dropped_system_messages(
    branch: Branch, originals: list[Any]
) -> tuple[list[Any], list[_Outgoing]]:
    """Those that opened the conversation, and those that came later. All of them still apply."""
    opening: list[Any] = []
    later: list[_Outgoing] = []
    has_begun = False
    last_input = max([0, *branch.user_positions[-1:], *branch.result_positions[-1:]])
    for position, entry in enumerate(branch.entries[: branch.start]):
        message = branch.message(position)
        if not isinstance(message, SystemMessage):
            has_begun = has_begun or message is not None or isinstance(entry, CompactionEntry)
        elif not has_begun:
            opening.append(originals[position])
        else:
            system = _Outgoing.of(originals[position], position)
            if chat.is_for_one_turn(system.json) and position < last_input:
                # In its new place the text would be shown again.
                parts = parts_of(system.json)
                system = system.with_parts([p for p in parts if p.get("type") != "text"])
            if not system.was_emptied:
                later.append(system)
    return opening, later


def _placed(waiting: list[_Outgoing], tail: Iterable[_Outgoing]) -> list[Any]:
    """The tail, with each system message that has no valid place put before the next reply."""
    placed: list[_Outgoing] = []
    for message in tail:
        role = message.json["role"]
        has_results = role == "tool" or any(map(chat.is_result, parts_of(message.json)))
        if has_results or message.was_emptied:
            while placed and chat.is_system(placed[-1].json):
                waiting = [placed.pop(), *waiting]
        if message.was_emptied:
            continue
        if waiting and chat.is_system(message.json):
            waiting = [*waiting, message]
        elif role == "assistant":
            placed += [*waiting, message]
            waiting = []
        else:
            placed.append(message)
    return [message.value for message in placed + waiting]
