"""Pith installed from a wheel, with `pith install`."""

import json
import shutil

from rig.packaging import (
    PYTHON,
    UV,
    Index,
    assert_compacts_in_the_background,
    copy_checkout,
    succeed,
)


def test_a_wheel_works_outside_the_checkout_and_its_loader_outlives_it(world):
    Index(world).open()
    world.uninstall()
    source, venv = copy_checkout(world.root / "source"), world.root / "a venv é"
    succeed(world, UV, "build", "--python", PYTHON, "--wheel", source, "--out-dir", world.root)
    succeed(world, UV, "venv", "--python", PYTHON, venv)
    install = [UV, "pip", "install", "--python", venv, *world.root.glob("*.whl")]
    succeed(world, *install)
    shutil.rmtree(source)
    assert f"Run: '{venv}/bin/pith' install" in world.execute([venv / "bin/pith", "doctor"]).stdout
    assert "Installed Pith" in succeed(world, venv / "bin/pith", "install", "--stock")
    assert json.loads(succeed(world, venv / "bin/pith", "doctor", "--json"))["ok"] is True
    assert_compacts_in_the_background(world, world.start())

    succeed(world, UV, "pip", "uninstall", "--python", venv, "pi-pith")
    pi = world.start()
    pi.prompt("go")
    [complaint] = pi.complaints()
    assert f"its files are gone from {venv}" in complaint
    assert f"delete {world.agent_dir}/extensions/pith.ts" in complaint
    succeed(world, *install)
    assert "Background: on" in world.start().command("/pith")
