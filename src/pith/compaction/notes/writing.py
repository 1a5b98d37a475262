"""Having a model write notes: on a fork of the conversation if possible, else from a transcript."""

import asyncio
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from pith.compaction.checkpoint.page import notes_room
from pith.compaction.file_texts import known_files
from pith.compaction.jobs import ShortNotes
from pith.compaction.notes.backlog import uncovered_transcript
from pith.compaction.notes.notebook import LINE_WEIGHT, Notebook
from pith.compaction.notes.question import Allowance, expected_tokens, lines_deserved, notes_task
from pith.compaction.notes.reply import NotesReply, parse_reply
from pith.compaction.notes.shedding import fitted
from pith.compaction.notes.stored import CoveringNotes, shed_notes
from pith.compaction.notes.update import Update, has_notes, updated
from pith.compaction.prompts import prompt, tagged
from pith.compaction.summarize.chunking import Room, fold
from pith.compaction.summarize.fork import ForkPlan, SentRequest, plan_fork
from pith.compaction.summarize.model import (
    Answer,
    Fork,
    Prompt,
    Summarizer,
    accept,
    is_rate_limit,
    not_a_summary,
)
from pith.compaction.summarize.transcript import Piece
from pith.errors import SummaryError
from pith.session.branch import Branch
from pith.session.tokens import CHARS_PER_TOKEN, count_tokens, weight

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
