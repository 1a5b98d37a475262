"""Imports point one way, and the engine stays light."""

import ast
import json
import re
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from pith.host.commands import COMMANDS
from pith.host.protocol import VERSION
from rig.protocol import typescript

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src/pith"
# A part may import only those before it.
PARTS = [
    "masking",
    "errors",
    "display",
    "session",
    "policy",
    "budgets",
    "checkpoint",
    "recall",
    "summarize",
    "loop",
    "analysis",
    "api",
    "install",
    "host",
    "cli",
]


def module_name(path):
    return ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(path): path for path in SOURCE.rglob("*.py")}


def imported_by(module):
    """Imports inside functions count too."""
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def imports(part):
    inside = (name for name in MODULES if f"{name}.".startswith(f"pith.{part}."))
    return {name for module in inside for name in imported_by(module)}


@pytest.mark.parametrize("part", PARTS)
def test_a_part_imports_only_the_parts_below_it(part):
    used = {name.split(".")[1] for name in imports(part) if name.startswith("pith.")}
    assert used <= set(PARTS[: PARTS.index(part) + 1])


def test_no_modules_import_each_other_in_a_circle():
    def needed_by(module):
        """Importing a module from outside its package runs that package's `__init__` too."""
        names = set(imported_by(module))
        packages = {name.rpartition(".")[0] for name in names}
        return names | {name for name in packages if not f"{module}.".startswith(f"{name}.")}

    order = TopologicalSorter({name: needed_by(name) for name in MODULES}).static_order()
    assert set(order) >= set(MODULES)


def test_no_files_of_the_bridge_import_each_other_in_a_circle():
    """Imports of types and those made on first use count too."""
    imported = re.compile(r'(?:from |import ?\(?)"\./([\w-]+\.ts)"')
    needs = {path.name: imported.findall(path.read_text()) for path in SOURCE.glob("bridge/*.ts")}
    order = list(TopologicalSorter(needs).static_order())
    assert sorted(order) == sorted(needs)
    assert order.index("protocol.ts") < order.index("link.ts") < order.index("index.ts")


@pytest.mark.parametrize("part", ["checkpoint", "summarize", "loop"])
def test_the_core_reads_no_config_and_no_session_file(part):
    io = {"pith.policy.files", "pith.policy.writing", "pith.session.file", "subprocess", "socket"}
    assert not imports(part) & io


def test_the_engine_starts_without_the_heavy_libraries():
    code = "import sys, pith.host.engine; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "pith.host.engine" in loaded
    assert not {"typer", "rich", "yaml", "filelock", "pith.recall"} & set(loaded.split())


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
