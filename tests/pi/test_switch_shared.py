"""What users of all four extensions meet: commands, old extensions, trust and the handoff."""

import json
import threading

import pytest

from pith.host.commands import COMMANDS
from rig.compacting import compact_once, start_small
from rig.provider import SUMMARY, Reply
from rig.scripts import steps
from rig.world import eventually

# Records each handoff in a file, and vetoes it while another file exists.
LISTENER = """
pi.events.on("compact-handoff:before-compact", ({ event, ctx, gate }) => {
    const fs = process.getBuiltinModule("fs");
    const { type, reason, preparation, signal } = event;
    const seen = {
        type, reason, gate: Object.entries(gate), fields: Object.keys(preparation),
        messages: preparation.messagesToSummarize.length + preparation.turnPrefixMessages.length,
        firstKept: preparation.firstKeptEntryId, hasSignal: signal instanceof AbortSignal,
    };
    fs.appendFileSync(`${ctx.cwd}/handoffs`, `${JSON.stringify(seen)}\\n`);
    gate.cancel = fs.existsSync(`${ctx.cwd}/veto`);
    gate.handoffEntryId = `note-${reason}`;
});
"""


def handoffs(world):
    return [json.loads(line) for line in (world.project / "handoffs").read_text().splitlines()]


def settings_files(world):
    return {path: path.read_bytes() for path in world.agent_dir.glob("*.json")}


def test_a_wrong_argument_gets_the_usage_line_and_changes_nothing(world, provider):
    world.write("auto-compact.json", {"compactAtPercent": 20})
    pi = world.start()
    registered = {command["name"] for command in pi.request("get_commands")["commands"]}
    assert registered >= COMMANDS.keys()
    before = settings_files(world)
    wrong = [f"{name} what is this" for name in COMMANDS]
    wrong += [f"autocompact set {n}" for n in ("", "0", "101", "-5", "nan", "1e999", "20 30")]
    wrong += ["autocompact model chat", "autocompact unset chat", "autocompact continue maybe"]
    wrong += ["set-auto-compact-limit", "set-auto-compact-limit 10 model", "pith recall"]
    for command in wrong:
        assert pi.command(f"/{command}").endswith(f"Usage: {COMMANDS[command.split()[0]].usage}")
    assert (settings_files(world), provider.requests) == (before, [])


@pytest.mark.parametrize("mode", [["--mode", "json"], []], ids=["json", "print"])
@pytest.mark.first_cases(1)
def test_without_a_terminal_each_command_answers_on_stderr(world, provider, mode):
    answers = {
        "/set-auto-compact-limit 20": "Saved: compact at 20% used",
        "/autocompact": "all models 20%",
        "/compaction-settings": "auto.threshold: 20%",
        "/pith": "compacts at 20k",
        "/pith cancel": "No summary is being prepared",
        "/compact-model": "/compact-model [<provider/id>",
        "/cpt model": "/cpt model <provider/id>",
        "/cpt": "Pith is off",
    }
    done = world.run(*mode, "-p", *answers)
    assert (done.returncode, provider.requests) == (0, [])
    assert [answer for answer in answers.values() if answer not in done.stderr] == []
    assert all(json.loads(line)["type"] for line in done.stdout.splitlines())


def test_an_old_extension_is_named_and_keeps_its_commands(world, provider):
    old = 'pi.registerCommand("cpt", { handler: (_, ctx) => ctx.ui.notify("the old one") });'
    package = world.write("../packages/pi-cpt/extensions/index.ts", f"export default (pi) => {old}")
    source = package.parents[1].resolve()
    world.settings(packages=[str(source)])
    dropped = world.write("extensions/auto-compact.ts", "export default () => {};", project=True)
    pi = world.start("--approve")
    assert pi.command("/cpt") == "the old one"
    installed, in_project, taken = pi.notices("warning")
    assert installed.endswith(f"Run: pi remove {source}")
    assert in_project.endswith(f"Delete {dropped}") and "/cpt" in taken
    assert "Auto-compact" in pi.command("/autocompact")
    assert world.execute([world.command()[0], "remove", source]).returncode == 0
    assert world.read("settings.json")["packages"] == []


@pytest.mark.parametrize(
    ("saved", "by_default", "args", "honoured"),
    [
        (None, "ask", [], False),
        (None, "always", [], True),
        (False, "always", [], False),
        (True, "ask", ["--no-approve"], False),
        (True, "ask", [], True),
        (None, "ask", ["--approve"], True),
    ],
)
@pytest.mark.first_cases(4)  # Other tests here rely on the last two.
def test_a_projects_files_count_only_once_someone_trusted_it(
    world, saved, by_default, args, honoured
):
    world.write("compaction.json", {"defaults": {"model": "side/sum"}}, project=True)
    world.write("auto-compact.json", {"compactAtPercent": 30}, project=True)
    world.write("trust.json", {str(world.project): saved})
    world.settings(defaultProjectTrust=by_default)
    pi = world.start(*args)
    shown = pi.command("/compaction-settings show")
    assert ("side/sum" in shown, "30%" in shown) == (honoured, honoured)
    assert ["/trust" in warning for warning in pi.complaints()] == [True] * (not honoured)


def test_a_folder_that_pi_had_to_ask_about_is_trusted_by_the_answer(world):
    world.write("compaction.json", {"defaults": {"model": "side/sum"}}, project=True)
    world.write("settings.json", {}, project=True)
    world.extension("answer", 'pi.on("project_trust", () => ({ trusted: "yes" }));')
    assert "side/sum" in world.start().command("/compaction-settings show")


def test_a_decision_to_trust_takes_effect_at_the_next_prompt(world):
    world.write("compaction.json", {"defaults": {"model": "side/sum"}}, project=True)
    pi = start_small(world)
    assert compact_once(world, pi).routes == [("chat", None)]
    world.write("trust.json", {str(world.root): True})
    assert compact_once(world, pi).routes == [("sum", None)]


@pytest.mark.parametrize("listener", ["z-after-pith", "a-before-pith"])
@pytest.mark.first_cases(1)
def test_the_handoff_comes_once_before_every_compaction_and_can_stop_it(world, provider, listener):
    world.extension(listener, LISTENER)
    pi = start_small(world, reserveTokens=80_000)
    (veto := world.project / "veto").touch()
    assert compact_once(world, pi) == (None, [], "")  # With no config, too.
    world.configure(model="side/sum")
    assert compact_once(world, pi) == (None, [], "")
    veto.unlink()

    compact_once(world, pi)
    pi.prompt("to Pi's threshold", *steps(7, 3000))
    provider.windows["chat"] = 12_000
    pi.prompt("to an overflow", *steps(3, 3000))
    provider.windows["chat"] = 100_000

    threshold = provider.chat_requests[-1].usage + 2000
    world.configure(model="side/sum", auto={"thresholdTokens": threshold, "background": True})
    provider.summaries.append(Reply(SUMMARY, hold=(release := threading.Event())))
    pi.prompt("to a background job", *steps(5, 500))
    assert pi.statuses()[-1].endswith(" · preparing")
    release.set()
    eventually(lambda: pi.statuses()[-1].endswith(" · ready"))
    veto.touch()
    pi.prompt("to a commit that is vetoed")
    assert len(pi.compactions()) == 3
    veto.unlink()
    pi.prompt("to the commit")

    reasons = ["manual", "threshold", "overflow", "threshold"]
    seen, entries = handoffs(world)[2:], pi.compactions()
    assert [handoff["reason"] for handoff in seen] == [*reasons, "threshold"]
    assert [entry["details"]["handoffEntryId"] for entry in entries] == [
        f"note-{r}" for r in reasons
    ]
    assert seen[-1]["firstKept"] == entries[-1]["firstKeptEntryId"]
    assert set(seen[-1]["fields"]) == set(seen[2]["fields"])
    for handoff in seen:
        assert handoff["gate"] == [["cancel", False], ["handoffEntryId", None]]
        assert handoff["type"] == "session_before_compact" and handoff["hasSignal"]
        assert handoff["messages"]
