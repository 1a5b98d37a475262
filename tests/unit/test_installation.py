"""The parts of set-up that need no Pi, including what it does only on macOS and Windows."""

import json
import os
import subprocess
import tomllib
from importlib.metadata import requires, version
from pathlib import PureWindowsPath

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pith.errors import PithError
from pith.install.__main__ import build_environment, command_text, requirements
from pith.install.cache import Cache
from pith.install.loader import pith_packages
from pith.policy.places import Places
from rig.packaging import ROOT, UV, script
from rig.world import NODE


def applicable(lines, **system):
    parsed = map(Requirement, lines or [])
    return [r for r in parsed if not r.marker or r.marker.evaluate({"extra": "", **system})]


def test_the_tests_run_with_the_versions_that_set_up_installs():
    pins = {r.name: str(r.specifier) for r in applicable(requirements())}
    assert pins == {name: f"=={version(name)}" for name in pins}


@pytest.mark.parametrize(
    ("sys_platform", "platform_system"),
    [("linux", "Linux"), ("darwin", "Darwin"), ("win32", "Windows")],
)
def test_the_pins_are_all_that_pith_needs_and_within_its_ranges(sys_platform, platform_system):
    system = {"sys_platform": sys_platform, "platform_system": platform_system}
    pins = {r.name: str(r.specifier)[2:] for r in applicable(requirements(), **system)}
    lines = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lines += [line for pin in applicable(requirements()) for line in requires(pin.name) or []]
    needs = applicable(lines, **system)
    assert {canonicalize_name(r.name) for r in needs} <= set(pins)
    assert [r for r in needs if pins[canonicalize_name(r.name)] not in r.specifier] == []


def test_a_full_disk_is_named_once_and_set_up_gives_back_the_space(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(UV.parent))
    monkeypatch.setenv("UV_NO_CACHE", "1")
    cache = Cache(tmp_path)
    cache.log.symlink_to("/dev/full")
    with pytest.raises(PithError) as failure:
        build_environment(cache, [])
    assert str(failure.value).count(f"a disk is full. Free 50 MB for {tmp_path}") == 1
    assert list(cache.environments.iterdir()) == []


def test_the_windows_command_does_not_depend_on_the_code_page():
    cache = PureWindowsPath(r"C:\Users\Zoë 山田\AppData\Local\pith")
    text = command_text(
        cache, cache / "environments/e/Scripts/python.exe", cache / "versions/v/src"
    )
    assert text.isascii()
    assert text.startswith(r'@"%~dp0..\environments\e\Scripts\python.exe" ')
    assert text.endswith('"%~dp0..\\versions\\v\\src" %*\r\n')


def find_python(platform, project, *path):
    code = f"""
        import {{ findPython }} from "{ROOT}/src/pith/bridge/python.ts";
        Object.defineProperty(process, "platform", {{ value: "{platform}" }});
        console.log(JSON.stringify(await findPython("{project}", "/")));
    """
    env = {"PATH": os.pathsep.join(map(str, path))}
    return json.loads(subprocess.check_output([NODE, "--input-type=module", "-e", code], env=env))


def test_a_mac_without_developer_tools_runs_nothing_from_usr_bin(tmp_path):
    python = script(tmp_path / "brew/python3", "echo Python 3.13.0")
    (tmp_path / "brew/python").symlink_to("/usr/bin/true")
    found = find_python("darwin", tmp_path / "project", "/usr/bin", python.parent)
    assert (found["others"], found["env"]["PATH"]) == ([str(python)], str(python.parent))
    found = find_python("linux", tmp_path / "project", python.parent, "/usr/bin")
    assert str(tmp_path / "brew/python") in found["others"]
    assert found["env"]["PATH"].endswith("/usr/bin")


def test_the_stores_alias_is_the_last_choice(tmp_path):
    alias = script(tmp_path / "Microsoft/WindowsApps/python.exe", "echo Python 3.13.0")
    python = script(tmp_path / "Python313/python.exe", "echo Python 3.13.0")
    found = find_python("win32", tmp_path / "project", alias.parent, python.parent)
    assert (found["command"], found["others"]) == ([str(python)], [str(python), str(alias)])


def test_a_package_is_pith_by_its_name_or_by_what_pi_installed(tmp_path):
    ours = ["npm:pi-pith", "npm:pi-pith@0.2.0", "npm:@me/fork@^1", "git:host/me/pith@v1"]
    ours += ["git:host/me/renamed.git"]
    others = ["npm:pith", "npm:@you/pith", "npm:pi-pith-themes", "git:host/me/pithy"]
    (tmp_path / "settings.json").write_text(json.dumps({"packages": ours + others}))
    for folder in ("npm/node_modules/@me/fork", "git/host/me/renamed"):
        (tmp_path / folder / "src/pith/bridge").mkdir(parents=True)
    assert pith_packages(Places(tmp_path)) == ours
