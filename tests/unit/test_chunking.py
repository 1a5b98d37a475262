"""A history is read whole and in order, through any window."""

import asyncio
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pith.errors import CutOffError, SummaryError, TooLongError
from pith.session.tokens import weight
from pith.summarize.model import Reply, accept
from pith.summarize.transcript import Piece, Room, fold


@given(
    sizes=st.lists(st.integers(0, 3000), min_size=1, max_size=12),
    previous_size=st.sampled_from([0, 10, 2500]),
    real_room=st.integers(4000, 9000),
    word=st.sampled_from(["w", "字"]),
)
def test_every_word_is_read_once_and_in_order(sizes, previous_size, real_room, word):
    texts = [" ".join(f"{word}{n}_{i}" for i in range(size)) for n, size in enumerate(sizes)]
    previous = " ".join(f"{word}99_{i}" for i in range(previous_size))
    read = []

    async def ask(chunk, summary):
        text = " ".join([summary or "", *(piece.text for piece in chunk)])
        assert weight(text) <= 9000
        if weight(text) > real_room:
            raise TooLongError
        read.append(text)
        return f"summary {len(read)}"

    summary = asyncio.run(fold(list(map(Piece, texts)), previous or None, ask, Room(9000, 2000)))
    assert re.findall(r"\S+_\d+", " ".join(read)) == " ".join([previous, *texts]).split()
    assert summary == f"summary {len(read)}"


@pytest.mark.parametrize(
    ("error", "size", "attempts"), [(TooLongError, 7000, 6), (CutOffError, 900, 1)]
)
def test_a_refusal_that_smaller_chunks_do_not_cure_ends(error, size, attempts):
    asked = []

    async def ask(chunk, _):
        asked.append(chunk)
        raise error

    with pytest.raises(error):
        asyncio.run(fold([Piece("." * size)], None, ask, Room(9000, 2000)))
    assert len(asked) == attempts


def test_one_line_is_a_summary_only_where_no_sections_were_asked_for():
    answer = Reply("申し訳ありませんが、できません。")
    assert accept(answer, sectioned=False) == answer.text
    with pytest.raises(SummaryError, match="not a summary"):
        accept(answer, sectioned=True)
