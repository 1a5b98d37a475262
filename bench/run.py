"""Time every feature through the interface that users call. See docs/benchmarks.md."""

import argparse
from pathlib import Path

import bill
import cli
import editor
import in_pi
import one_slot
import project
import python_api
import views
import waits

PARTS = {
    "waits": waits.measure,
    "bill": bill.by_window,
    "conditions": bill.by_conditions,
    "cold": bill.cold_return,
    "local": one_slot.measure,
    "turns": in_pi.ordinary_turns,
    "start": in_pi.start_up,
    "commands": in_pi.commands_and_memory,
    "views": views.measure,
    "soak": in_pi.soak,
    "cli": cli.measure,
    "project": project.measure,
    "api": python_api.measure,
    "editor": lambda _: editor.measure(),
}


def main():
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("sessions", nargs="+", type=Path, help="recordings; the first is replayed")
    parser.add_argument("--only", action="append", choices=PARTS, help="one part; may be repeated")
    arguments = parser.parse_args()
    for part in arguments.only or PARTS:
        print(f"## {part}", flush=True)
        figures = PARTS[part]([path.resolve() for path in arguments.sessions])
        for name, figure in figures.items() if isinstance(figures, dict) else figures:
            print(f"{name:<64}{figure:>12,.{0 if isinstance(figure, int) else 3}f}", flush=True)


if __name__ == "__main__":
    main()
