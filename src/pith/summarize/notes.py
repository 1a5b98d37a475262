"""Having a model update the notes: on a fork of the conversation, or else from a transcript.

The model is asked for as many lines as the history deserves and as will fit.
"""

import asyncio
import math
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from pith.checkpoint.calls import known_files
from pith.checkpoint.notebook import (
    KEPT,
    LINE_WEIGHT,
    REWRITTEN,
    CoveringNotes,
    Note,
    Notebook,
    Section,
    fitted,
    shed_notes,
)
from pith.checkpoint.page import notes_room
from pith.errors import SummaryError
from pith.session.branch import Branch
from pith.session.tokens import CHARS_PER_TOKEN, count_tokens, weight
from pith.summarize import model
from pith.summarize.fork import ForkPlan, SentRequest, plan_fork
from pith.summarize.jobs import Notes
from pith.summarize.prompts import prompt, tagged
from pith.summarize.reply import NotesReply, judged
from pith.summarize.transcript import Piece, Room, fold, uncovered_transcript

_WORDS_PER_LINE = 25
# One reply is asked to fill at most this share of the room, if older notes have to leave for it.
_RENEWED_SHARE = 0.4
_TASK_WEIGHT = 5000  # This is the system prompt and the longest task, less the user's own focus.
_REPLY_SHARE = 0.85  # A reply is planned to end this far into its limit, so that none is cut off.
# Thinking counts against the reply limit. A model is allowed so many tokens of it at each level.
_THINKING_TOKENS, _DEEP_THINKING_TOKENS = {"off": 0, "minimal": 1000, "low": 4000}, 9000
_SHORTEST_SUMMARY_WEIGHT = 600  # Refusals are shorter than this.


class Task(NamedTuple):
    text: str
    lines: int


def notes_task(notebook: Notebook, most_lines: int, room_weight: int, focus: str = "") -> Task:
    """`notebook` holds the earlier notes that the model can see, within `room_weight`."""
    lasting = [note for note in notebook.written if note.section not in REWRITTEN]
    used = sum(note.weight for note in lasting)
    free = room_weight - used
    wanted = max(free, room_weight * _RENEWED_SHARE) / model.WRITTEN_SHARE
    lines = max(min(most_lines, int(wanted / LINE_WEIGHT)), model.MIN_LINES)
    parts = [prompt("notes")]
    if notebook.notes:
        parts.append(prompt("notes-update"))
    if summaries := [note.id for note in lasting if note.section == "Summary"]:
        parts.append(prompt("notes-summary", ids=", ".join(summaries)))
    if lasting and (excess := lines * model.WRITTEN_SHARE * LINE_WEIGHT - free) > 0:
        count = min(math.ceil(excess * len(lasting) / used), len(lasting))
        parts.append(prompt("notes-room", count=count))
    length = prompt("notes-length", lines=lines, words=round(lines * _WORDS_PER_LINE, -1))
    return Task("\n\n".join(filter(None, [*parts, focus, length])), lines)


def lines_that_fit(limit_weight: int, thinking_level: str) -> int:
    """Beside the thinking, which is not allowed more than half of a small limit."""
    thinking = _THINKING_TOKENS.get(thinking_level, _DEEP_THINKING_TOKENS) * CHARS_PER_TOKEN
    return int(_REPLY_SHARE * max(limit_weight - thinking, limit_weight / 2) / LINE_WEIGHT)


class NotesWriter:
    def __init__(
        self,
        branch: Branch,
        notes: CoveringNotes,
        first_kept: int,
        cap_tokens: int,
        focus: str,
        request: SentRequest | None,
        brevity: model.Brevity | None = None,
    ) -> None:
        self.brevity, self.files, self.density = brevity, known_files(branch), branch.scale.density
        self.room_weight = notes_room(branch, first_kept, notes.notebook, cap_tokens)
        self.notebook = fitted(notes.notebook, self.room_weight, shed_notes(branch))
        # The notes so far do not cover the history from this entry on.
        self.uncovered_entry_id = branch.entries[notes.end].id
        self.transcript = uncovered_transcript(branch, notes.end, first_kept)
        self.history_tokens = branch.span_tokens(notes.end, first_kept)
        shown = CoveringNotes(self.notebook, notes.end)
        reply_tokens = model.expected_tokens(self.history_tokens, cap_tokens)
        self.fork = plan_fork(branch, shown, first_kept, request, reply_tokens) if request else None
        wishes = [prompt("notes-brief")] if brevity else []
        if brevity and brevity.next_message:
            wishes.append(prompt("notes-next", quote=tagged("quote", brevity.next_message)))
        if focus:
            wishes.append(f"Additional focus: {focus}")
        self.focus = "\n\n".join(wishes)

    async def write(self, summarizer: model.Summarizer) -> Notes:
        fork, (provider, model_id, _) = self.fork, summarizer.model
        # A router may send the summary to another model than the conversation.
        is_same = fork and fork.request.model_key == f"{provider}/{model_id}"
        notes = await self._from_fork(fork, summarizer) if fork and is_same else None
        notes = notes or await self._from_transcript(summarizer)
        end_id = self.uncovered_entry_id if notes.shortfall else None
        return notes._replace(first_new_number=self.notebook.next_number, notes_end_entry_id=end_id)

    def _lines_for(self, history_tokens: int) -> int:
        return round(
            model.lines_deserved(history_tokens) * (self.brevity.share if self.brevity else 1)
        )

    async def _from_fork(self, plan: ForkPlan, summarizer: model.Summarizer) -> Notes | None:
        level = plan.request.level_of_fork(summarizer.model.thinking_level)
        most = lines_that_fit(plan.reply_tokens * CHARS_PER_TOKEN, level)
        lines = min(self._lines_for(self.history_tokens), most)
        task = notes_task(self.notebook, lines, self.room_weight, self.focus)
        question = "\n\n".join(filter(None, [plan.before_task, task.text, plan.after_task]))
        fork = model.Fork(plan, question, task.lines)
        reply = await summarizer.ask(fork)
        if _is_out_of_allowance(reply):  # A transcript to the same account would fare no better.
            raise SummaryError(reply.error)
        parsed = _notes_in(fork, reply)
        return updated(self.notebook, parsed, self.files) if parsed else None

    async def _from_transcript(self, summarizer: model.Summarizer) -> Notes:
        room = Room.of(summarizer.limits, self.density).less(_TASK_WEIGHT + weight(self.focus))
        # Masking a long history takes a while, in which the engine must go on answering Pi.
        pieces = await asyncio.to_thread(self.transcript)
        total, done = sum(count_tokens(piece.text) for piece in pieces) or 1, 0
        # The parts of a history share these lines by their sizes.
        all_lines = max(
            self._lines_for(total), 0 if self.brevity else self.room_weight // LINE_WEIGHT
        )
        # Beside a small window the model sees only some notes. The others come back afterwards.
        seen_weight = min(self.room_weight, room.request_weight // 3)
        notebook, shortfall = fitted(self.notebook, seen_weight), ""

        async def ask(chunk: list[Piece], earlier: str | None) -> str:
            nonlocal notebook, shortfall, done
            conversation = "\n\n".join(piece.text for piece in chunk)
            parts = [tagged("notes", earlier)] if earlier else []
            parts.append(tagged("conversation", conversation))
            seen, tokens = fitted(notebook, seen_weight), count_tokens(conversation)
            limit = room.reply_after(sum(map(weight, parts)))
            most = lines_that_fit(limit, summarizer.model.thinking_level)
            lines = min(self._lines_for(tokens), all_lines * tokens // total, most)
            task = notes_task(seen, lines, self.room_weight, self.focus)
            text, span = "\n\n".join([*parts, task.text]), (done / total, (done + tokens) / total)
            reply = await summarizer.ask(
                model.Prompt(prompt("notes-system"), text, task.lines, span)
            )
            if (notes := updated(seen, judged(reply, text, task.lines), self.files)) is None:
                raise model.not_a_summary(model.accept(reply, sectioned=False))
            notebook, shortfall = notes.notebook, shortfall or notes.shortfall
            done += tokens
            return fitted(notebook, seen_weight).markdown(with_kept=True)

        await fold(pieces, notebook.markdown(with_kept=True), ask, room)
        return Notes(notebook, shortfall=shortfall)


def has_worked(fork: model.Fork, reply: model.Reply) -> bool | None:
    """Whether the fork gave notes and found its prompt in the cache. None if it was refused."""
    if _is_out_of_allowance(reply):
        return None
    has_hit = reply.cache_read >= fork.plan.prompt_tokens / 2
    is_cached = has_hit or not fork.plan.request.reports_cache_use
    return is_cached and _notes_in(fork, reply) is not None


def _is_out_of_allowance(reply: model.Reply) -> bool:
    is_used_up = re.search(r"(?i)quota|usage limit|credit balance", reply.error)
    return model.is_rate_limit(reply.error) or bool(is_used_up)


def _notes_in(fork: model.Fork, reply: model.Reply) -> NotesReply | None:
    """None if the fork failed, or the model went on with the conversation instead."""
    try:
        parsed = judged(reply, fork.question, fork.asked_lines)
    except SummaryError:
        return None
    return parsed if parsed.notes else None


def updated(notebook: Notebook, reply: NotesReply, files: Collection[str]) -> Notes | None:
    """None if the reply is of no use. `files` has the paths that a `Keep:` line may name."""
    if not reply.notes:
        summary = "\n".join(dict.fromkeys(reply.prose))
        if weight(summary) < _SHORTEST_SUMMARY_WEIGHT:
            return None
        notebook = _with_new(notebook, [("Summary", summary)])
        return Notes(notebook, shortfall="it wrote a text and no notes")
    written: list[tuple[Section, str]] = [*reply.notes]
    written += [(KEPT, path) for line in reply.keeps for path in _paths_in(line, files)]
    if not reply.shortfall:
        notebook = _without_named(notebook, reply, set(written))
    return Notes(_with_new(notebook, written), shortfall=reply.shortfall)


def _without_named(
    notebook: Notebook, reply: NotesReply, written: set[tuple[Section, str]]
) -> Notebook:
    """Goal and Open leave only for their successors, so a careless reply cannot empty them."""

    def is_in(note: Note, spans: list[range]) -> bool:
        # A range that ends at a note which never existed is a misreading, or a guess.
        is_named = any(note.number in s and s.stop <= notebook.next_number for s in spans)
        return is_named and (note.section, note.text) not in written

    sections = {section for section, _ in written}
    staying, retired, shelved = [], [], []
    for note in notebook.notes:
        is_rewritten = note.section in REWRITTEN
        if note.section in sections if is_rewritten else is_in(note, reply.retires):
            retired.append(note)
        elif is_in(note, reply.shelves) and not is_rewritten and note.section != KEPT:
            shelved.append(note)
        else:
            staying.append(note)
    gone = {note.number for note in retired + shelved}
    return Notebook(
        notes=tuple(staying),
        retired=(*notebook.retired, *notebook.whole(retired)),
        shed=(*notebook.whole(shelved), *(n for n in notebook.shed if n.number not in gone)),
        next_number=notebook.next_number,
        newest_from=notebook.next_number,
    )


def _with_new(notebook: Notebook, written: list[tuple[Section, str]]) -> Notebook:
    """A note that is written again keeps its number. The files named last get room first."""
    known = {(note.section, note.text) for note in notebook.notes}
    notebook = notebook.with_notes(line for line in dict.fromkeys(written) if line not in known)
    ranks = {text: rank for rank, (_, text) in enumerate(dict.fromkeys(written))}
    kept = sorted(notebook.kept, key=lambda note: ranks.get(note.text, len(ranks)))
    return replace(notebook, notes=(*notebook.written, *kept))


def _paths_in(line: str, files: Collection[str]) -> Iterator[str]:
    """A name counts if it can mean only one of the files, whatever folders it leaves out."""
    for part in re.split(r"[,;，、]", re.sub(r"\s\(.*?\)", "", line)):
        words = [word.strip(" `*\"'") for word in [part, *part.split()]]
        for word in [*words, *(word.lstrip("@") for word in words)]:
            name = "/" + word.rstrip(".:`").removeprefix("./").lstrip("/")
            same = [path for path in files if name.endswith(f"/{path.lstrip('/')}")]
            longer = [path for path in files if path.endswith(name)]
            if same or len(longer) == 1:
                yield max(same, key=len) if same else longer[0]
