"""How long a search of all of a project's sessions takes, through the CLI and through real Pi.

    scripts/bench SESSION... --only project

Each session repeats the recordings' messages up to 2 MB. Its copies of them end with a word of
their own, so that a search cannot pass them over as repeats. Every tenth session is a fork in which
the user has forgotten a message. The files are in the system's cache. A figure is the median of
several runs, and the CLI's are of the whole process.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from in_pi import world_with
from large import STAMP, write_large

from pith.recall.sessions import default_folder
from pith.session.entries import FORGET_ENTRY

MEGABYTES = 2
RUNS = {200: 5, 2000: 1}  # The key is the number of sessions.
QUERIES = {
    "rare word": "zebrafish",
    "common word": "the",
    "a phrase": "theme colors",
    "three words": "compaction error session",
    "words that every line has": "message type text",
    "six common words": "the file and test for this",
}


def measure(recordings):
    figures = {}
    for count, runs in RUNS.items():
        with world_with("recommended") as world:
            folder = default_folder(world.agent_dir / "sessions", str(world.project))
            write_project(folder, recordings, count, world.project)
            pi = world.start()
            for name, query in QUERIES.items():
                for way, run in (("CLI", through_cli), ("Pi", through_pi)):
                    taken = zip(*(run(world, pi, query) for _ in range(runs)), strict=True)
                    for unit, values in zip(("wall, s", "CPU, s", "peak, MB"), taken, strict=True):
                        figures[f"{count} sessions, {name}, {way}: {unit}"] = median(values)
    return figures


def write_project(folder, recordings, count, cwd):
    folder.mkdir(parents=True)
    model = write_large(folder / "model", recordings, megabytes=2 * MEGABYTES, cwd=cwd)
    header, *entries = map(json.loads, model.read_text().splitlines())
    model.unlink()
    for entry in entries:
        content = entry.get("message", {}).get("content")
        for block in content if isinstance(content, list) else ():
            if block["type"] == "text":
                block["text"] += " SESSION-WORD"
    lines, size = [], 0
    for entry in entries:
        if size < MEGABYTES * 1e6:
            lines.append(compact_json(entry))
            size += len(lines[-1].encode())
    body, last = "".join(lines), entries[len(lines) - 1]["id"]
    forget = {"type": "custom", "id": "ffffffff", "parentId": last, "timestamp": STAMP}
    forget |= {"customType": FORGET_ENTRY, "data": {"id": entries[0]["id"]}}
    for number in range(count):
        is_fork = number % 10 == 9
        links = {"parentSession": str(folder / f"{number - 1}.jsonl")} if is_fork else {}
        own = body.replace("SESSION-WORD", f"session{number - is_fork:05}")
        parts = [compact_json(header | {"id": f"s{number}"} | links), own]
        parts += [compact_json(forget)] if is_fork else []
        (folder / f"{number}.jsonl").write_text("".join(parts))


def compact_json(record):
    return json.dumps(record, separators=(",", ":"), ensure_ascii=False) + "\n"


def through_cli(world, _, query):
    command = [sys.executable, "-m", "pith", "recall", world.project, query]
    started = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    _, status, usage = os.wait4(subprocess.Popen(command, env=world.env, **quiet).pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def through_pi(world, pi, query):
    """The CPU time and the memory are the engine's."""
    pi.command("/pith")
    process = Path(f"/proc/{world.engines()[0]}")
    started, used = time.perf_counter(), cpu_seconds(process)
    answer = pi.command(f"/pith recall --all {query}")
    assert "best first" in answer or "Nothing in this project" in answer, answer
    peak = int((process / "status").read_text().partition("VmHWM:")[2].split()[0]) / 1000
    return time.perf_counter() - started, cpu_seconds(process) - used, peak


def cpu_seconds(process):
    fields = (process / "stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
