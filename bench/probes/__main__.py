"""Measure what checkpoints keep. Each run writes the requests that can be answered now, lists those
that have no reply.txt beside them, and prints the scores of the cases that have been graded.
"""

import argparse
import sys
from pathlib import Path

from pith.errors import PithError
from probes.cases import plan_cases
from probes.fetching import fetch_replies
from probes.parts import ProbeError, read_text
from probes.progress import Progress
from probes.recordings import read_recording
from probes.scores import score_table
from probes.systems import SYSTEMS


def main():
    parser = argparse.ArgumentParser(prog="scripts/probes", description=__doc__)
    parser.add_argument("folder", type=Path, help="where requests, replies and checkpoints go")
    parser.add_argument("sessions", nargs="+", type=Path, help="recorded sessions")
    parser.add_argument("--model", metavar="PROVIDER/ID", help="fetch missing replies through Pi")
    parser.add_argument(
        "--system", action="extend", nargs="+", choices=SYSTEMS, help="the default is all of them"
    )
    arguments = parser.parse_args()
    systems = [system for system in SYSTEMS if system in (arguments.system or SYSTEMS)]
    try:
        cases = _plan(arguments.sessions)
        while True:
            progress = Progress(arguments.folder.absolute(), cases, systems)
            progress.advance()
            for warning in progress.folder.warnings:
                print(f"warning: {warning}", file=sys.stderr)
            if not (arguments.model and progress.folder.pending):
                break
            fetch_replies(arguments.model, progress.folder.pending)
    except (ProbeError, PithError, OSError) as error:
        sys.exit(f"error: {error}")
    _report(progress, cases, systems)
    if progress.errors:
        sys.exit("\n".join(f"error: {error}" for error in progress.errors))


def _plan(paths):
    if len({path.stem for path in paths}) < len(paths):
        raise ProbeError("cases are named after the sessions, so their file names must differ")
    cases = plan_cases(list(map(read_recording, paths)))
    for path in paths:
        if not any(case.recording.name == path.stem for case in cases):
            print(
                f"warning: {path} has no finished run at a point worth compacting", file=sys.stderr
            )
    if not cases:
        raise ProbeError("these sessions give no case")
    for case in cases:
        after = f", after {case.previous.name}" if case.previous else ""
        print(f"{case.name} drops {case.dropped_tokens:,} tokens{after}", flush=True)
    return cases


def _report(progress, cases, systems):
    if progress.folder.pending:
        print("\nThese requests need a reply.txt beside them:")
    for part in progress.folder.pending:
        text = read_text(part.request_path)
        lines = text.count("\n")
        kind = f", {part.facts['kind']}" if "kind" in part.facts else ""
        print(f"{part.request_path}  ({len(text):,} characters, {lines:,} lines{kind})")
    if progress.scores:
        print(f"\n{score_table(progress.scores, cases, systems)}")


if __name__ == "__main__":
    main()
