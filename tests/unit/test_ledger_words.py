"""Which of the user's messages a checkpoint keeps when there are many."""

import itertools

import pytest

from pith.compaction.ledger import Ledger
from rig.builder import SessionBuilder

RULES = [
    "Never push to main.",
    "The staging database is shared with the billing team, treat it as read-only.",
    "마이그레이션 폴더는 절대 수정하지 마세요.",
    "Käytä aina sarkaimia sisennykseen tässä projektissa.",
    "- Use pnpm\n- Keep functions short\n- Name tests after behaviour\n- No default exports",
]
NOUNS = ["coffee", "weather", "lunch", "weekend", "music", "garden", "train", "film", "cat", "tea"]
SMALL_TALK = [
    f"haha nice, thanks! that reminds me of the {a} and the {b} we talked about"
    for a, b in itertools.product(NOUNS, NOUNS)
]


def log(seed):
    line = "2026-01-0{0} 10:00:{1:02} WARN worker-{1}: you must never block the event loop"
    return "\n".join(line.format(seed, second) for second in range(60))


def checkpoint(messages, cap_tokens):
    session = SessionBuilder()
    for message in messages:
        session.user(message)
    names = " ".join(f"name_{number}" for number in range(5000))
    session.read("large.py", names)
    return Ledger().checkpoint(session.branch(), len(session.entries), cap_tokens=cap_tokens)


@pytest.mark.parametrize("size", [25, 200, 4000])
def test_every_message_is_verbatim_while_all_fit_in_half_the_cap(size):
    messages = [f"{number}\n```\n{'x ' * size}"[:size] for number in range(16_000 // size)]
    text = checkpoint(messages, 8000)
    assert all(message in text for message in messages)


@pytest.mark.parametrize("place", [0, 1, 50, 105])
def test_instructions_outlast_logs_and_small_talk_wherever_they_stand(place):
    noise = [*SMALL_TALK[:50], *map(log, range(1, 9)), *SMALL_TALK[50:]]
    text = checkpoint([*noise[:place], *RULES, *noise[place:], "Now fix the build"], 1200)
    assert sorted(RULES, key=text.index) == RULES
    assert "(open request) Now fix the build" in text
    assert "(Left out: " in text.partition("\n## Files")[0]


def test_an_instruction_in_the_middle_of_a_paste_is_kept_without_the_paste():
    text = checkpoint([f"{log(1)}\nLeave the retry limit at three.\n{log(2)}", "Go on"], 1200)
    assert "[… 60 pasted lines]\nLeave the retry limit at three.\n" in text


def test_a_long_brief_keeps_its_ends_and_the_rules_in_its_middle():
    story = "The history of this service is long and winding. " * 200
    text = checkpoint([f"Port the service. {story}Never rename a route. {story}Good luck."], 1200)
    for part in ("Port the service.", "Never rename a route.", "Good luck."):
        assert part in text


def test_a_repeated_message_stands_where_it_was_last_said():
    text = checkpoint(["Use tabs", "Use spaces", "Use tabs"], 8000)
    assert text.count("Use tabs") == 1
    assert text.index("Use spaces") < text.index("Use tabs")


def test_the_user_gets_the_room_that_the_work_does_not_need():
    session = SessionBuilder()
    session.user(log(1))
    assert log(1) in Ledger().checkpoint(session.branch(), 1, cap_tokens=2000)
