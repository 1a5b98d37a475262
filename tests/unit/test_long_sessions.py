"""Notes over many compactions: past the cap, through small windows, and after poor replies."""

import re

import pytest

from pith.checkpoint.notebook import HEADINGS
from pith.session.tokens import count_tokens
from rig.chain import Chain, notes
from rig.scripts import filler


def ids_in(text):
    return set(re.findall(r"(?m)^- (n\d+) ", text))


@pytest.mark.parametrize(
    "reply", ["All set. **Done:** - Updated the config. Shall I push?", "## Done\n- Some work."]
)
def test_excerpts_stand_in_and_the_next_job_reads_the_span_again(reply):
    chain = Chain()
    chain.compact(notes() + "\n## Open\n- Run the backfill.")
    chain.session.bash("./backfill", "backfilled 12 rows")
    text = chain.compact(reply, on_error="extractive")
    assert chain.result.shortfall or chain.result.fallback_reason
    assert ("`./backfill` → exit 0" in text, "Shall I push" in text) == (True, False)
    assert ("## Open\n" in text, "may have been done since" in text) == (False, True)
    text = chain.compact(notes() + "\n## Open\n- Nothing.")
    assert "backfilled 12 rows" in chain.prompts[-1]
    assert ("backfill" in text, "What happened" in text) == (False, False)


def test_the_thirtieth_checkpoint_has_the_thirtieth_replys_notes():
    chain = Chain()
    chain.compact("## Instructions\n- Never push.\n" + notes())
    for number in range(30):
        oldest = sorted(ids_in(chain.summary) - {"n1"}, key=lambda name: int(name[1:]))[:5]
        reply = notes(100, f"Round{number}", HEADINGS[2:6])
        text = chain.compact(f"Retire: {', '.join(oldest)}\n{reply}")
        assert text.count(f"Round{number} ") == 100
    assert ("n1 Never push." in text, count_tokens(text) <= 20_000) == (True, True)
    assert len(chain.api.branch.compaction.details["pith"]["notebook"]["shed"]) < 150


@pytest.mark.parametrize("by_revision", [True, False])
def test_notes_that_left_in_a_small_window_come_back_in_a_large_one(by_revision):
    chain = Chain()
    before = ids_in(chain.compact(notes(260), window=1_000_000))
    small = chain.compact(f"Retire: n260\nShelve: n250-n259\n{notes(20)}", window=32_000)
    assert (len(ids_in(small)) < 100, chain.revision(32_000)) == (True, None)
    if by_revision:
        chain.api._append_compaction(chain.revision(1_000_000))
        assert chain.revision(1_000_000) is None
        chain.api.pin("A later revision keeps the larger size.")
    else:
        chain.compact(window=1_000_000)
        assert before - ids_in(chain.prompts[-1]) == {"n260"}
    assert before - ids_in(chain.summary) == {"n260"}


def test_a_forgotten_note_does_not_come_back_with_room():
    chain = Chain()
    chain.compact(notes(260))
    assert "n1" not in ids_in(chain.compact(window=32_000))
    chain.api.forget("n1")
    assert {"n1", "n2"} & ids_in(chain.compact()) == {"n2"}


def test_a_long_backlog_costs_about_three_ordinary_jobs():
    chain = Chain()
    chain.session.user("Never touch vendor/.")
    for _ in range(20):
        chain.compact(tokens=40_000, style="extractive")
    chain.session.bash("make last", "the newest output")
    text = chain.compact(notes(100), tokens=40_000)
    assert 60_000 < sum(map(count_tokens, chain.prompts)) < 3.4 * 41_000
    assert all(part in chain.prompts[0] for part in ("Never touch vendor/.", "the newest output"))
    assert "What happened" not in text


@pytest.mark.parametrize("style", ["codex", "pith"])
def test_a_pin_is_in_every_summary_and_a_forgotten_one_in_none(style):
    chain, rule = Chain(style), "Deploy only to the staging cluster."
    chain.session.user("Go.")
    pin = chain.api.pin(rule)
    assert rule in chain.compact()
    copied = f"## Instructions\n- Pinned: deploy only to the *staging* cluster\n{notes()}"
    assert (rule in chain.compact(copied), rule in chain.prompts[-1]) == (True, False)
    chain.api.forget(pin)
    later = chain.summary + chain.compact(copied) + chain.prompts[-1]
    assert ("staging" in later, chain.api.search("staging")) == (False, [])


def test_forgetting_a_pin_spares_the_notes_that_only_name_the_same_file():
    chain, fact = Chain(), "src/billing/invoice.py rounds half up."
    pin = chain.api.pin("Do not touch these for now:\nsrc/billing/invoice.py")
    chain.compact(f"## Learned\n- {fact}\n{notes()}")
    chain.api.forget(pin)
    assert fact in chain.summary


def test_a_repeated_template_is_shown_once_and_old_questions_give_way_to_notes():
    chain, template = Chain(), filler("Review it like this.", 300)
    for number in range(30):
        chain.session.user(f"{template}\nThe file is part{number}.py.")
        chain.session.assistant(f"{filler('report', 300)}\nShall I fix part{number}?")
        chain.session.user("yes")
    roomy, tight = chain.compact(), chain.compact(notes(1000))
    for text in roomy, tight:
        assert text.count("Review it like this. line 0 ") == 1
        assert "1. [… as in 59] The file is part0.py." in text
        assert "Shall I fix part0?\n2. yes" in text
    sizes = [len(text.partition("## The user's words")[2]) for text in (roomy, tight)]
    assert sizes[1] < 0.6 * sizes[0]
