"""The history that no notes cover, as a transcript of bounded size.

Where excerpts stood in for notes, the next job reads that history again. It reads no more of this
backlog than an ordinary job reads in all, so a long run of failures leads to no large bill.
"""

from bisect import bisect_left
from itertools import accumulate, islice

from pith.compaction.checkpoint.activity import activity_section
from pith.compaction.checkpoint.user_words import user_words_section
from pith.compaction.details import is_correction, standing_compactions
from pith.compaction.summarize.transcript import Piece, whole_transcript
from pith.session.branch import Branch
from pith.session.tokens import CHARS_PER_TOKEN

_LEAST_TOKENS = 30_000  # So much costs too little to be worth shortening.
_EXCERPTS_SHARE = 1 / 3


def uncovered_transcript(
    branch: Branch, start: int, end: int, is_brief: bool = False
) -> list[Piece]:
    """The entries between two positions. The oldest part of a long backlog is only excerpts."""
    allowed = _ordinary_tokens(branch, end)
    if branch.span_tokens(start, branch.start) <= allowed:
        return whole_transcript(branch.history(start, end), is_brief)
    sizes = (branch.span_tokens(p, p + 1) for p in range(branch.start - 1, start - 1, -1))
    whole_from = branch.start - bisect_left([*accumulate(sizes)], allowed * (1 - _EXCERPTS_SHARE))
    room = int(allowed * _EXCERPTS_SHARE * CHARS_PER_TOKEN / branch.scale.density)
    words = user_words_section(branch, whole_from, room // 3)
    happened = activity_section(branch, start, whole_from, room - len(words))
    excerpts = Piece(f"[Excerpts of the history before the next message]\n{words}\n\n{happened}")
    return [excerpts, *whole_transcript(branch.history(whole_from, end), is_brief)]


def _ordinary_tokens(branch: Branch, end: int) -> int:
    """The larger of what this compaction drops and what the one before it dropped."""
    made = (c for c in standing_compactions(branch, branch.start) if not is_correction(c))
    earlier = next(map(branch.first_kept, islice(made, 1, None)), 0)
    spans = branch.span_tokens(earlier, branch.start), branch.span_tokens(branch.start, end)
    return max(*spans, _LEAST_TOKENS)
