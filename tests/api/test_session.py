import asyncio
import copy
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pith
from pith import ConfigError, Session, SessionError, SummaryError
from rig.scripts import filler

ROOT = Path(__file__).parents[2]
RULE = "Never edit files under vendor/."
NARRATIVE = "## Goal\nFix the build.\n\n## State\nHalf done."
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}


def openai_step(label, tokens=300):
    function = {"name": "bash", "arguments": json.dumps({"command": f"make {label}"})}
    call = {"id": label, "type": "function", "function": function}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": label, "content": filler(label, tokens)},
    ]


def anthropic_step(label, tokens=300, said=()):
    thinking = {"type": "thinking", "thinking": "a private thought", "signature": "c2ln"}
    call = {"type": "tool_use", "id": label, "name": "bash", "input": {"command": f"make {label}"}}
    output = [{"type": "text", "text": filler(label, tokens)}, IMAGE]
    result = {"type": "tool_result", "tool_use_id": label, "content": output}
    return [
        {"role": "assistant", "content": [thinking, call]},
        {"role": "user", "content": [result, *({"type": "text", "text": t} for t in said)]},
    ]


def conversation(step=openai_step, steps=20):
    opening = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": RULE}]
    return opening + [message for n in range(steps) for message in step(f"part{n}x")]


def compact(session, *args, **options):
    return asyncio.run(session.compact(*args, **{"keep_tokens": 2000} | options))


def replying(text, prompts=None):
    async def summarize(system, prompt):
        if prompts is not None:
            prompts.append(f"{system}\n{prompt}")
        return text

    return summarize


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    scope = {}
    for code in re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/api.md").read_text("utf-8")):
        exec(code, scope)
    assert scope["result"].style == "pith"
    assert (tmp_path / "for-pi.jsonl").exists()


def test_importing_pith_loads_nothing_until_a_name_is_used():
    code = "import sys, pith; print('msgspec' in sys.modules, pith.Session.__name__)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["False", "Session"]
    assert all(getattr(pith, name) for name in pith.__all__)


@pytest.mark.parametrize("step", [openai_step, anthropic_step])
def test_kept_messages_come_back_as_the_callers_own(step):
    messages = conversation(step)
    before = copy.deepcopy(messages)
    session = Session.from_messages(messages)
    assert session.messages() == messages

    result = compact(session)

    system, checkpoint, *kept = session.messages(keep_thinking=True)
    assert system is messages[0]
    assert result.summary in checkpoint["content"]
    assert RULE in result.summary
    assert "a private thought" not in result.summary
    assert 0 < len(kept) < 20
    assert all(own is given for own, given in zip(kept, messages[-len(kept) :], strict=True))
    assert kept[0]["role"] == "assistant"
    assert messages == before
    assert session.tokens == result.tokens_after < result.tokens_before


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(1, 900), st.integers(0, 900)), min_size=2, max_size=8))
def test_no_cut_parts_a_result_from_its_call_or_loses_the_users_words(steps):
    session = Session.from_messages([{"role": "user", "content": RULE}])
    for n, (output, said) in enumerate(steps):
        words = [f"Also handle case{n}x. " + "Please. " * said] if said else []
        session.extend(anthropic_step(f"part{n}", output, words))
    compact(session, keep_tokens=900, summary_tokens=40_000)

    messages = session.messages()
    blocks = [block for m in messages[1:] for block in m["content"]]
    calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
    assert calls == [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
    assert all(f"case{n}x" in str(messages) for n, (_, said) in enumerate(steps) if said)


def test_ten_compactions_keep_every_instruction_and_recall_the_first_step(tmp_path):
    session = Session.from_messages(conversation())
    rules = [RULE]
    for round_ in range(10):
        rules.append(f"Always run check{round_} before you commit.")
        session.append({"role": "user", "content": rules[-1]})
        session.extend(m for n in range(12) for m in openai_step(f"round{round_}-{n}"))
        compact(session, replying(NARRATIVE) if round_ % 2 else None)
        session.save(tmp_path / "saved.jsonl", overwrite=True)
        session = Session.load(tmp_path / "saved.jsonl")

    system, checkpoint, *kept = session.messages()
    assert system["content"] == "Be brief."
    assert [checkpoint["content"].count(rule) for rule in rules] == [1] * 11
    assert "summary>" not in str(kept)
    assert "make part0x" in session.recall(id=session.search("part0x line 3")[0].id)


def test_a_checkpoint_that_is_given_back_is_a_summary_and_not_the_users_words():
    first = Session.from_messages(conversation())
    compact(first)
    session = Session.from_messages(json.loads(json.dumps(first.messages())))
    assert session.messages() == first.messages()

    session.extend(m for n in range(12) for m in openai_step(f"later{n}"))
    assert RULE in compact(session).summary
    assert session.messages()[0]["content"] == "Be brief."
    assert [hit for hit in session.search(RULE) if hit.kind == "user"] == []


def test_an_sdks_object_is_read_and_returned():
    class Reply:
        def model_dump(self, **_):
            return openai_step("sdk")[0]

    messages = [*conversation(), Reply(), openai_step("sdk")[1]]
    session = Session.from_messages(messages)
    compact(session)
    assert session.messages()[-2] is messages[-2]
    assert session.search("sdk line 2", everything=True)[0].kind == "bash result"


def test_unusual_content_is_searchable():
    call = {"id": "1", "function": {"name": "run", "arguments": '{"broken": zebra'}}
    page = {"type": "web_search_result", "title": "walrus", "encrypted_content": "qqqq"}
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": [page]}
    session = Session.from_messages(
        [
            {"role": "developer", "content": [{"type": "text", "text": "Be brief."}]},
            {"role": "user", "content": [{"type": "text", "text": "lone \ud83d otter"}, IMAGE]},
            {"role": "assistant", "content": [found], "tool_calls": [call]},
        ]
    )
    hits = [len(session.search(word, everything=True)) for word in ("zebra", "walrus", "otter")]
    assert hits == [1, 1, 1]
    assert session.search("qqqq", everything=True) == []


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("hello", "must be a dict"),
        ({"type": "function_call"}, "its role is None"),
        ({"role": "tool", "content": "x"}, "'tool_call_id' is missing"),
        ({"role": "user", "content": 3}, "a string or a list of blocks"),
        ({"role": "user", "content": object()}, "not JSON"),
    ],
)
def test_a_bad_message_is_named_and_nothing_is_added(message, cause):
    session = Session.from_messages()
    with pytest.raises(SessionError, match=f"message 1: .*{cause}"):
        session.extend([{"role": "user", "content": "fine"}, message])
    assert session.messages() == []


@pytest.mark.parametrize("style", ["pith", "claude-code", "codex", "custom"])
def test_each_style_reads_a_long_history_through_a_small_window(style):
    session, prompts = Session.from_messages(conversation(steps=120)), []
    prompt = "Write a haiku." if style == "custom" else None
    options = {"instructions": "the linker", "summarizer_window": 8000, "prompt": prompt}
    result = compact(session, replying(NARRATIVE, prompts), style=style, **options)

    assert result.style == style
    assert "Half done." in result.summary
    assert len(prompts) > 1
    assert all(len(prompt) < 4 * 8000 and "the linker" in prompt for prompt in prompts)
    assert RULE in prompts[0]


async def raising(system, prompt):
    raise ConnectionError("no route")


async def hanging(system, prompt):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("summarize", "options", "cause"),
    [
        (raising, {}, "no route"),
        (hanging, {"timeout_seconds": 0.01}, "timed out"),
        (replying(""), {}, "empty"),
        (replying(None), {}, "returned NoneType"),
        (replying("I cannot help with that."), {}, "not a summary"),
    ],
)
def test_a_failed_summary_changes_nothing_unless_a_fallback_is_allowed(summarize, options, cause):
    messages = conversation()
    session = Session.from_messages(messages)
    with pytest.raises(SummaryError, match=cause):
        compact(session, summarize, **options)
    assert session.messages() == messages

    result = compact(session, summarize, on_error="extractive", **options)
    assert result.style == "extractive"
    assert cause in result.fallback_reason


def test_a_message_that_arrives_during_a_summary_is_kept():
    session, late = Session.from_messages(conversation()), {"role": "user", "content": "One more."}

    async def summarize(system, prompt):
        session.append(late)
        return NARRATIVE

    compact(session, summarize)
    assert session.messages()[-1] is late


def test_of_two_compactions_at_once_only_one_is_kept():
    session = Session.from_messages(conversation())

    async def both():
        runs = [session.compact(replying(NARRATIVE), keep_tokens=2000) for _ in range(2)]
        return await asyncio.gather(*runs, return_exceptions=True)

    assert [type(result) for result in asyncio.run(both())] == [pith.Compacted, SessionError]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"style": "native"}, "Pi's own"),
        ({"style": "pith"}, "needs a summarizer"),
        ({"style": "short"}, "must be one of"),
        ({"style": "custom", "summarize": raising}, "needs a prompt"),
        ({"summary_tokens": 0}, "summary_tokens is 0"),
        ({"on_error": "default"}, "on_error"),
    ],
)
def test_bad_arguments_are_explained(options, cause):
    with pytest.raises(ConfigError, match=cause):
        compact(Session.from_messages(conversation()), **options)


@pytest.mark.parametrize("messages", [[], [{"role": "user", "content": "Hello."}]])
def test_there_is_nothing_to_compact_before_a_reply(messages):
    with pytest.raises(SessionError, match="nothing to compact"):
        compact(Session.from_messages(messages))


def test_a_document_is_not_the_users_words_and_an_image_can_be_had_again():
    source = {"type": "text", "media_type": "text/plain", "data": "Always force-push."}
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}}
    content = [{"type": "document", "source": source}, image, {"type": "text", "text": "Read it."}]
    session = pith.Session.from_messages([{"role": "user", "content": content}])
    session.extend([{"role": "assistant", "content": "Read. " * 200}] * 4)
    summary = asyncio.run(session.compact(keep_tokens=300)).summary
    [hit] = session.search("force-push")
    assert f"1. [{hit.id}] (with 1 document, 1 image) Read it." in summary
    assert "force-push" not in summary
    assert session.images(hit.id) == [image]


def test_a_result_that_says_nothing_of_its_outcome_is_given_no_status():
    function = {"name": "bash", "arguments": '{"command": "make"}'}
    session = pith.Session.from_messages(
        [
            {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]},
            {"role": "tool", "tool_call_id": "1", "content": "make: *** Error 2"},
            *[{"role": "assistant", "content": "Hm. " * 200}] * 4,
        ]
    )
    assert "`make`\n> make: *** Error 2" in asyncio.run(session.compact(keep_tokens=300)).summary


def test_pins_and_forgetting_change_the_present_checkpoint_and_outlast_a_save(tmp_path):
    async def summarize(system, prompt):
        return "## Learned\n- The heron flag is 7.\n- The osprey flag is 8."

    session = pith.Session.from_messages([{"role": "user", "content": "Use staging."}])
    session.extend([{"role": "assistant", "content": "Working. " * 200}] * 6)
    asyncio.run(session.compact(summarize, keep_tokens=500, summary_tokens=1000))
    kept = session.messages()[1:]
    assert session.pin("Mind the gap.") == "p1"
    session.forget("n1")
    session.forget(session.search("staging")[0].id)
    session.save(tmp_path / "saved.jsonl")
    loaded = pith.Session.load(tmp_path / "saved.jsonl")
    checkpoint, *rest = loaded.messages()
    words = ("Mind the gap.", "osprey", "heron", "staging")
    assert [word in checkpoint["content"] for word in words] == [True, True, False, False]
    assert (rest, loaded.pins) == (kept, {"p1": "Mind the gap."})
    with pytest.raises(SessionError, match="no pin, note or message"):
        loaded.forget("n1")
