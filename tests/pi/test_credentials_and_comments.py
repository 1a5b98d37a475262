"""Credentials in a conversation or an error, and config files that are not plain JSON."""

import json

import pytest

from pith.cli.settings import Settings
from pith.policy.files import RECOMMENDED
from rig.compacting import compact_once, start_small
from rig.provider import Call, Reply
from rig.scripts import steps

CREDENTIALS = """\
password: hunter2
"access_token": "hunter2"
client_secret=hunter2
X-API-Key: hunter2
PASSWORD = "hunter2"
curl -u a:hunter2"""
ORDINARY = ["sk-1234-fix-login", "http://localhost:3000?email=a@b.c", "PASSWORD=get_password()"]


def test_credentials_reach_no_summarizer_checkpoint_message_or_log(world, provider):
    world.configure(**RECOMMENDED, model="side/sum")
    pi = start_small(world)
    read = Reply(calls=[Call("bash", {"command": "mysql -phunter2"}, CREDENTIALS)])
    pi.prompt("\n".join([CREDENTIALS, *ORDINARY]), read)
    provider.summarize = Reply(f"Refused. {CREDENTIALS}", status=401)
    done = compact_once(world, pi)  # A checkpoint without a model takes the summary's place.
    for text in (done.requests[0].text, done.entry["summary"]):
        assert "hunter2" not in text
        assert [words for words in [*ORDINARY, "curl -u a:[masked]"] if words not in text] == []
    [session] = world.agent_dir.glob("sessions/*/*.jsonl")
    cli = world.pith("compact", session, "--keep-tokens", 1, "--on-error", "cancel")
    for text in (done.complaints, pi.command("/pith"), str(world.log()), cli.stderr):
        assert "client_secret=[masked]" in text
        assert "hunter2" not in text


def test_a_config_may_have_comments_and_no_command_loses_them(world):
    pi = start_small(world)
    choice = '"provider": "side", "model": "sum", "thinkingLevel": "low",'
    for name, members in [
        ("compaction.json", '"defaults": {"model": "side/sum", "effort": "low",},'),
        ("pi-cpt.json", choice),
        ("compact-model.json", choice),
    ]:
        path = world.write(name, text := f"// Mine.\n{{\n  {members} // The cheap one.\n}}\n")
        assert compact_once(world, pi).routes == [("sum", "low")]
        if name != "compact-model.json":
            path.unlink()
    copy = path.with_name("compact-model.json.bak")
    assert f"it is kept as {copy}" in pi.command("/compact-model default")
    assert (path.exists(), copy.read_text()) == (False, text)

    text = '{\n  // The server is slow.\n  "compactAtPercent": 20 // Was 50.\n}\n'
    path = world.write("auto-compact.json", text)
    pi.command("/autocompact set 30")
    assert (path.read_text(), pi.complaints()) == (text.replace("20", "30"), [])


@pytest.mark.parametrize("switch", ["false", 1, [], None, 0, ""], ids=json.dumps)
@pytest.mark.first_cases(1)
def test_pis_own_switches_mean_what_they_mean_to_pi(world, monkeypatch, switch):
    world.add_model("main/chat", 64_000)
    world.settings(compaction={"enabled": switch}, retry={"enabled": switch})
    compacts = []
    for has_policy in (False, True):
        if has_policy:
            world.configure(style="extractive")
        pi = world.start()
        pi.prompt("go", *steps(17, 3000))
        assert pi.complaints() == []
        compacts.append(bool(pi.compactions()))
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(world.agent_dir))
    stock, engine = compacts
    assert stock == engine == Settings(project=False).pi("main/chat").enabled
    assert stock == (switch not in (0, ""))


def test_pis_own_settings_allow_no_comment(world, monkeypatch, capsys):
    world.write("settings.json", '{"compaction": {"enabled": false}} // Mine.')
    assert world.start().request("get_state")["autoCompactionEnabled"]
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(world.agent_dir))
    assert Settings(project=False).pi(None).enabled
    assert "line 1, column 36: remove the comment" in capsys.readouterr().err
