"""`pith install`, `uninstall` and `doctor`, from a checkout and from a wheel."""

import json
import shutil

from pith.policy.files import RECOMMENDED, WHAT_RECOMMENDED_DOES
from rig.packaging import (
    PYTHON,
    UV,
    Index,
    assert_compacts_in_the_background,
    copy_checkout,
    succeed,
)


def test_install_writes_the_recommended_policy_once_and_uninstall_keeps_it(world):
    world.uninstall()
    assert world.pith("doctor").returncode == 1
    assert "/pith on" in world.pith("install", "--stock").stdout
    assert not (world.agent_dir / "compaction.json").exists()
    assert (world.agent_dir / "pith/asked").read_text() == ""
    assert "\n".join(WHAT_RECOMMENDED_DOES) in world.pith("install").stdout
    assert world.read("compaction.json") == {"defaults": RECOMMENDED}
    world.configure(style="codex", recall=True)
    assert "Kept your compaction.json" in world.pith("install").stdout
    assert json.loads(world.pith("doctor", "--json").stdout)["ok"] is True
    assert "Removed" in world.pith("uninstall").stdout
    assert world.pith("uninstall").returncode == 0
    assert list((world.agent_dir / "extensions").iterdir()) == []
    assert world.read("compaction.json") == {"defaults": {"style": "codex", "recall": True}}


def test_install_and_doctor_name_an_old_extension_and_spare_a_strangers_file(world):
    world.settings(packages=["npm:pi-cpt"])
    assert "pi remove npm:pi-cpt" in world.pith("install").stdout
    assert not (world.agent_dir / "compaction.json").exists()
    doctor = world.pith("doctor")
    assert (doctor.returncode, "pi remove npm:pi-cpt" in doctor.stdout) == (1, True)
    theirs = world.write("extensions/pith.ts", "// someone else's")
    assert "not written by Pith" in world.pith("install").stderr
    world.pith("uninstall")
    assert theirs.read_text() == "// someone else's"


def test_uninstall_names_pi_compaction_only_to_someone_who_has_it(world):
    world.configure(recall=True)
    assert "pi-compaction" not in world.pith("uninstall").stdout
    world.settings(packages=["npm:pi-compaction"])
    assert "pi-compaction would reject these fields" in world.pith("uninstall").stdout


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
    assert_compacts_in_the_background(world, world.start())

    succeed(world, UV, "pip", "uninstall", "--python", venv, "pi-pith")
    pi = world.start()
    pi.prompt("go")
    [complaint] = pi.complaints()
    assert f"its files are gone from {venv}" in complaint
    assert f"delete {world.agent_dir}/extensions/pith.ts" in complaint
    succeed(world, *install)
    assert "Background: on" in world.start().command("/pith")
