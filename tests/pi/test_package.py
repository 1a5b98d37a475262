"""Pith as a Pi package: `pi install`, the set-up that follows, and `pi update`."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from rig.packaging import (
    PYTHON,
    ROOT,
    UV,
    Index,
    assert_compacts_in_the_background,
    commit,
    copy_checkout,
    git_daemon,
    put_on_path,
    python_without_pip,
    script,
    socks_proxy,
    succeed,
)
from rig.provider import Reply
from rig.scripts import steps
from rig.terminal import ENTER, Terminal
from rig.world import MODULES, eventually

PI = MODULES / ".bin/pi"
NPM_OFFLINE = {"npm_config_offline": "true", "npm_config_update_notifier": "false"}


@pytest.fixture
def index(world):
    world.uninstall()
    return Index(world)


@pytest.fixture
def cache(world):
    return world.home / ".cache/pith"


@pytest.fixture
def repository(world):
    """A served git repository of Pith, and the source by which Pi installs it."""
    folder = copy_checkout(world.root / "served/owner/pith.git")
    commit(world, folder)
    world.env |= NPM_OFFLINE
    with git_daemon(world, folder.parents[1]) as server:
        yield folder, f"{server}/owner/pith.git"


@pytest.fixture
def installed(world, index):
    """The checkout is a package, as after `pi install <path>`."""
    world.settings(packages=[str(ROOT)])


def greeting(pi):
    return pi.wait_for(lambda event: event.get("method") == "notify")


def environments(cache):
    return list(cache.glob("environments/*"))


def setup_processes(cache):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            is_ours = (process / "cwd").readlink().is_relative_to(cache)
            if is_ours and b"pith.install" in (process / "cmdline").read_bytes():
                found.append(int(process.name))
        except OSError:
            continue
    return found


def test_pi_install_and_one_enter_lead_to_notes(world, provider, index, repository):
    succeed(world, PI, "install", repository[1])
    put_on_path(world, python3=PYTHON, uv=UV)
    index.open()
    provider.summarize = Reply("## Learned\n- The heron flag is 7.")
    terminal = Terminal(world, ready="recommended policy?", is_first_start=True)
    terminal.press(ENTER)
    terminal.see("compacts in")
    # The rig's server is local, so the notes are written while the agent is idle.
    provider.chat.extend([*steps(24, 3000), Reply("nearly full")])
    terminal.command("go")
    terminal.see("nearly full", "· ready")
    provider.chat.extend([*steps(6, 3000, "more"), Reply("done now")])
    terminal.command("more")
    terminal.see("done now")
    assert provider.summary_requests[0].is_fork
    assert "n1 The heron flag is 7." in provider.chat_requests[-1].text


@pytest.mark.release
def test_a_git_url_works_with_python_and_no_uv_whatever_the_project_holds(world, index, repository):
    succeed(world, PI, "install", repository[1])
    put_on_path(world, **{"python3.11": PYTHON})
    old = script(world.root / "old/python3", "echo Python 3.10.13")
    trap = f": > {world.root}/sprung"
    folders = [world.project / "tools", world.root / "activated/bin", world.project / "relative"]
    for folder in folders:
        script(folder / "python3", trap)
        script(folder / "uv", trap)
    (world.root / "activated/pyvenv.cfg").touch()
    for name in (".python-version", "pip.conf", "uv.toml", "pyproject.toml", "venv.py", "json.py"):
        (world.project / name).write_text("not what it should be")
    path = [*folders[:2], "relative", old.parent, world.env["PATH"]]
    world.env["PATH"] = os.pathsep.join(map(str, path))
    world.env["PIP_CONFIG_FILE"] = str(world.project / "pip.conf")
    world.env["PYTHONPATH"] = str(world.project)

    index.publish_broken_releases()
    index.open().answers.clear()
    pi = world.start()
    pi.prompt("Pi works meanwhile.")
    eventually(lambda: "pith · setting up: installing dependencies with pip" in pi.statuses(), 60)
    pi.prompt("It still does.")
    index.answers.set()
    assert greeting(pi)["message"].startswith("Pith: ")
    assert_compacts_in_the_background(world, pi)
    assert not (world.root / "sprung").exists()

    pi = world.start()
    greeting(pi)
    assert not [status for status in pi.statuses() if "setting up" in str(status)]


@pytest.mark.release
def test_a_git_url_works_with_uv_alone_and_an_update_spares_a_running_pi(
    world, index, repository, cache
):
    folder, source = repository
    succeed(world, PI, "install", source)
    full_path = world.env["PATH"]
    put_on_path(world, uv=UV)
    world.env["UV_PYTHON_SEARCH_PATH"] = str(PYTHON.parent)  # As if uv had downloaded it.
    (world.project / ".python-version").write_text("2.7\n")
    (world.project / "uv.toml").write_text("not even TOML")
    index.publish_broken_releases()
    index.open()
    pi = world.start()
    assert greeting(pi)["message"].startswith("Pith: ")
    [first] = cache.glob("versions/*")

    # The update breaks what the running Pi has not loaded yet, in both languages.
    (folder / "src/pith/host/commands/__init__.py").write_text("raise SystemExit('updated')")
    (folder / "src/pith/bridge/widgets.ts").unlink()
    world.env["PATH"] = full_path
    commit(world, folder)
    del world.env["PI_OFFLINE"]
    succeed(world, PI, "update", "--extensions")
    world.env["PI_OFFLINE"] = "1"
    unused = shutil.copytree(first, first.with_name("unused"))
    os.utime(unused, (0, 0))
    downloads = len(index.requests)
    updated = world.start()
    greeting(updated)
    updated.close()
    assert len(index.requests) == downloads
    assert (len(list(cache.glob("versions/*"))), unused.exists()) == (2, False)

    eventually(lambda: len(world.engines()) == 1)
    os.kill(world.engines()[0], signal.SIGKILL)
    pi.prompt("This restarts the engine.")
    assert_compacts_in_the_background(world, pi)
    assert (first / "src/pith/bridge/widgets.ts").exists()


@pytest.mark.release
def test_set_up_outlives_a_short_pi_and_gives_a_command(world, installed, index, cache):
    put_on_path(world, python3=PYTHON, uv=UV)
    index.open().answers.clear()
    done = world.run("-p", "hello")
    assert (done.stdout, "setting itself up" in done.stderr) == ("ok\n", True)
    index.answers.set()
    eventually(lambda: list(cache.glob("versions/*/ready")))

    pith = cache / "bin/pith"
    assert succeed(world, pith, "--version") == world.pith("--version").stdout
    assert "needs no loader" in succeed(world, pith, "install", "--stock")
    assert f"whose own command is {pith}" in world.pith("doctor").stdout
    assert "FAIL pi: not on the PATH" in world.execute([pith, "doctor"]).stdout

    # The engine calls the doctor with the variables that the bridge gave it.
    pi = world.start()
    greeting(pi)
    variables = Path(f"/proc/{world.engines()[0]}/environ").read_text().strip("\0").split("\0")
    pi.close()
    world.env = dict(variable.split("=", 1) for variable in variables)
    assert f"ok   command: {pith}" in succeed(world, pith, "doctor")

    world.install()
    assert_compacts_in_the_background(world, world.start())
    assert f"pi remove {ROOT}" in world.pith("uninstall").stdout
    assert (world.agent_dir / "pith/asked").exists()
    assert "Background: on" in world.start().command("/pith")


@pytest.mark.release
def test_a_second_pi_waits_for_set_up_and_takes_over_if_it_is_killed(
    world, installed, index, cache
):
    put_on_path(world, python3=PYTHON, uv=UV)
    index.open().answers.clear()
    first = world.start()
    eventually(lambda: index.requests)
    [interrupted] = setup_processes(cache)
    second = world.start()
    eventually(lambda: "waiting for another Pi" in str(second.statuses()))
    second.prompt("go", *steps(12, 3000))
    assert second.compact()["success"]
    assert second.complaints() == ["Pith is still setting itself up. Pi compacts by itself."]

    os.killpg(interrupted, signal.SIGKILL)
    assert "SIGKILL" in eventually(first.complaints)[0]
    index.answers.set()
    world.configure(style="extractive")
    assert "extractive style" in first.command("/pith")
    assert "extractive style" in second.command("/pith")
    assert len(environments(cache)) == 1


@pytest.mark.release
def test_each_obstacle_is_named_and_trying_again_after_its_fix_works(
    world, installed, index, cache
):
    def complaint():
        since = len(pi.complaints())
        pi.request("prompt", message="/pith")
        [text] = pi.complaints()[since:]
        return text

    put_on_path(world)
    cache.parent.write_text("a file where the folder should be")
    pi = world.start()
    assert f"Make {cache.parent} a writable folder" in eventually(pi.complaints)[0]
    pi.prompt("Pi works without Pith.")
    assert (len(pi.complaints()), pi.failed_turns()) == (1, [])

    cache.parent.unlink()
    assert "the PATH has neither uv nor Python 3.11 or later. Install" in complaint()
    put_on_path(world, python3=script(world.root / "old", "echo Python 3.10.13"))
    assert "python3 is Python 3.10.13" in complaint()
    put_on_path(world, python3=python_without_pip(world.root / "debian"))
    assert f"apt install python3.{sys.version_info.minor}-venv" in complaint()
    put_on_path(world, uv=UV)
    assert "uv cannot reach the package index" in complaint()
    assert "cannot reach the package index" in world.pith("doctor").stdout
    assert "The last attempt failed: uv cannot reach" in world.run("-p", "hello").stderr
    eventually(lambda: not setup_processes(cache))
    index.open()
    [wheel] = index.folder.glob("rich-*")
    hidden = wheel.rename(world.root / wheel.name)
    assert "uv finds no wheel of a version that Pith was tested with" in complaint()
    hidden.rename(wheel)
    world.configure(style="extractive")
    assert "extractive style" in pi.command("/pith")

    # After an upgrade to its next release, Python no longer finds the environment's libraries.
    complaints = pi.complaints()
    [libraries] = cache.glob("environments/*/lib/python3*")
    libraries.rename(libraries.with_name("python3.0"))
    os.kill(world.engines()[0], signal.SIGKILL)
    pi.prompt("This restarts the engine.")
    assert "extractive style" in pi.command("/pith")
    assert (pi.complaints(), len(environments(cache))) == (complaints, 1)


@pytest.fixture
def pi_with_uv(world, installed, index):
    """A Pi whose Pith has set itself up with uv."""
    put_on_path(world, python3=python_without_pip(world.root / "debian"), uv=UV)
    index.open()
    world.configure(style="extractive")
    pi = world.start()
    assert "extractive style" in pi.command("/pith")
    return pi


def clean(cache, pattern):
    files = [path for path in cache.parent.glob(pattern) if not path.is_dir()]
    assert files
    for path in files:
        path.unlink()


@pytest.mark.release
def test_set_up_replaces_what_a_cleaner_deletes(world, pi_with_uv, cache):
    pi = pi_with_uv
    clean(cache, "**/*")
    os.kill(world.engines()[0], signal.SIGKILL)
    pi.prompt("This restarts the engine.")
    assert "extractive style" in pi.command("/pith")
    assert pi.complaints() == []


@pytest.mark.release
def test_set_up_replaces_even_files_that_the_engine_starts_without(world, pi_with_uv, cache):
    pi_with_uv.close()
    # A copy of the last may be in uv's cache too.
    for pattern in ("pith/bin/pith", "pith/versions/*/src/pith/cli/*", "**/rich/table.py"):
        clean(cache, pattern)
    assert "extractive style" in world.start().command("/pith")
    assert "Usage" in succeed(world, cache / "bin/pith", "--help")
    [environment] = environments(cache)
    assert list(environment.glob("lib/*/site-packages/rich/table.py"))


@pytest.mark.release
def test_a_socks_proxy_takes_uv_and_pip_says_so(world, installed, index):
    put_on_path(world, python3=PYTHON)
    world.configure(style="extractive")
    with socks_proxy(index.open()) as (url, clients):
        world.env["ALL_PROXY"] = url
        pi = world.start()
        assert "pip cannot use a SOCKS proxy. That takes uv" in greeting(pi)["message"]
        assert index.requests == []
        put_on_path(world, uv=UV)
        assert "extractive style" in pi.command("/pith")
        assert len(clients) == len(index.requests) > 0


def npm_pack(world, *options):
    world.env |= NPM_OFFLINE
    pack = ["npm", "pack", ROOT, "--json", "--pack-destination", world.root, *options]
    return json.loads(succeed(world, *pack))[0]


def test_the_npm_tarball_holds_only_pith(world):
    packed = npm_pack(world, "--dry-run")
    sources = [path for path in (ROOT / "src/pith").rglob("*") if "__pycache__" not in path.parts]
    expected = {str(path.relative_to(ROOT)) for path in sources if path.is_file()}
    expected |= {"package.json", "pith.ts", "pyproject.toml"}
    expected |= {"README.md", "LICENSE", "CHANGELOG.md"}
    assert {file["path"] for file in packed["files"]} == expected
    assert "private" not in json.loads((ROOT / "package.json").read_text())


@pytest.mark.release
@pytest.mark.parametrize("way", ["unpacked", "npm"])
def test_the_npm_tarball_works(world, index, cache, way):
    tarball = world.root / npm_pack(world)["filename"]
    if way == "npm":
        source, folder = f"npm:pi-pith@file:{tarball}", world.agent_dir / "npm/node_modules/pi-pith"
    else:
        succeed(world, "tar", "-xf", tarball, "-C", world.root)
        source = folder = world.root / "package"
    succeed(world, PI, "install", source)
    put_on_path(world, python3=PYTHON, uv=UV, pi=PI)
    index.open()
    assert_compacts_in_the_background(world, world.start())
    assert [path.read_text() for path in cache.glob("versions/*/copied-from")] == [str(folder)]
    assert f"ok   package: the Pi package {source}," in succeed(world, cache / "bin/pith", "doctor")


@pytest.mark.release
def test_pip_says_when_it_is_offline(world, installed):
    put_on_path(world, python3=PYTHON)
    assert "pip cannot reach the package index" in greeting(world.start())["message"]
