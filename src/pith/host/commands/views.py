"""What `/pith show`, `preview`, `history` and `recall` put on the reader's page."""

import re
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from pith.checkpoint import words
from pith.checkpoint.calls import subject_of, values_text
from pith.checkpoint.notebook import HEADINGS, first_new_number
from pith.checkpoint.pins import pins
from pith.checkpoint.quoting import labelled, one_line
from pith.display import counted, date_text, short_tokens
from pith.errors import PithError
from pith.host.command import CommandCall, UsageError
from pith.host.commands import corrections
from pith.host.reader import BLANK, CORRECT, FORGET, OPEN, Item, Reader, Text
from pith.host.recalling import with_history
from pith.host.status import report_line
from pith.host.ui import open_ui
from pith.loop.assembly import revision, summary_text
from pith.loop.forgettable import forgettables
from pith.policy.policy import STYLES
from pith.recall.answers import document_title, hit_title, look_up, nothing_found
from pith.recall.documents import ONE_PAGE, Document, Reached, entry_document, find, has_key
from pith.recall.project import History
from pith.session.branch import Branch
from pith.session.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from pith.session.stored import latest_with_new_cut, notes_that_followed, origin_of
from pith.summarize.jobs import Summary


async def read(call: CommandCall, load: Callable[[CommandCall], Awaitable[Text]]) -> None:
    """Outside the terminal, and if it is a single remark, the text is printed."""
    session, text = call.session, await load(call)
    if session.hello.mode != "tui" or len(text.items) == 1:
        session.notifier.answer(text.plain)
        return
    async with open_ui(session) as ui:
        readers = [Reader(text)]
        while readers:
            reader = readers[-1]
            wish = reader.take(await ui.show(reader.page()))
            if isinstance(wish, Text):
                readers.append(Reader(wish, reader.size))
            elif wish in (CORRECT, FORGET):
                await session.refresh()
                try:
                    if wish == FORGET:
                        reader.message = await corrections.forget(call, [reader.item.id])
                    else:
                        reader.message = await corrections.correct(call, ui, reader.item.id)
                except PithError as error:
                    reader.message = f"Pith: {error}"
                reader.reload(await load(call))
            elif wish:
                readers.pop()


def _remark(text: str) -> Item:
    return Item(text, "muted")


# The checkpoint

_FIRST_SECTIONS = ("## Goal", "## Open", "## Pinned", "## Instructions")
# A line, with the fenced text that follows it.
_BLOCK = re.compile(r"(?m)^.*(?:\n(`{3,})\w*\n(?s:.*?)\n\1$)*")
_LABEL = re.compile(r"- ([np]\d+)\b|- \[(\S+)\] \(earlier session\)|(\d+)\.|- \(to /compact\)")


async def checkpoint(call: CommandCall) -> Text:
    situation = await call.session.situation()
    branch = situation.branch
    if branch.compaction is None:
        remark = _remark("Nothing has been compacted yet. /pith preview shows how it would be.")
        pinned = "\n".join(labelled(f"- {pin.id}", pin.text) for pin in pins(branch))
        return Text("Pins", [remark, *summary_items(pinned and f"## Pinned\n{pinned}", branch)])
    revised = revision(branch, situation.sizes)
    items = summary_items(revised.summary if revised else branch.compaction.summary, branch)
    dropped = counted(bisect_left(branch.reply_positions, branch.start), "turn")
    latest = latest_with_new_cut(branch) or branch.compaction
    figures = [
        f"{short_tokens(branch.summary_tokens())} tokens stand for {dropped}.",
        f"{report_line(latest, notes_that_followed(branch).get(latest.id))}.",
    ]
    notes = {n: int(i.id[1:]) for n, i in enumerate(items) if re.fullmatch(r"n\d+", i.id)}
    first_new = first_new_number(branch)
    new = [index for index, number in notes.items() if number >= first_new]
    if new and len(new) == len(notes):
        figures.append("All notes are from the latest compaction.")
    elif new:
        figures.append(f"+ marks the {counted(len(new), 'note')} of the latest compaction.")
        for index in new:
            items[index] = items[index]._replace(text=f"+{items[index].text[1:]}", style="success")
    return Text("Checkpoint", [_remark(" ".join(figures)), *items])


def summary_items(summary: str, branch: Branch) -> list[Item]:
    """What matters now comes first, and the introduction, which is for the model, comes last."""
    known = {each.id: each for each in forgettables(branch)}
    numbers = {each.kind.removeprefix("message "): each.id for each in known.values()}
    sections: list[tuple[str, list[Item]]] = [("", [])]
    for block in (match[0] for match in _BLOCK.finditer(summary)):
        heading, items = sections[-1]
        if re.fullmatch(r"##? .+", block):
            sections.append((block, [Item(block.lstrip("# "), "heading")]))
            continue
        label, name = _LABEL.match(block), ""
        if label and label[1]:
            name = label[1]
        elif label and heading == words.HEADING:
            typed = (k.id for k in known.values() if block == labelled(label[0], k.text))
            name = label[2] or (numbers.get(label[3], "") if label[3] else next(typed, ""))
        if each := known.get(name):
            keys = (CORRECT, FORGET) if each.kind in (*HEADINGS, "pin") else (FORGET,)
            items.append(Item(block, id=name, keys=keys))
        elif block or items:
            items.append(Item(block))

    def rank(heading: str) -> int:
        first = (n for n, start in enumerate(_FIRST_SECTIONS) if heading.startswith(start))
        return next(first, len(_FIRST_SECTIONS) + (heading == "# Checkpoint")) if heading else -1

    ordered = (items for _, items in sorted(sections, key=lambda pair: rank(pair[0])) if items)
    return [i for items in ordered for i in [BLANK, *(items if items[-1].text else items[:-1])]]


# What compacting now would keep and drop, worked out without a model


async def preview(call: CommandCall) -> Text:
    situation = await call.observe()
    branch, style = situation.branch, STYLES[situation.setup.policy.style]
    summary = ready = call.runner.state.summary
    if summary is None and (cut := situation.cut("forced")):
        first_id, turn_id = (branch.entries[position].id for position in cut)
        summary = Summary("preview", "extractive", first_id, turn_id, basis="")
    if summary is None:
        return Text("Preview", [_remark("There is nothing to compact yet.")])
    first_kept = summary.cut(branch).first_kept
    figures = (
        f"Compacting now ({style.name} style) would drop {_span(branch, branch.start, first_kept)} "
        f"and keep {_span(branch, first_kept, len(branch))}."
    )
    if ready is None and not style.is_checkpoint:
        return Text("Preview", [_remark(f"{figures} A model would summarize what is dropped.")])
    text, _ = summary_text(branch, situation.sizes, summary)
    figures += f" That leaves about {short_tokens(branch.tokens_with(text, first_kept))} tokens."
    if ready is None and style.uses_model:
        figures += " A model's notes would take the place of the excerpts."
    return Text("Preview", [_remark(figures), *summary_items(text, branch)])


def _span(branch: Branch, start: int, end: int) -> str:
    count = counted(len(branch.history(start, end)), "message")
    return f"{short_tokens(branch.span_tokens(start, end))} tokens in {count}"


# The conversation that has left the screen

_CLIPPED = 200  # A line that can be opened has at most so many characters of its text.


async def history(call: CommandCall) -> Text:
    return history_text(await call.session.cache.branch())


def history_text(branch: Branch) -> Text:
    def opened(entry_id: str) -> Text:
        if document := entry_document(Reached(branch), branch.positions[entry_id]):
            return _document(document.checked())
        return Text(entry_id, [_remark("It is forgotten.")])

    items = list(_conversation(branch))
    is_handed_over = origin_of(branch) is not None
    before = [_remark("/pith recall searches the session before this one.")] * is_handed_over
    last = "The screen goes on from here." if items else "Nothing has left the screen yet."
    items = [*before, *items, *[BLANK] * bool(items), _remark(last)]
    hint = "/pith recall also searches what tools returned."
    return Text("History", items, start=-1, open=opened, not_searched=hint)


def _conversation(branch: Branch) -> Iterator[Item]:
    """A call's line stands where its result does, or where it becomes clear that it has none."""
    numbers = {position: number for number, position in enumerate(branch.user_positions, 1)}
    calls: dict[str, tuple[ToolCall, str]] = {}
    for position, entry in enumerate(branch.entries[: branch.start]):
        is_forgotten = entry.id in branch.forgotten
        message = branch.message(position) if is_forgotten else branch.recorded(position)
        if message is None:
            continue
        if isinstance(message, ToolResult):
            call, _ = calls.pop(message.tool_call_id, (ToolCall(name=message.tool_name), ""))
            outcome = "forgotten: " if is_forgotten else "failed: " if message.is_error else ""
            yield _call_line(call, entry.id, branch.cwd, outcome)
            continue
        while calls:
            yield _call_line(*calls.pop(next(iter(calls))), branch.cwd, "no result: ")
        if number := numbers.get(position):
            title = " · ".join(filter(None, [f"You, message {number}", date_text(entry.seconds)]))
            yield from (BLANK, Item(title, "heading", entry.id, () if is_forgotten else (FORGET,)))
        if is_forgotten:
            yield Item("(forgotten)", "warning", entry.id)
        elif isinstance(message, UserMessage):
            typed, attached = words.typed_and_attached(message)
            yield Item(typed, "accent", entry.id, (FORGET,))
            yield from [_remark(f"(with {', '.join(attached)})")] * bool(attached)
        elif isinstance(message, AssistantMessage):
            calls = {call.id: (call, entry.id) for call in message.calls}
            if said := message.text.strip():
                yield from (BLANK, Item(f"Agent: {said}"))
            if message.failed:
                yield Item(f"({message.error_message or message.stop_reason})", "error")
        elif other := entry_document(Reached(branch), position):
            line = f"▸ {other.kind}: {one_line(other.text, _CLIPPED)}"
            yield Item(line, "muted", entry.id, (OPEN,), is_clipped=True)
    yield from (_call_line(*each, branch.cwd, "no result: ") for each in calls.values())


def _call_line(call: ToolCall, entry_id: str, cwd: str, outcome: str) -> Item:
    about = (subject_of(call, cwd) or values_text(call.arguments))[:_CLIPPED]
    line = " ".join(f"▸ {outcome}{call.name} {about}".split())
    return Item(line, "error" if outcome else "muted", entry_id, (OPEN,), True)


# Recall

_ALL = re.compile(r"^--all(?:\s+|$)|\s+--all$")


async def recall(text: str, call: CommandCall) -> Text:
    """`text` is an id or a query, with `--all` before or after it for the whole project."""
    wanted, is_all = _ALL.subn("", text, count=1)
    if not wanted:
        raise UsageError
    work = partial(_recalled, wanted)
    return await with_history(call.session, work, is_project=bool(is_all) or has_key(wanted))


def _recalled(wanted: str, reach: History) -> Text:
    if entry := find(reach, wanted):
        return _document(entry)
    found = look_up(reach, wanted, reach.is_project, ONE_PAGE)
    if found.file:
        return _document(found.file)
    if not found.hits:
        nothing = nothing_found(reach, wanted, everything=False)
        return Text("Recall", [_remark("\n".join([nothing, *found.remarks]))])
    figures = f"{counted(len(found.hits), 'hit')}, best first."
    items, terms = [_remark(" ".join([figures, *found.remarks]))], re.findall(r"\w+", wanted)
    for hit in found.hits:
        title = Item(hit_title(hit), "heading", hit.id, (OPEN,))
        items += [title, Item(hit.snippet, "text", hit.id, (OPEN,)), BLANK]

    def opened(hit_id: str) -> Text:
        passage = found.passages[[hit.id for hit in found.hits].index(hit_id)]
        return _document(passage.document, len(passage.document.before) + passage.offset, terms)

    return Text(f"Recall: {wanted}", items[:-1], len(items[0].text) + 1, terms, opened)


def _document(document: Document, offset: int = 0, terms: list[str] | None = None) -> Text:
    """The cursor starts at this offset of the opened document."""
    title, text = document_title(document), document.opened
    start = offset and len(f"{title}\n{text[:offset]}".replace("\r\n", "\n"))
    return Text(document.kind, [_remark(title), Item(text)], start, terms or ())
