import json
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from pith.cli.app import run

EXAMPLES = Path(__file__).parents[2] / "examples"


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        assert self.out.isascii()
        return json.loads(self.out)

    @property
    def complaint(self):
        """The one line of a command that failed."""
        assert self.code != 0
        assert (self.out, self.err.count("\n")) == ("", 1)
        return self.err


@pytest.fixture
def example(tmp_path):
    return Path(shutil.copytree(EXAMPLES, tmp_path / "examples"), "session.jsonl")


@pytest.fixture
def agent_dir(tmp_path):
    (tmp_path / "agent").mkdir()
    return tmp_path / "agent"


@pytest.fixture
def pith(tmp_path, agent_dir, monkeypatch, capsys):
    """The command, in this process, in a scratch folder, with no Pi on the PATH."""
    monkeypatch.chdir(tmp_path)
    for name in ("PI_CODING_AGENT_SESSION_DIR", "FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PI_CODING_AGENT_DIR", str(agent_dir))
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("COLUMNS", "100")
    return lambda *arguments: Done(run(list(map(str, arguments))), *capsys.readouterr())
