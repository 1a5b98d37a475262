"""`pith install`, `uninstall` and `doctor`; a wheel; and the repository as a Pi package."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from pith.policy.formats import RECOMMENDED
from rig.scripts import steps
from rig.world import eventually

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).parent / "uv"


def test_install_writes_the_recommended_policy_once_and_uninstall_keeps_it(world):
    world.uninstall()
    assert world.pith("doctor").returncode == 1
    assert "/compaction-settings" in world.pith("install", "--stock").stdout
    assert not (world.agent_dir / "compaction.json").exists()
    assert "sends a digest" in world.pith("install").stdout
    assert world.read("compaction.json") == {"defaults": RECOMMENDED}
    world.configure(style="codex", recall=True)
    assert "Kept your compaction.json" in world.pith("install").stdout
    assert json.loads(world.pith("doctor", "--json").stdout)["ok"] is True
    assert "would reject these fields" in world.pith("uninstall").stdout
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


@pytest.fixture
def source(world):
    """A copy of the checkout as a git repository. The world can reach the package index."""
    world.env = os.environ | world.env | {"UV_CACHE_DIR": str(ROOT / ".venv/uv-cache")}
    world.env["UV_PYTHON"] = os.path.realpath(sys.executable)
    copy = world.root / "served/owner/pith.git"
    shutil.copytree(ROOT / "src", copy / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "package.json", "pith.ts", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*author, "commit", "-m", "Pith"]):
        succeed(world, "git", "-C", copy, *step)
    world.uninstall()
    return copy


def succeed(world, *command):
    done = world.execute(command, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_compacts_in_the_background(world):
    world.configure(**RECOMMENDED, model="side/sum")
    pi = world.start()
    assert "Background: on" in pi.command("/pith")
    pi.prompt("go", *steps(30, 3000, hold=world.between_jobs))
    assert [entry["details"]["pith"]["style"] for entry in pi.compactions()] == ["pith"]
    assert [c["name"] for c in pi.request("get_commands")["commands"]].count("pith") == 1
    assert (len(pi.entries("custom")), pi.complaints()) == (1, [])
    pi.close()
    eventually(lambda: not world.engines())


def test_a_wheel_works_outside_the_checkout(world, source):
    venv = world.root / "a venv é"
    succeed(world, UV, "build", "--wheel", source, "--out-dir", world.root)
    succeed(world, UV, "venv", venv)
    succeed(world, UV, "pip", "install", "--python", venv, *world.root.glob("*.whl"))
    shutil.rmtree(source)
    assert "Installed Pith" in succeed(world, venv / "bin/pith", "install", "--stock")
    assert_compacts_in_the_background(world)


def test_a_git_url_works_and_pith_installed_both_ways_loads_once(world, source):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    daemon = Path(succeed(world, "git", "--exec-path").strip(), "git-daemon")
    serve = [daemon, "--listen=127.0.0.1", f"--port={port}", "--export-all", "--verbose"]
    with subprocess.Popen(
        [*serve, f"--base-path={source.parents[1]}"], stderr=subprocess.PIPE
    ) as git:
        try:
            git.stderr.readline()
            succeed(world, "pi", "install", f"git:git://127.0.0.1:{port}/owner/pith.git")
        finally:
            git.kill()
    (world.project / ".python-version").write_text("2.7\n")
    (world.project / "pyproject.toml").write_text("not even TOML")
    assert_compacts_in_the_background(world)
    assert "the Pi package git:" in world.pith("doctor").stdout
    world.install()
    assert_compacts_in_the_background(world)
