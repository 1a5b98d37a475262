"""With no config, Pith changes nothing."""

import re

import pytest

from rig.provider import Call, Reply
from rig.scripts import steps

pytestmark = pytest.mark.every_pi


def converse(world):
    """The requests of a session that compacts by itself and on request."""
    world.provider.requests.clear()
    pi = world.start("--no-session")
    pi.prompt("first", *steps(5, 3000))
    pi.prompt("second", *steps(26, 3000))
    pi.prompt("third", *steps(3, 3000))
    assert pi.compact("the tests")["success"]
    pi.prompt("fourth")
    assert len(pi.compactions()) == 2
    pi.close()
    return [re.sub(r"call_\d+", "call", str(request.body)) for request in world.provider.requests]


def test_without_config_or_with_a_native_one_the_provider_gets_what_stock_pi_sends(world):
    with_pith = converse(world)
    assert not (world.agent_dir / "pith").exists()
    assert not (world.agent_dir / "logs").exists()
    world.configure(style="native")
    through_pith = converse(world)
    assert len(world.log("compaction_end")) == 2
    world.uninstall()
    assert with_pith == through_pith == converse(world)


def test_pith_off_starts_no_python_whatever_the_config(world):
    world.configure(style="extractive")
    world.env["PITH"] = "off"
    pi = world.start()
    pi.prompt("go", *steps(30, 3000))
    assert world.engines() == []
    assert [entry["fromHook"] for entry in pi.compactions()] == [False]


def test_file_lists_carry_on_from_an_extension_to_stock_pi(world):
    world.configure(style="native")
    pi = world.start()
    files = [Call("read", {"path": "seen.py"}), Call("edit", {"path": "changed.py"})]
    pi.prompt("go", Reply(calls=files), *steps(9, 3000))
    pi.compact()
    (world.agent_dir / "compaction.json").unlink()
    pi.prompt("more", Reply(calls=[Call("write", {"path": "new.py"})]), *steps(9, 3000))
    pi.compact()
    ours, pis = pi.compactions()
    assert (ours["fromHook"], pis["fromHook"]) == (True, False)
    assert pis["details"] == {"readFiles": ["seen.py"], "modifiedFiles": ["changed.py", "new.py"]}
