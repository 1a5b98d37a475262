"""What a model is asked, so that its notes are as many as the history deserves and as will fit."""

import asyncio
import math
import re
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from pith.checkpoint.file_texts import known_files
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
from pith.display import counted
from pith.errors import SummaryError
from pith.session.branch import Branch
from pith.session.tokens import CHARS_PER_TOKEN, count_tokens, weight
from pith.summarize.fork import ForkPlan, SentRequest, plan_fork
from pith.summarize.jobs import ShortNotes
from pith.summarize.model import (
    Answer,
    Fork,
    Prompt,
    Room,
    Summarizer,
    accept,
    fold,
    is_rate_limit,
    not_a_summary,
)
from pith.summarize.prompts import prompt, tagged
from pith.summarize.reply import NotesReply, parse_reply
from pith.summarize.transcript import Piece, uncovered_transcript

_WORDS_PER_LINE = 25
_MIN_LINES = 4
_TOKENS_PER_LINE = 120  # No history has more to say than one line for this many tokens.
# A model that writes straight off gives about this share of the lines that it is asked for.
_WRITTEN_SHARE = 0.8
# One reply is asked to fill at most this share of the room, if older notes have to leave for it.
_RENEWED_SHARE = 0.4


class Allowance(NamedTuple):
    notes_weight: int  # A checkpoint has this much room for notes.
    reply_weight: int  # The model can write this much at once.


class Task(NamedTuple):
    text: str
    lines: int


def lines_deserved(history_tokens: int) -> int:
    """240 lines for 100,000 tokens, and 120 for 25,000: a short history repeats itself less."""
    lines = min(24 * math.sqrt(history_tokens / 1000), history_tokens / _TOKENS_PER_LINE)
    return max(round(lines), _MIN_LINES)


def expected_tokens(history_tokens: int, cap_tokens: int) -> int:
    """The likely size of one reply."""
    written = lines_deserved(history_tokens) * _WRITTEN_SHARE * LINE_WEIGHT / CHARS_PER_TOKEN
    return min(round(written), cap_tokens // 2)


def notes_task(notebook: Notebook, deserved_lines: int, allowance: Allowance, focus: str) -> Task:
    """`notebook` holds the earlier notes that the model can see."""
    lasting = [note for note in notebook.written if note.section not in REWRITTEN]
    used = sum(note.weight for note in lasting)
    free = allowance.notes_weight - used
    wanted = max(free, allowance.notes_weight * _RENEWED_SHARE) / _WRITTEN_SHARE
    most = int(min(wanted, allowance.reply_weight) / LINE_WEIGHT)
    lines = max(min(deserved_lines, most), _MIN_LINES)
    parts = [prompt("notes")]
    if notebook.notes:
        parts.append(prompt("notes-update"))
    if summaries := [note.id for note in lasting if note.section == "Summary"]:
        parts.append(prompt("notes-summary", ids=", ".join(summaries)))
    if lasting and (excess := lines * _WRITTEN_SHARE * LINE_WEIGHT - free) > 0:
        count = min(math.ceil(excess * len(lasting) / used), len(lasting))
        parts.append(prompt("notes-room", count=count))
    if focus:
        parts.append(f"Additional focus: {focus}")
    parts.append(prompt("notes-length", lines=lines, words=round(lines * _WORDS_PER_LINE, -1)))
    return Task("\n\n".join(parts), lines)


# What a reply does to the notes. It counts only as far as it covers the history that it read.
#
# | The reply has                                | Its notes  | The history                    |
# |----------------------------------------------|------------|--------------------------------|
# | More than a tenth of the notes asked for     | Are used   | Is covered                     |
# | Fewer, or one long text that has no notes    | Are added  | Is read again by the next job  |
# | None, or a few items in an ordinary answer   | Are not    | Stays, since the job has failed |

_COVERING_SHARE = 0.1
_SURE_SHARE = 0.2  # No ordinary answer has this many of the lines that were asked for.
_SURE_HEADINGS = 3
_SHORTEST_SUMMARY_WEIGHT = 600  # Refusals are shorter than this.


class Update(NamedTuple):
    notebook: Notebook
    shortfall: str = ""  # This says why the reply does not cover its history, if it does not.


def has_notes(reply: NotesReply, asked_lines: int) -> bool:
    """An agent that goes on with its work may list a few things too, between its sentences."""
    if not _line_count(reply):
        return False
    is_in_form = len(reply.headings) >= (_SURE_HEADINGS if reply.prose else 1)
    return is_in_form or _line_count(reply) > _SURE_SHARE * asked_lines


def updated(
    notebook: Notebook, reply: NotesReply, asked_lines: int, files: Collection[str] = ()
) -> Update | None:
    """None if the reply is of no use. `files` has the paths that a `Keep:` line may name."""
    if not has_notes(reply, asked_lines):
        summary = "\n".join(dict.fromkeys(reply.prose))
        if weight(summary) < _SHORTEST_SUMMARY_WEIGHT:
            return None
        return Update(_with_new(notebook, [("Summary", summary)]), "it wrote a text and no notes")
    written: list[tuple[Section, str]] = [*reply.notes]
    written += [(KEPT, path) for line in reply.keeps for path in _paths_in(line, files)]
    if _line_count(reply) <= _COVERING_SHARE * asked_lines:
        shortfall = f"it wrote {counted(len(reply.notes), 'note')} of {asked_lines}"
        return Update(_with_new(notebook, written), shortfall)
    return Update(_with_new(_without_named(notebook, reply, set(written)), written))


def _line_count(reply: NotesReply) -> float:
    """A long note counts as several. "Nothing." alone is no note."""
    texts = {text for _, text in reply.notes if not re.fullmatch(r"(?i)\W*no(ne|thing)\W*", text)}
    return sum(max(weight(text) / LINE_WEIGHT, 1) for text in texts)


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
    whole = {note.number: note for note in notebook.shed}  # These may be shown without a middle.
    return Notebook(
        notes=tuple(staying),
        retired=(*notebook.retired, *(whole.get(note.number, note) for note in retired)),
        shed=(
            *(whole.get(note.number, note) for note in shelved),
            *(note for note in notebook.shed if note.number not in gone),
        ),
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
        for word in [part, *part.split()]:
            name = "/" + word.strip(" `*\"'@").rstrip(".:`").removeprefix("./").lstrip("/")
            same = [path for path in files if name.endswith(f"/{path.lstrip('/')}")]
            longer = [path for path in files if path.endswith(name)]
            if same or len(longer) == 1:
                yield max(same, key=len) if same else longer[0]


# Having a model write notes: on a fork of the conversation if possible, else from a transcript.

_TASK_WEIGHT = 4400  # This is the system prompt and the longest task, less the user's own focus.
_BRIEF_LINES = 45  # With these, the wait stays under that for Pi's own summary.
_REPLY_SHARE = 0.75  # A reply is planned to end this far into its limit, so that none is cut off.


@dataclass(frozen=True)
class NotesWriter:
    """All that notes are written from. It does not change as the branch grows."""

    notebook: Notebook  # These are the notes so far, as far as they fit.
    uncovered_entry_id: str  # They do not cover the history from this entry on.
    transcript: Callable[[], list[Piece]]  # It renders that history.
    history_tokens: int
    files: list[str]
    room_weight: int  # A checkpoint leaves this much for notes.
    focus: str
    density: float
    fork: ForkPlan | None
    most_lines: int

    @classmethod
    def of(
        cls,
        branch: Branch,
        notes: CoveringNotes,
        first_kept: int,
        cap_tokens: int,
        focus: str,
        request: SentRequest | None,
        *,
        is_brief: bool = False,
    ) -> "NotesWriter":
        tokens = branch.span_tokens(notes.end, first_kept)
        reply_tokens = expected_tokens(tokens, cap_tokens)
        room = notes_room(branch, first_kept, notes.notebook, cap_tokens)
        notes = notes._replace(notebook=fitted(notes.notebook, room, shed_notes(branch)))
        return cls(
            notebook=notes.notebook,
            uncovered_entry_id=branch.entries[notes.end].id,
            transcript=partial(uncovered_transcript, branch, notes.end, first_kept, is_brief),
            history_tokens=tokens,
            files=known_files(branch),
            room_weight=room,
            focus=focus,
            density=branch.scale.density,
            fork=plan_fork(branch, notes, first_kept, request, reply_tokens) if request else None,
            most_lines=_BRIEF_LINES if is_brief else sys.maxsize,
        )

    async def write(self, summarizer: Summarizer) -> Notebook | ShortNotes:
        fork, (provider, model_id, _) = self.fork, summarizer.model
        # A router may send the summary to another model than the conversation.
        is_same = fork and fork.request.model_key == f"{provider}/{model_id}"
        update = await self._from_fork(fork, summarizer) if fork and is_same else None
        notebook, shortfall = update or await self._from_transcript(summarizer)
        return ShortNotes(notebook, self.uncovered_entry_id, shortfall) if shortfall else notebook

    async def _from_fork(self, plan: ForkPlan, summarizer: Summarizer) -> Update | None:
        allowance = Allowance(self.room_weight, plan.reply_tokens * CHARS_PER_TOKEN)
        lines = min(lines_deserved(self.history_tokens), self.most_lines)
        task = notes_task(self.notebook, lines, allowance, self.focus)
        question = "\n\n".join(filter(None, [plan.before_task, task.text, plan.after_task]))
        fork = Fork(plan, question, task.lines)
        answer = await summarizer.ask(fork)
        if _is_out_of_allowance(answer):  # A transcript to the same account would fare no better.
            raise SummaryError(answer.replies[-1].error)
        reply = _notes_in(fork, answer)
        return updated(self.notebook, reply, task.lines, self.files) if reply else None

    async def _from_transcript(self, summarizer: Summarizer) -> Update:
        room = Room.of(summarizer.limits, self.density).less(_TASK_WEIGHT + weight(self.focus))
        # Masking a long history takes a while, in which the engine must go on answering Pi.
        pieces = await asyncio.to_thread(self.transcript)
        total = sum(count_tokens(piece.text) for piece in pieces) or 1
        # Beside a small window the model sees only some notes. The others come back afterwards.
        seen_weight = min(self.room_weight, room.request_weight // 3)
        notebook, shortfall = fitted(self.notebook, seen_weight), ""

        async def ask(chunk: list[Piece], earlier: str | None) -> str:
            nonlocal notebook, shortfall
            conversation = "\n\n".join(piece.text for piece in chunk)
            parts = [tagged("notes", earlier)] if earlier else []
            parts.append(tagged("conversation", conversation))
            seen = fitted(notebook, seen_weight)
            tokens = count_tokens(conversation)
            # The parts of a history share the room by their sizes.
            lines = max(lines_deserved(total), self.room_weight // LINE_WEIGHT)
            share = min(lines, self.most_lines) * tokens // total
            reply_weight = round(_REPLY_SHARE * room.reply_after(sum(map(weight, parts))))
            allowance = Allowance(self.room_weight, reply_weight)
            task = notes_task(seen, min(lines_deserved(tokens), share), allowance, self.focus)
            request = Prompt(prompt("notes-system"), "\n\n".join([*parts, task.text]))
            text = accept(await summarizer.ask(request), sectioned=False)
            if (update := updated(seen, parse_reply(text), task.lines, self.files)) is None:
                raise not_a_summary(text)
            notebook, shortfall = update.notebook, shortfall or update.shortfall
            return fitted(notebook, seen_weight).markdown(with_kept=True)

        await fold(pieces, notebook.markdown(with_kept=True), ask, room)
        return Update(notebook, shortfall)


def has_worked(fork: Fork, answer: Answer) -> bool | None:
    """Whether the fork gave notes and found its prompt in the cache. None if it was refused."""
    if _is_out_of_allowance(answer):
        return None
    has_hit = answer.replies[-1].cache_read >= fork.plan.prompt_tokens / 2
    is_cached = has_hit or not fork.plan.request.reports_cache_use
    return is_cached and _notes_in(fork, answer) is not None


def _is_out_of_allowance(answer: Answer) -> bool:
    error = answer.replies[-1].error
    return is_rate_limit(error) or bool(re.search(r"(?i)quota|usage limit|credit balance", error))


def _notes_in(fork: Fork, answer: Answer) -> NotesReply | None:
    """None if the fork failed, or the model went on with the conversation instead."""
    try:
        reply = parse_reply(accept(answer, sectioned=False))
    except SummaryError:
        return None
    return reply if has_notes(reply, fork.asked_lines) else None
