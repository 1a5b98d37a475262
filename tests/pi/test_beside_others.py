"""Pith beside other extensions, in Pi's own binary, and in a Pi whose private parts have moved."""

import json

import pytest

from pith.policy.files import RECOMMENDED
from rig.provider import Call, Reply
from rig.rpc import own
from rig.scripts import filler, steps
from rig.world import BUN_PI, eventually

EARLY = RECOMMENDED | {"auto": {"background": True, "thresholdTokens": 20_000}}
LISTENER = """
const seen = new Set();
const note = (event, data) => pi.appendEntry("heard", { event, ...data });
pi.on("tool_call", ({ toolName, input }) => {
    if (toolName !== "read") return;
    if (seen.has(input.path)) return { block: true, reason: "You have read that already." };
    seen.add(input.path);
});
pi.on("session_before_compact", async ({ preparation, reason }) => {
    await new Promise((done) => setTimeout(done, 20));
    note("before", { reason, dropped: preparation.messagesToSummarize.length });
});
pi.on("session_compact", ({ compactionEntry }) => {
    seen.clear();
    note("after", { id: compactionEntry.id });
});
pi.on("session_compact_failed", () => note("failed"));
"""
RIVALS = {
    "summary": "({ compaction: { ...preparation, summary: 'THEIRS' } })",
    "cancel": "({ cancel: true })",
    "nothing": "({})",
}


@pytest.fixture(autouse=True)
def early(world):
    world.configure(**EARLY)
    world.settings(compaction={"keepRecentTokens": 4000})


def heard(pi):
    return [entry["data"] for entry in pi.entries("custom") if entry["customType"] == "heard"]


def read_plan():
    return Reply(calls=[Call("read", {"path": "plan.txt"}, "THE PLAN")])


@pytest.mark.every_pi
def test_other_extensions_hear_of_every_compaction_once_and_in_order(world, provider):
    world.add_model("main/small", 24_000)
    world.extension("z-listener", LISTENER)
    pi = world.start()
    pi.prompt("look", read_plan())
    pi.prompt("go", *steps(12, 2000, hold=world.between_jobs), read_plan())
    pi.compact()
    world.configure(**RECOMMENDED)
    pi.prompt("more", *steps(9, 2000), read_plan())
    pi.request("set_model", provider="main", modelId="small")
    pi.prompt("The window is now full before this prompt is sent.", read_plan())
    pi.await_notes()
    ids = [e["id"] for e in pi.entries("compaction") if own(e)["cause"] != "revision"]
    events = heard(pi)
    assert [event["event"] for event in events] == ["before", "after"] * 3
    assert [event["reason"] for event in events[::2]] == ["threshold", "manual", "threshold"]
    assert ([event["id"] for event in events[1::2]], events[0]["dropped"] > 0) == (ids, True)
    assert not [result for result in pi.messages("toolResult") if result["isError"]]
    assert pi.complaints() == []


def test_other_extensions_hear_of_a_compaction_that_failed(world, provider):
    world.configure(style="pith", onError="cancel", auto={"thresholdTokens": 20_000})
    world.extension("listener", LISTENER)
    provider.summarize = Reply("no", status=400)
    (pi := world.start()).prompt("go", *steps(6, 4000))
    assert [event["event"] for event in heard(pi)] == ["before", "failed"]


def beside(world, answer, name="z-rival"):
    world.extension(name, f'pi.on("session_before_compact", ({{ preparation }}) => {answer});')
    return world.start()


@pytest.mark.parametrize(
    "name",
    ["z-rival", pytest.param("a-rival", marks=pytest.mark.release)],
    ids=["later", "earlier"],
)
def test_an_extension_that_writes_summaries_takes_over(world, provider, name):
    pi = beside(world, RIVALS["summary"], name)
    pi.prompt("go", *steps(14, 4000, hold=world.between_jobs))
    pi.prompt(filler("last", 5000))
    pi.compact()
    summaries = [entry["summary"] for entry in pi.compactions()]
    assert (set(summaries), len(summaries) >= 3) == ({"THEIRS"}, True)
    assert (len(provider.summary_requests), "THEIRS" in provider.chat_requests[-1].text) == (
        1,
        True,
    )
    [warning] = pi.complaints()
    assert f"{name}.ts writes the summaries" in warning
    assert f"FAIL extensions: {warning}" in pi.command("/pith doctor")


def test_an_extension_that_always_cancels_costs_one_summary(world, provider):
    pi = beside(world, RIVALS["cancel"])
    pi.prompt("go", *steps(14, 4000, hold=world.between_jobs))
    [warning] = pi.complaints()
    assert (pi.compactions(), len(provider.summary_requests)) == ([], 1)
    assert "z-rival.ts cancelled a compaction" in warning
    assert pi.statuses()[-1].endswith("left to another extension · ready")


@pytest.mark.every_pi
def test_an_empty_answer_takes_nothing_over(world, provider):
    world.configure(**RECOMMENDED)
    pi = beside(world, RIVALS["nothing"])
    pi.prompt("go", *steps(3, 4000))
    assert pi.compact()["data"]["details"]["pith"]["style"] == "pith"
    assert (len(provider.summary_requests), pi.complaints()) == (1, [])


def test_pi_compiled_with_bun_compacts_with_one_engine(world, provider):
    world.program = BUN_PI
    pi = world.start()
    pi.prompt("go", *steps(12, 2000, hold=world.between_jobs))
    [compaction], [request] = pi.compactions(), provider.summary_requests
    assert (compaction["details"]["pith"]["style"], request.is_fork) == ("pith", True)
    assert (len(world.engines()), pi.complaints()) == (1, [])
    assert "FAIL" not in pi.command("/pith doctor")
    pi.close()
    eventually(lambda: not world.engines())
    assert (pi.process.returncode, world.run("-p", "hello").stdout.strip()) == (0, "ok")


def test_a_failure_just_after_the_spawn_leaves_no_process(world, provider):
    sabotage = """
    const { ChildProcess } = process.getBuiltinModule("node:child_process");
    ChildProcess.prototype.unref = () => {
        pi.appendEntry("heard", { event: "spawn" });
        throw new Error("no unref");
    };
    """
    world.extension("a-sabotage", sabotage)
    pi = world.start()
    pi.prompt("go", *steps(5, 100))
    eventually(lambda: not world.engines())
    [complaint] = pi.complaints()
    assert ("cannot run: no unref" in complaint, len(heard(pi))) == (True, 1)


HIDDEN_RUNNER = """
Object.defineProperty(AgentSession.prototype, "extensionRunner", {
    get() { return /internals/.test(new Error().stack) ? undefined : this._extensionRunner; },
});
"""


def without(world, change):
    imports = 'import { AgentSession, ExtensionRunner } from "@earendil-works/pi-coding-agent";'
    world.write("extensions/a-change.ts", f"{imports}\nexport default () => {{ {change} }};")


def renamed(owner, method, *callers):
    """Pi itself goes on working, as it would after a release that had renamed the method."""
    return f"""
    const own = {owner}.prototype, original = own.{method};
    delete own.{method};
    for (const caller of {json.dumps(callers)}) {{
        const call = own[caller];
        own[caller] = async function (...args) {{
            own.{method} = original;
            return call.apply(this, args);
        }};
    }}
    """


@pytest.mark.parametrize(
    ("change", "lost"),
    [
        ("delete ExtensionRunner.prototype.emitBeforeProviderHeaders", ["headers that other"]),
        (
            renamed("AgentSession", "_commitBoundaryDrafts", "_dispatchTurnEndBoundary"),
            ["/pith undo fails"],
        ),
        (HIDDEN_RUNNER, ["headers that other", "cannot fork", "do not hear"]),
    ],
    ids=["headers", "saving", "the runner"],
)
def test_each_private_part_of_pi_fails_alone(world, provider, change, lost):
    world.add_model("main/small", 24_000)
    without(world, change)
    pi = world.start()
    pi.prompt("go", *steps(12, 2000, hold=world.between_jobs))
    pi.compact(awaits_notes=False)
    world.configure(**RECOMMENDED)
    pi.prompt("more", *steps(9, 2000, hold=world.between_jobs))
    pi.request("set_model", provider="main", modelId="small")
    pi.prompt("The window is now full before this prompt is sent.")
    pi.prompt("The notes follow.", *steps(2, 10, hold=world.between_jobs))
    styles = [entry["details"]["pith"]["style"] for entry in pi.compactions()]
    assert (styles, provider.rejected, pi.complaints()) == (["pith"] * 3, [], [])
    failed = [line for line in pi.command("/pith doctor").splitlines() if line.startswith("FAIL")]
    assert [part in line for part, line in zip(lost, failed, strict=True)] == [True] * len(lost)
