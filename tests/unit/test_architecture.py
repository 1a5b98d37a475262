"""Imports point one way, and the engine stays light."""

import ast
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from pith.host.commands import COMMANDS
from pith.host.protocol import VERSION
from rig.protocol import typescript

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src/pith"
BASICS = {"errors", "display", "masking"}
MAY_IMPORT = {
    "session": set(),
    "policy": set(),
    "compaction": {"session", "policy"},
    "analysis": {"session", "policy", "compaction"},
    "api": {"session", "policy", "compaction"},
    "history": {"session", "compaction"},
    "installation": {"policy"},
    "host": {"session", "policy", "compaction", "analysis", "history", "installation"},
}
MAY_IMPORT["cli"] = set(MAY_IMPORT)


def imports(part):
    for path in (SOURCE / part).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_a_part_imports_only_the_parts_below_it(part):
    used = {name.split(".")[1] for name in imports(part) if name.startswith("pith.")}
    assert used <= MAY_IMPORT[part] | BASICS | {part}


def test_compaction_reads_no_config_and_no_session_file():
    io = ("pith.policy.files", "pith.policy.writing", "pith.session.file", "subprocess", "socket")
    assert [name for name in imports("compaction") if name.startswith(io)] == []


def test_the_engine_starts_without_the_heavy_libraries():
    code = "import sys, pith.host.engine; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "pith.host.engine" in loaded
    assert not {"typer", "rich", "yaml", "filelock", "pith.history"} & set(loaded.split())


def test_the_bridge_and_the_engine_agree():
    assert f"const PROTOCOL = {VERSION};" in (SOURCE / "bridge/link.ts").read_text()
    index = (SOURCE / "bridge/index.ts").read_text().replace('"', "")
    assert [name for name in COMMANDS if f"\t{name}: " not in index] == []


def test_the_bridges_message_types_are_those_of_the_engine():
    assert (SOURCE / "bridge/protocol.ts").read_text() == typescript(), "run scripts/protocol"


def test_the_wheel_the_pi_package_and_the_changelog_have_one_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert json.loads((ROOT / "package.json").read_text())["version"] == version
    assert f"## [{version}]" in (ROOT / "CHANGELOG.md").read_text()
