"""What an installation needs around it: a repository, a package index, and tools on the PATH."""

import hashlib
import os
import select
import shutil
import socket
import socketserver
import subprocess
import sys
import sysconfig
import threading
import tomllib
from contextlib import contextmanager, suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from zipfile import ZipFile

from filelock import FileLock

from pith.install.__main__ import requirements
from pith.policy.files import RECOMMENDED
from rig.scripts import steps
from rig.world import NODE, eventually

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).parent / "uv"
PYTHON = Path(sys.executable).resolve()


def wheels():
    """A folder with the wheels that building and running Pith need. It is downloaded once."""
    config = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted = requirements() + config["build-system"]["requires"]
    folder = Path(sys.prefix, f"wheels-{hashlib.sha256(str(wanted).encode()).hexdigest()[:8]}")
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            partial_folder = folder.with_suffix(".partial")
            download = [sys.executable, "-m", "pip", "wheel", "-q", "-w", partial_folder, *wanted]
            subprocess.run(download, check=True)
            partial_folder.rename(folder)
    return folder


class Index:
    """The only source of wheels for the world's pip and uv. It refuses connections until opened."""

    def __init__(self, world):
        self.answers = threading.Event()  # Requests wait while this is clear.
        self.answers.set()
        self.requests = []
        index = self

        class Handler(SimpleHTTPRequestHandler):
            def do_GET(self):
                index.requests.append(self.path)
                index.answers.wait()
                with suppress(ConnectionError):
                    super().do_GET()

            def log_message(self, *_):
                pass

        self.folder = shutil.copytree(wheels(), world.root / "index", copy_function=os.symlink)
        handler = partial(Handler, directory=self.folder)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler, bind_and_activate=False)
        self._server.server_bind()
        self._is_open = False
        self.address = self._server.server_address
        url = f"http://127.0.0.1:{self._server.server_port}/"
        configs = {
            "pip/pip.conf": f"[global]\nno-index = true\nfind-links = {url}\n",
            "uv/uv.toml": f'no-index = true\nfind-links = ["{url}"]\npython-downloads = "never"\n',
        }
        for name, text in configs.items():
            path = world.home / ".config" / name
            path.parent.mkdir(parents=True)
            path.write_text(text)
        world.env["UV_HTTP_RETRIES"] = "0"
        world.adopt(self)

    def open(self):
        self._server.server_activate()
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        self._is_open = True
        return self

    def publish_broken_releases(self):
        """One is of a dependency, and one of a dependency's dependency."""
        for name in ("msgspec", "annotated_doc"):
            with ZipFile(self.folder / f"{name}-99-py3-none-any.whl", "w") as wheel:
                info = f"{name}-99.dist-info"
                wheel.writestr(f"{name}.py", "raise ImportError('Everything has changed.')")
                metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 99\n"
                wheel.writestr(f"{info}/METADATA", metadata)
                wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
                wheel.writestr(f"{info}/RECORD", "")

    def close(self):
        self.answers.set()
        if self._is_open:
            self._server.shutdown()
        self._server.server_close()


@contextmanager
def socks_proxy(index):
    """A SOCKS 5 proxy that leads only to the index. Yields its URL and its list of clients."""
    clients = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            client = self.request
            clients.append(self.client_address)
            for answer in (b"\5\0", b"\5\0\0\1" + bytes(6)):
                client.recv(512)
                client.sendall(answer)
            with socket.create_connection(index.address) as server, suppress(ConnectionError):
                other = {client: server, server: client}
                while data := (sender := select.select(other, [], [])[0][0]).recv(65536):
                    other[sender].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"socks5://127.0.0.1:{proxy.server_address[1]}", clients
        finally:
            proxy.shutdown()


def assert_compacts_in_the_background(world, pi):
    """The test that an installation works. It ends the Pi."""
    world.configure(**RECOMMENDED, model="side/sum")
    assert "Background: on" in pi.command("/pith")
    pi.prompt("go", *steps(30, 3000, hold=world.between_jobs))
    [compaction] = pi.compactions()
    assert compaction["details"]["pith"]["style"] == "pith"
    assert "Summary number" in compaction["summary"]
    assert [c["name"] for c in pi.request("get_commands")["commands"]].count("pith") == 1
    assert (len(pi.entries("custom")), pi.complaints()) == (1, [])
    pi.close()
    eventually(lambda: not world.engines())


def succeed(world, *command):
    done = world.execute(command)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_checkout(folder):
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "package.json", "pith.ts", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


def commit(world, repository):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*author, "commit", "-m", "Pith"]):
        succeed(world, "git", "-C", repository, *step)


@contextmanager
def git_daemon(world, folder):
    """Serve the repositories under a folder. Yields the start of their sources for `pi install`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    daemon = Path(succeed(world, "git", "--exec-path").strip(), "git-daemon")
    serve = [daemon, "--listen=127.0.0.1", f"--port={port}", "--export-all", "--verbose"]
    with subprocess.Popen([*serve, f"--base-path={folder}"], stderr=subprocess.PIPE) as git:
        try:
            git.stderr.readline()
            yield f"git:git://127.0.0.1:{port}"
        finally:
            git.kill()


def put_on_path(world, **programs):
    """Leave only Node and these programs on the PATH. A running Pi sees later additions."""
    folder = world.root / "bin"
    folder.mkdir(exist_ok=True)
    for name, target in {"node": NODE, **programs}.items():
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(target)
    world.env["PATH"] = str(folder)


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def python_without_pip(prefix):
    """A real Python that, like Debian's, has neither ensurepip nor pip."""
    library = Path(sysconfig.get_path("stdlib"))
    copy = prefix / library.parent.name / library.name
    copy.mkdir(parents=True)
    for entry in library.iterdir():
        if entry.name not in ("ensurepip", "site-packages"):
            (copy / entry.name).symlink_to(entry)
    for shared in library.parent.glob("libpython*"):
        (copy.parent / shared.name).symlink_to(shared)
    (prefix / "bin").mkdir()
    return Path(shutil.copy(PYTHON, prefix / "bin/python3"))
