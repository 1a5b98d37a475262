"""`messages()` is valid for the provider and fits the window, or an error says why not."""

import asyncio
import base64
import copy
import json
import random
import zlib
from pathlib import Path

import pytest
from anthropic.types import Message
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessage
from pydantic import ValidationError

from pith import Session, SessionError
from rig.chat_rules import (
    as_sent,
    blocks_of,
    check_anthropic,
    check_openai,
    has_citations_on,
    sources_in,
)
from rig.scripts import filler

TASK = {"role": "user", "content": "Fix the build."}
NOISE = base64.b64encode(random.Random(0).randbytes(30_000)).decode()


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def system(words, **fields):
    return {"role": "system", "content": words, **fields}


def text(label, tokens=20):
    return {"type": "text", "text": filler(label, tokens)}


def thinking(signature="c2ln"):
    return {"type": "thinking", "thinking": "Hm.", "signature": signature}


def call(name, called_by=None):
    block = {"type": "tool_use", "id": name, "name": "bash", "input": {"command": name}}
    caller = {"type": "code_execution_20250825", "tool_id": called_by}
    return block | {"caller": caller} if called_by else block


def result(name, tokens=300, **fields):
    return {"type": "tool_result", "tool_use_id": name, "content": filler(name, tokens), **fields}


def server_call(name):
    return {"type": "server_tool_use", "id": name, "name": "code_execution", "input": {}}


def server_result(name, tokens=300):
    output = {"stdout": filler(name, tokens), "stderr": "", "return_code": 0, "content": []}
    content = {"type": "code_execution_result", **output}
    return {"type": "code_execution_tool_result", "tool_use_id": name, "content": content}


def openai_calls(*names):
    function = {"name": "bash", "arguments": "{}"}
    calls = [{"id": name, "type": "function", "function": function} for name in names]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def openai_result(name, tokens):
    return {"role": "tool", "tool_call_id": name, "content": filler(name, tokens)}


def steps(count):
    names = [f"step{number}x" for number in range(count)]
    return [m for name in names for m in (assistant(call(name)), user(result(name)))]


def response(message):
    usage = {"input_tokens": 1, "output_tokens": 1}
    return Message.model_validate(
        {"id": "m", "type": "message", "model": "claude", "usage": usage, **message}
    )


def pdf(pages, *, compressed=False):
    """About 1.5 MB as base64, whatever the number of pages."""
    objects = b"<< /Type /Pages >>" + b"<< /Type /Page >>" * pages
    if compressed:
        objects = b"<< /Type /ObjStm >>\nstream\n" + zlib.compress(objects) + b"\nendstream"
    picture = random.Random(0).randbytes(1_100_000)
    return base64.b64encode(b"%PDF-1.7\n" + objects + picture).decode()


def document(data):
    source = {"type": "base64", "media_type": "application/pdf", "data": data}
    return {"type": "document", "source": source}


def compact(session, *args, **options):
    return asyncio.run(session.compact(*args, **{"keep_tokens": 250} | options))


def reloaded(session, folder):
    session.save(folder / "saved.jsonl", overwrite=True)
    return Session.load(folder / "saved.jsonl")


def test_the_checks_read_the_blocks_inside_a_message():
    with pytest.raises(ValidationError):
        check_anthropic([TASK, assistant({"type": "thinking", "thinking": "No signature."})])
    with pytest.raises(ValidationError):
        check_openai([TASK, {"role": "assistant", "tool_calls": [{"id": "1"}]}])


# Calls and results


@pytest.mark.parametrize(
    "turn",
    [
        [assistant(text("paused", 900), server_call("s")), assistant(server_result("s"))],
        [
            assistant(server_call("s"), call("a", "s")),
            user(result("a", 900)),
            assistant(call("b", "s")),
            user(result("b")),
        ],
        [assistant(server_call("s"), call("a")), user(result("a", 900), text("also", 300))],
    ],
    ids=["pause_turn", "programmatic calls", "result still to come"],
)
def test_a_servers_call_is_kept_with_all_that_follows_until_its_result(turn, tmp_path):
    session = reloaded(Session.from_messages([TASK, *steps(3), *turn]), tmp_path)
    compact(session)
    assert session.messages()[1:] == turn


def test_a_servers_call_that_was_abandoned_does_not_hold_the_cut_back():
    session = Session.from_messages([TASK, assistant(server_call("s")), TASK, *steps(5)])
    compact(session)
    assert session.messages()[1:] == steps(5)[-2:]


def test_a_late_result_of_a_dropped_call_is_quoted():
    started = [assistant(call("slow")), user(result("slow", status="running"))]
    session = Session.from_messages([TASK, *started, *steps(3)])
    compact(session)
    session.extend([assistant(call("a")), user(result("slow"), result("a"))])
    check_anthropic(session.messages())
    own, quoted = session.messages()[-1]["content"]
    assert own == result("a")
    assert result("slow")["content"] in quoted["source"]["data"]


# Thinking


def test_only_signed_thinking_from_before_a_change_is_left_out():
    redacted = {"type": "redacted_thinking", "data": "c2ln"}
    old = [assistant(thinking(), redacted, thinking(""), call("a")), user(result("a"))]
    new = [assistant(thinking(), call("b")), user(result("b"))]
    session = Session.from_messages([TASK, *steps(3), *old])
    compact(session)
    session.extend(new)
    assert session.messages()[1:] == [assistant(thinking(""), call("a")), old[1], *new]
    assert session.messages(keep_thinking=True)[1:] == old + new

    session.pin("This changes the checkpoint.")
    assert session.messages()[-2] == assistant(call("b"))


# System messages


def test_a_later_system_message_that_was_dropped_stands_before_the_next_reply():
    opening, later = system("Be brief."), system("Use tabs.")
    passing = system("Hurry.", clear_at="next_user_message")
    question = user(text("question", 300))
    session = Session.from_messages([opening, TASK, later, passing, *steps(3), question])
    compact(session)
    first, _, *rest = session.messages()
    assert [first, *rest] == [opening, question, later]

    session.extend(steps(1))
    assert session.messages()[2:] == [question, later, *steps(1)]
    check_anthropic(session.messages()[1:], beta=True)


def test_a_system_message_between_a_call_and_its_result_waits_for_the_result():
    reply, answer = steps(1)
    session = Session.from_messages([TASK, reply, system("Use tabs."), answer])
    assert session.messages() == [TASK, reply, answer, system("Use tabs.")]


# Citations


def paper(title, tokens=20, *, enabled=True):
    source = {"type": "text", "media_type": "text/plain", "data": filler(title, tokens)}
    return {"type": "document", "source": source, "title": title, "citations": {"enabled": enabled}}


def passage(name):
    fields = {"source": name, "title": name, "content": [text(name)]}
    return {"type": "search_result", "citations": {"enabled": True}, **fields}


def web_search(name, url):
    page = {"type": "web_search_result", "url": url, "title": url, "encrypted_content": name}
    found = {"type": "web_search_tool_result", "tool_use_id": name, "content": [page]}
    return [server_call(name) | {"name": "web_search"}, found]


def web_fetch(title):
    page = {"type": "web_fetch_result", "url": "https://example.com", "content": paper(title)}
    found = {"type": "web_fetch_tool_result", "tool_use_id": title, "content": page}
    return [server_call(title) | {"name": "web_fetch"}, found]


def of_paper(title, index, kind="char_location"):
    unit = {"char": "char_index", "page": "page_number", "content": "block_index"}[
        kind.split("_")[0]
    ]
    place = {"document_index": index, f"start_{unit}": 1, f"end_{unit}": 2}
    return {"type": kind, "cited_text": "x", "document_title": title, **place}


def of_passage(name, index):
    place = {"search_result_index": index, "start_block_index": 0, "end_block_index": 1}
    fields = {"cited_text": "x", "source": name, "title": name}
    return {"type": "search_result_location", **fields, **place}


def of_page(url):
    fields = {"cited_text": "x", "url": url, "title": url, "encrypted_index": "aQ=="}
    return {"type": "web_search_result_location", **fields}


def claim(*citations):
    return text("claim") | ({"citations": list(citations)} if citations else {})


def checked(session, folder):
    """The messages, which must be valid and must be the same after a save."""
    sent = as_sent(session.messages())
    check_anthropic(sent)
    assert reloaded(session, folder).messages() == sent
    return sent


@pytest.mark.parametrize(
    "messages",
    [
        [TASK, assistant(claim(of_paper("a", 0)))],
        [user(paper("a"), paper("b")), assistant(claim(of_paper("b", 0)))],
        [user(paper("a")), assistant(claim(of_passage("a", 0)))],
        [TASK, assistant(*web_search("s", "a"), claim(of_page("b")))],
        [user(paper("a"), paper("b", enabled=False))],
    ],
)
def test_the_checks_refuse_a_wrong_citation_and_mixed_settings(messages):
    with pytest.raises(AssertionError, match="citation"):
        check_anthropic(messages)


@pytest.mark.parametrize("kind", ["char_location", "page_location", "content_block_location"])
def test_a_reply_from_before_a_compaction_loses_its_citations(kind, tmp_path):
    old = [user(paper("a"), paper("b"), passage("p")), assistant(*web_search("s1", "old"))]
    asked = user(paper("c", 200), passage("q"))
    found = [*web_search("s2", "new"), *web_fetch("d")]
    lost = [of_paper("a", 0, kind), of_passage("p", 0), of_page("old")]
    kept = [of_paper("c", 2, kind), of_paper("d", 3, kind), of_passage("q", 1), of_page("new")]
    given = [*old, TASK, *steps(3), asked, assistant(*found, claim(*lost), claim(*lost, *kept))]
    before = copy.deepcopy(given)
    session = Session.from_messages(given)
    assert checked(session, tmp_path) == before

    compact(session)

    assert checked(session, tmp_path)[1:] == [asked, assistant(*found, claim(), claim())]
    assert session.messages(keep_thinking=True) == session.messages()
    assert given == before


def test_a_reply_keeps_its_citations_until_the_next_change(tmp_path):
    session = Session.from_messages([user(paper("a")), *steps(3), user(paper("b", 900))])
    compact(session)
    reply = assistant(claim(of_paper("b", 0), of_paper("c", 1)))
    session.extend([*steps(1), user(paper("c", 300)), reply])
    assert checked(session, tmp_path)[-1] == reply

    compact(session)
    assert checked(session, tmp_path)[-1] == assistant(claim())


@pytest.mark.parametrize("enabled", [True, False])
def test_a_quoted_result_has_the_setting_of_the_other_documents(enabled, tmp_path):
    started = [assistant(call("slow")), user(result("slow", status="running"))]
    session = Session.from_messages([TASK, *started, *steps(3)])
    compact(session)
    session.extend([assistant(text("waiting")), user(result("slow"))])
    for more in ([paper("a", enabled=enabled)], [text("thanks")]):
        signed = thinking(signature_after(session.messages()))
        session.extend([assistant(signed, text("done")), user(*more)])
        sent = checked(session, tmp_path)
        check_signatures(sent)
    assert list(map(has_citations_on, sources_in(sent, "document"))) == [enabled, enabled]
    assert len(sources_in(sent, "thinking")) == (1 if enabled else 2)


def test_a_reply_from_before_a_shortening_loses_its_citations(tmp_path):
    huge = result("huge") | {"content": [paper("a", 50_000)]}
    small = result("small") | {"content": [paper("b")]}
    turn = [assistant(server_call("s"), call("huge"), call("small")), user(huge, small)]
    session = Session.from_messages([TASK, *turn])
    session.append(assistant(server_result("s"), claim(of_paper("a", 0), of_paper("b", 1))))
    compact(session, window=20_000)
    assert checked(session, tmp_path)[-1]["content"][-1] == claim()


# Encoded data


def fetched(data):
    page = {"type": "web_fetch_result", "url": "https://example.com", "content": document(data)}
    found = {"type": "web_fetch_tool_result", "tool_use_id": "s", "content": page}
    return [assistant(server_call("s"), found)]


def from_a_tool(data):
    return [assistant(call("a")), user(result("a") | {"content": [document(data)]})]


def openai_file(data):
    file = {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{data}"}
    return [user({"type": "file", "file": file})]


def encrypted_output(data):
    found = server_result("s", 1)
    found["content"] |= {"type": "encrypted_code_execution_result", "encrypted_stdout": data}
    return [assistant(server_call("s"), found)]


def picture_in_a_document(data):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    return [user({"type": "document", "source": {"type": "content", "content": [image]}})]


@pytest.mark.parametrize(
    ("holding", "data", "tokens"),
    [
        (lambda data: [user(document(data))], pdf(3), 6000),
        (lambda data: [user(document(data))], pdf(12, compressed=True), 24_000),
        (lambda data: [user(document(data))], pdf(0), 44_000),
        (fetched, pdf(3), 6000),
        (from_a_tool, pdf(3), 6000),
        (openai_file, pdf(3), 6000),
        (encrypted_output, NOISE, 7500),
        (picture_in_a_document, NOISE, 1200),
        (lambda data: [assistant({"type": "redacted_thinking", "data": data})], NOISE, 7500),
        (lambda data: [user({"type": "input_audio", "input_audio": {"data": data}})], NOISE, 18),
    ],
    ids=lambda value: "data" if isinstance(value, str) else None,
)
def test_base64_is_neither_text_nor_free(holding, data, tokens):
    session = Session.from_messages([TASK, *holding(data)])
    assert tokens <= session.tokens < tokens + 50
    seen = []

    async def summarize(system, prompt):
        seen.append(prompt)
        return "## Goal\n- Fix the build."

    session.extend(steps(3))
    seen.append(compact(session, summarize).summary)
    seen += [session.recall(id=entry.id) for entry in session.branch.entries[:4]]
    assert data[:40] not in str(seen)
    assert session.search(data[1000:1040], everything=True) == []


# The window


@pytest.mark.parametrize("is_compacted", [False, True])
@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_a_last_result_larger_than_the_window_is_shortened(provider, is_compacted, tmp_path):
    if provider == "anthropic":
        check, reply = check_anthropic, assistant(thinking(), call("small"), call("huge"))
        answers = [user(result("small", 20), result("huge", 50_000, is_error=True))]
    else:
        check, reply = check_openai, openai_calls("small", "huge")
        answers = [openai_result("small", 20), openai_result("huge", 50_000)]
    session = Session.from_messages([user(text("task", 500)), reply])
    if is_compacted:
        compact(session)
    session.extend(answers)

    done = compact(session, window=20_000, recall_tool=True)

    assert done.tokens_after == session.tokens < 15_000
    sent = json.dumps(session.messages())
    check(session.messages())
    assert len(sent) < 4 * 15_000
    assert json.dumps(filler("small", 20)) in sent
    assert "Pith left out" in sent
    session = reloaded(session, tmp_path)
    assert json.dumps(session.messages()) == sent
    lines = filler("huge", 50_000).splitlines()
    middle = lines[len(lines) // 2]
    assert middle not in sent
    assert middle in session.recall(id=session.search(middle)[0].id)


def test_a_pdf_that_a_tool_returned_is_left_out_if_it_cannot_fit():
    session = Session.from_messages([TASK, *from_a_tool(pdf(200))])
    assert compact(session).tokens_after < 1000
    assert "left out 1 file" in str(session.messages())


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([TASK, *steps(2), user(document(pdf(20)))], "newest messages take 40,0"),
        ([user(text("paste", 30_000))], "the largest has the id 00000001"),
        ([TASK, assistant(server_call("s"), server_result("s", 30_000))], "your own tools"),
        ([system(filler("rules", 30_000)), TASK, *steps(2)], "system messages take"),
    ],
)
def test_what_cannot_fit_is_explained_before_a_model_is_asked(messages, cause):
    async def summarize(system, prompt):
        pytest.fail("the summary would be of no use")

    session = Session.from_messages(messages)
    with pytest.raises(SessionError, match=f"window of 20,000 tokens.*{cause}"):
        compact(session, summarize, window=20_000)
    assert session.messages() == messages


# The SDKs' objects, and files of earlier versions


def test_a_whole_response_comes_back_as_a_message_even_after_a_save(tmp_path):
    place = {"document_index": 0, "document_title": None, "start_page_number": 1}
    citation = {"type": "page_location", "cited_text": "x", "end_page_number": 2, **place}
    reply = assistant(text("cited") | {"citations": [citation]})
    session = Session.from_messages([TASK, response(reply)])
    assert as_sent(session.messages()) == reloaded(session, tmp_path).messages() == [TASK, reply]


def test_a_file_of_the_first_release_behaves_like_a_new_one():
    """It has a document, and a cut in the middle of a server's call."""
    session = Session.load(Path(__file__).with_name("saved_at_8c4d81c.jsonl"))
    check_anthropic(session.messages())
    assert "All green." in str(session.messages())

    session.extend([TASK, *steps(3)])
    summary = compact(session).summary
    assert "(with 1 document) Read it." in summary
    assert "force-push" not in summary
    assert "Always force-push." in session.recall("force-push")


# Generated conversations

SIZES = st.sampled_from([5, 200, 900, 12_000])


def anthropic_exchange(kind, name, size):
    """Messages that leave the conversation with the model to speak next."""
    other, said, own_size = f"{name}b", text(f"{name}said", min(size, 900)), min(size, 900)
    return {
        "talk": [assistant(text(name, own_size)), user(said)],
        "only thinking": [assistant(), user(said)],
        "calls": [assistant(call(name), call(other)), user(result(name, size), result(other))],
        "call and words": [assistant(call(name)), user(result(name, size), said)],
        "sources": [
            assistant(*web_search(f"{name}s", name), call(name)),
            user(result(name) | {"content": [paper(name, size), passage(name)]}, paper(other)),
        ],
        "pause": [
            assistant(server_call(name)),
            assistant(server_result(name, own_size)),
            user(said),
        ],
        "program": [
            assistant(server_call(name), call(other, name)),
            user(result(other, size)),
            assistant(call(f"{name}c", name)),
            user(result(f"{name}c")),
            assistant(server_result(name)),
            user(said),
        ],
    }[kind]


def openai_exchange(kind, name, size):
    said, other = user(text(f"{name}said", min(size, 900))), f"{name}b"
    if kind == "talk":
        return [{"role": "assistant", "content": filler(name, min(size, 900))}, said]
    return [openai_calls(name, other), openai_result(name, size), openai_result(other, 50)]


def claim_on_all(messages):
    """A text that cites every source of the request which it answers."""
    sent = as_sent(messages)
    return claim(
        *(of_paper(s.get("title"), n) for n, s in enumerate(sources_in(sent, "document"))),
        *(of_passage(s["source"], n) for n, s in enumerate(sources_in(sent, "search_result"))),
        *(of_page(s["url"]) for s in sources_in(sent, "web_search_result")),
    )


def signature_after(messages):
    """As Anthropic's does, this signature holds only after these very messages."""
    return f"{zlib.crc32(json.dumps(as_sent(messages), sort_keys=True).encode()):08x}"


def check_signatures(messages):
    for index, message in enumerate(as_sent(messages)):
        signatures = {b["signature"] for b in blocks_of(message) if b["type"] == "thinking"}
        assert not signatures or signatures == {signature_after(messages[:index])}


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
@settings(max_examples=60, deadline=None)
@given(data=st.data())
def test_every_request_of_any_conversation_is_valid(provider, data, tmp_path_factory):
    is_anthropic = provider == "anthropic"
    kinds = ["talk", "calls"]
    if is_anthropic:
        kinds += ["only thinking", "call and words", "pause", "program", "sources"]
    exchange = anthropic_exchange if is_anthropic else openai_exchange
    session, rules = Session.from_messages([TASK]), []
    for number in range(data.draw(st.integers(1, 6))):
        if data.draw(st.booleans()):
            rules.append(system(f"Rule {number}."))
            session.append(rules[-1])
        kind, size = data.draw(st.sampled_from(kinds)), data.draw(SIZES)
        for message in exchange(kind, f"step{number}x", size):
            if message["role"] == "assistant" and is_anthropic:
                signed = thinking(signature_after(session.messages()))
                cited = [claim_on_all(session.messages())] if message["content"] else []
                message = assistant(signed, *cited, *message["content"])
            if message["role"] == "assistant" and data.draw(st.booleans()):
                message = response(message) if is_anthropic else ChatCompletionMessage(**message)
            session.append(message)
            action = data.draw(st.sampled_from(["go on", "compact", "compact", "reload"]))
            if action == "reload":
                session = reloaded(session, tmp_path_factory.getbasetemp())
            elif action == "compact":
                try:
                    compact(session, keep_tokens=data.draw(SIZES), window=10_000)
                except SessionError as error:
                    assert "nothing to compact" in str(error)
                assert session.tokens <= 10_000
                assert len(json.dumps(as_sent(session.messages()))) < 5 * 10_000
            sent = session.messages()
            (check_anthropic if is_anthropic else check_openai)(sent)
            check_signatures(sent)
            assert [m for m in as_sent(sent) if m["role"] == "system"] == rules
