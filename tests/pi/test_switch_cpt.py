"""For users of pi-cpt: pi-cpt.json, the status segment, `/cpt`, the fallback and the log."""

import stat
import threading
from datetime import datetime

from pith.host.log import ROTATE_BYTES, rotated
from pith.policy.places import Places
from rig.compacting import allow_reload, compact_once, reload, start_small
from rig.provider import SUMMARY, Reply
from rig.scripts import filler
from rig.world import eventually

FILE = "pi-cpt.json"
EXAMPLE = {
    "provider": "deepseek",
    "model": "deepseek-flash",
    "thinkingLevel": "low",
    "showStatus": True,
    "status": ["percent", "used"],
}


def use_example(world, **changes):
    world.add_model("deepseek/deepseek-flash", 100_000, reasoning=True)
    world.write(FILE, EXAMPLE | changes)


def models(outcome):
    return [request.model for request in outcome.requests]


def test_the_status_shows_the_conversations_usage_in_each_form(world, provider):
    use_example(world)
    pi = start_small(world)
    pi.prompt("hello")
    pi.prompt(filler("long", 37_000 - provider.chat_requests[-1].usage))
    for form, text in {
        "percent used": "37%",
        "percent left": "63%",
        "number used": "37k",
        "number left": "63k",
    }.items():
        use_example(world, status=form.split())
        pi.command("/pith")
        assert pi.statuses()[-1] == f"pith · {text} · deepseek-flash"
    world.write("auto-compact.json", {"compactAtPercent": 60})
    pi.prompt(filler("more", 500))
    assert pi.statuses()[-1] == "pith · 62.5k · deepseek-flash · auto-compact @60% used"
    pi.compact()
    assert any(status.endswith(" · compacting") for status in pi.statuses())
    assert eventually(lambda: pi.statuses()[-1].startswith("pith · ? · deepseek-flash"))
    use_example(world, showStatus=False)
    assert (models(compact_once(world, pi)), pi.statuses()[-1]) == (["deepseek-flash"], None)


def test_cpt_hands_compaction_to_pi_until_the_next_cpt_reload_or_session(world, provider):
    allow_reload(world)
    use_example(world)
    (world.agent_dir / FILE).unlink()
    pi = start_small(world)
    assert "/cpt model creates one" in pi.command("/cpt")
    use_example(world)
    release = threading.Event()
    finished = pi.begin("work", Reply("done", hold=release))
    toggled = pi.send("prompt", message="/cpt")
    assert "Pith is off" not in pi.command("/pith")  # It waits for the run.
    release.set()
    finished()
    pi.response(toggled)
    assert (models(compact_once(world, pi)), pi.statuses()[-1], world.log()) == (["chat"], None, [])
    for turn_on in (
        lambda: pi.command("/cpt"),
        lambda: reload(pi),
        lambda: pi.request("new_session"),
    ):
        turn_on()
        assert compact_once(world, pi).routes == [("deepseek-flash", "low")]
        assert "Pith is off" in pi.command("/cpt")
    assert world.read(FILE) == EXAMPLE


def test_a_failure_a_timeout_and_an_invalid_file_fall_back_but_a_cancel_does_not(world, provider):
    use_example(world)
    pi = start_small(world)
    provider.summaries.append(Reply("Refused Bearer hush-hush and sk-short1.", status=401))
    done = compact_once(world, pi)
    assert (models(done), done.entry["fromHook"]) == (["deepseek-flash", "chat"], False)
    assert "default compaction takes over" in pi.notices("warning")[-1]
    assert any(status.endswith(" · default fallback") for status in pi.statuses())
    assert eventually(lambda: "fallback" not in pi.statuses()[-1])
    events = [line["event"] for line in world.log()]
    assert events[2:] == ["request_end", "request_failed", "compaction_error", "compaction_end"]
    [failure] = world.log("compaction_error")
    assert (
        failure["fallback"]
        and "Refused Bearer [masked] and [masked]" in failure["error"]["message"]
    )
    assert "hush" not in str(world.log())

    # The limit is for both halves of a split turn together, and not for the fallback.
    world.configure(timeoutSeconds=0.3)
    provider.summarize = lambda _: Reply(SUMMARY, delay=0.2)
    assert compact_once(world, pi, split=True).entry["fromHook"] is False
    assert "timed out" in pi.notices("warning")[-1]
    timeout = world.log("compaction_error")[-1]
    assert (timeout["error"]["name"], timeout["timeoutMs"]) == ("TimeoutError", 300)

    (world.agent_dir / "compaction.json").unlink()
    pi.prompt(filler("long", 500))
    provider.summaries.append(Reply(SUMMARY, hold=threading.Event()))
    before, compacting = len(provider.summary_requests), pi.send("compact")
    [held] = eventually(lambda: provider.summary_requests[before:])
    pi.request("abort")
    assert not pi.response(compacting)["success"] and eventually(lambda: held.hung_up)
    assert provider.summary_requests[before:] == [held]
    eventually(lambda: len(world.log("compaction_end")) == 3)
    assert [end["outcome"] for end in world.log("compaction_end")] == [
        "failed",
        "timeout",
        "cancelled",
    ]

    use_example(world, thinkingLevel="plenty")
    done = compact_once(world, pi)
    assert set(models(done)) == {"chat"} and 'thinkingLevel is "plenty"' in done.complaints


def test_the_log_is_private_holds_no_content_and_cannot_stop_a_compaction(world):
    use_example(world)
    pi = start_small(world)
    focus = "Preserve the implementation decisions and remaining tasks."
    done = compact_once(world, pi, focus, split=True)
    assert [focus in request.text for request in done.requests] == [True, True]
    start, *requests, end = lines = world.log()
    assert [line["event"] for line in requests] == ["request_start", "request_end"] * 2
    assert len({line["compactionId"] for line in lines}) == 1
    assert len({line["requestId"] for line in requests}) == 2
    assert all(datetime.fromisoformat(line["timestamp"]).tzinfo for line in lines)
    model = {"provider": "deepseek", "model": "deepseek-flash"}
    why = {"reason": "manual", "tokensBefore": done.entry["tokensBefore"], "timeoutMs": 180_000}
    assert start.items() >= (model | why | {"event": "compaction_start"}).items()
    assert (
        requests[0].items()
        >= (model | {"messageCount": 1, "thinkingLevel": "low", "maxTokens": 32_000}).items()
    )
    assert requests[1]["stopReason"] == "stop" and requests[1]["durationMs"] >= 0
    assert requests[1]["usage"]["totalTokens"] == done.requests[0].usage
    assert requests[1]["usage"]["cost"]["total"] > 0
    assert (end["outcome"], end["durationMs"]) == ("success", done.entry["details"]["durationMs"])
    assert pi.request("get_session_stats")["tokens"]["total"] == sum(
        r.usage for r in world.provider.requests
    )
    path = Places(world.agent_dir).log
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert not any(text in path.read_text() for text in (focus, "notes.md", "Goal", "key-of"))

    path.write_bytes(b"\n" * (ROTATE_BYTES + 1))
    compact_once(world, pi)
    assert (len(world.log()), rotated(path).stat().st_size) == (4, ROTATE_BYTES + 1)

    path.unlink()
    path.mkdir()
    done = compact_once(world, pi)
    assert done.entry["fromHook"] and done.complaints.count("cannot write its log") == 1
