"""Budgets follow the window, and the provider's own way of counting."""

import base64
import json
import re
import threading

import pytest

from pith.policy.files import RECOMMENDED
from rig.provider import SUMMARY, Call, Reply
from rig.scripts import PIXEL, filler, step, steps

pytestmark = pytest.mark.any_api


def assert_nothing_went_wrong(pi, provider):
    assert (provider.rejected, pi.failed_turns(), pi.complaints()) == ([], [], [])


@pytest.mark.parametrize("real_window", [12_000, 6000])
def test_a_small_summarizer_reads_every_part_of_a_long_history(world, configure, real_window):
    provider = world.provider
    world.add_model("main/chat", 1_000_000)
    world.add_model("side/sum", 12_000, real_window=real_window)
    pi = world.start()
    pi.prompt(filler("paste", 30_000))
    for n in range(22):
        pi.prompt(filler(f"ask-{n}", 1500), Reply(filler(f"answer-{n}", 3500)))
    result = pi.compact()["data"]
    read = "\n".join(r.text for r in provider.summary_requests if r.status == 200)
    assert len(set(re.findall(r"paste line \d+ ", read))) == 1500
    assert all(f"ask-{n} line 74" in read and f"answer-{n} line 174" in read for n in range(17))
    assert f"Summary number {len(provider.summary_requests)}." in result["summary"]
    assert len(provider.rejected) <= (0 if real_window == 12_000 else 2)


@pytest.mark.parametrize("window", [12_000, 32_000])
def test_a_small_window_is_kept_from_overflowing(world, provider, configure, window):
    world.add_model("main/chat", window)
    pi = world.start()
    pi.prompt("go", *steps(50, window // 30))
    assert len(pi.messages("toolResult")) == 50
    assert 2 <= len(pi.compactions()) <= 17
    assert_nothing_went_wrong(pi, provider)


@pytest.mark.parametrize(("window", "in_use"), [(32_000, 150_000), (12_000, 16_000)])
@pytest.mark.every_pi
def test_the_first_request_after_a_switch_to_a_small_model_fits(world, configure, window, in_use):
    provider = world.provider
    world.add_model("main/chat", 1_000_000)
    world.add_model("main/small", window)
    configure(model="current", auto={"saveCost": False})
    pi = world.start()
    pi.prompt("go", *steps(30, in_use // 30))
    pi.request("set_model", provider="main", modelId="small")
    pi.prompt("and now", step("after", 200))
    assert len(pi.compactions()) == 1
    first = next(request for request in provider.chat_requests if request.model == "small")
    assert first.tokens < window * 0.6
    stands_in = "What happened" if configure.is_recommended else "Summary number"
    assert all(text in first.text for text in ("and now", stands_in))
    assert_nothing_went_wrong(pi, provider)


@pytest.mark.every_api
def test_an_overflow_is_mended_where_pi_finds_nothing_to_compact(world, provider, configure):
    world.add_model("main/chat", 32_000, real_window=14_000)
    configure(auto={"background": False})
    pi = world.start()
    pi.prompt("go", *steps(30, 1000), Reply("finished"))
    assert pi.request("get_last_assistant_text")["text"] == "finished"
    assert [entry["details"]["reason"] for entry in pi.compactions()][:2] == ["overflow"] * 2


@pytest.mark.parametrize("kind", ["cjk", "images"])
@pytest.mark.first_cases(1)
def test_estimates_follow_the_providers_count(world, provider, configure, kind):
    world.add_model("main/chat", 64_000)
    world.add_model("side/sum", 16_000)
    image = [{"type": "image", "data": PIXEL, "mimeType": "image/png"}]
    output = "한국어 문서의 내용과 漢字" * 300 if kind == "cjk" else image
    replies = [
        Reply("진행 상황을 설명합니다. " * 80, [Call("read", {"path": f"{n}.txt"}, output)])
        for n in range(30)
    ]
    pi = world.start()
    pi.prompt("go", *replies)
    assert len(pi.compactions()) >= 2
    assert max(entry["details"]["pith"]["tokensAfter"] for entry in pi.compactions()) < 36_000
    assert_nothing_went_wrong(pi, provider)


def test_results_that_alone_exceed_the_window_are_shortened(world, provider, configure):
    world.add_model("main/chat", 32_000)
    calls = [Call("read", {"path": f"{n}.log"}, filler(f"log-{n}", 20_000)) for n in range(2)]
    pi = world.start()
    pi.prompt("go", *steps(3, 1000), Reply(calls=[*calls, Call("read", {"path": "a"}, "small")]))
    edits = pi.entries("context_edit")
    shown = provider.chat_requests[-1].text
    assert len(edits) == 2
    assert all(edit["targetId"] in shown for edit in edits)
    assert ("log-0 line 0 " in shown, "log-0 line 500 " in shown) == (True, False)
    assert ("pith_recall with id" in shown) == configure.is_recommended
    assert ("repeat the call for a smaller part" in shown) != configure.is_recommended
    assert "log-0 line 500 " in pi.command("/pith recall log-0 line 500")
    assert_nothing_went_wrong(pi, provider)


@pytest.mark.parametrize(("limit", "steps_before"), [(4_500_000, 12), (1_500_000, 0)])
@pytest.mark.first_cases(1)
@pytest.mark.every_pi
def test_images_that_a_server_refuses_for_their_bytes_go_to_recall(world, limit, steps_before):
    def unless_too_large(reply):
        def answer(request):
            if len(json.dumps(request.body)) <= limit:
                return reply
            provider.chat.appendleft(answer)
            return Reply("Request Entity Too Large", status=413)

        return answer

    world.configure(**RECOMMENDED)
    pi, provider = world.start(), world.provider
    data = [base64.b64encode(base64.b64decode(PIXEL) + bytes([n]) * 800_000) for n in range(6)]
    images = [[{"type": "image", "data": d.decode(), "mimeType": "image/png"}] for d in data]
    look = Reply(calls=[Call("read", {"path": f"{n}.png"}, each) for n, each in enumerate(images)])
    pi.prompt("look", *steps(steps_before, 2000), look, unless_too_large(Reply("seen")))
    assert pi.request("get_last_assistant_text")["text"] == "seen"
    last = json.dumps(provider.chat_requests[-1].body)
    assert (data[0].decode() in last, data[5].decode() in last) == (False, True)
    first_id = re.search(r"left out 1 image of entry (\w+)", last)[1]
    pi.prompt("again", Reply(calls=[Call("pith_recall", {"id": first_id})]))
    assert data[0].decode() in json.dumps(provider.chat_requests[-1].body)
    assert (pi.compactions(), provider.summary_requests, pi.complaints()) == ([], [], [])


def test_a_result_that_fits_only_by_four_characters_a_token_is_shortened_too(world, provider):
    world.add_model("main/chat", 200_000)
    world.configure(style="extractive")
    pi = world.start()
    pi.prompt("go", step("first", 100), step("huge", 175_000), step("after", 100))
    assert len(pi.entries("context_edit")) == 1
    assert_nothing_went_wrong(pi, provider)


def test_the_tail_gives_way_to_a_large_system_prompt(world, provider, configure):
    world.add_model("main/chat", 32_000)
    (world.project / "AGENTS.md").write_text(filler("rule", 15_000))
    pi = world.start()
    pi.prompt("go", *steps(30, 700))
    assert len(pi.messages("toolResult")) == 30
    assert_nothing_went_wrong(pi, provider)


def test_long_summaries_do_not_crowd_the_history_out_of_a_small_summarizer(world, provider):
    world.add_model("main/chat", 1_000_000)
    world.add_model("side/sum", 12_000)
    world.configure(model="side/sum")
    provider.summarize = Reply(SUMMARY + filler("detail", 2000))
    pi = world.start()
    for n in range(10):
        pi.prompt(filler(f"ask-{n}", 10_000))
    assert pi.compact()["success"]
    assert len(provider.summary_requests) < 45


def test_a_queued_message_that_would_not_fit_is_made_room_for(world, provider, configure):
    world.add_model("main/chat", 16_000)
    configure(auto={"background": False})
    release = threading.Event()
    pi = world.start()
    finish = pi.begin("go", *steps(7, 1000), Reply("done", hold=release), Reply("the answer"))
    pi.request("follow_up", message=filler("follow-up", 4000))
    release.set()
    finish()
    assert pi.request("get_last_assistant_text")["text"] == "the answer"
    assert_nothing_went_wrong(pi, provider)


@pytest.mark.any_api
def test_a_reply_that_is_cut_short_at_the_threshold_is_still_tried_again(world, configure):
    configure(auto={"thresholdPercent": 50, "background": False})
    pi = world.start()
    half = Reply(filler("half", 3000), finish="length")
    pi.prompt("go", *steps(16, 3000), half, Reply("the whole answer"))
    assert pi.request("get_last_assistant_text")["text"] == "the whole answer"
    assert [entry["details"]["reason"] for entry in pi.compactions()] == ["overflow"]


@pytest.mark.parametrize("style", ["native", "codex", "pith"])
def test_dense_text_is_summarized_where_the_reply_limit_counts_as_input(world, provider, style):
    world.add_model("main/chat", 1_000_000)
    world.add_model("side/sum", 64_000)
    world.configure(style=style, model="side/sum")
    provider.counts_reply_limit = True
    pi = world.start()
    for _ in range(14):
        pi.prompt("请检查数据库迁移的每一个步骤" * 400, Reply("我已经检查了所有步骤没有问题" * 400))
    assert pi.compact()["success"]
    assert provider.rejected == []


def test_a_refusal_of_the_reply_limit_is_met_with_a_lower_one(world, provider):
    world.add_model("side/sum", 64_000, real_window=45_000)
    world.configure(style="pith", model="side/sum")
    provider.counts_reply_limit = True
    pi = world.start()
    pi.prompt("go", *steps(16, 3000))
    assert pi.compact()["success"]
    assert len(provider.rejected) == 1
