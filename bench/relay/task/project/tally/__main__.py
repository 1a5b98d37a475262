"""The command line."""

import argparse
import sys
from pathlib import Path

from . import TallyError, format_amount, read_alder

READERS = {".csv": read_alder}


def _read(path):
    if path.suffix not in READERS:
        raise TallyError("E200", f"no reader for: {path.name!r}")
    return READERS[path.suffix](path.read_text("utf-8"))


def _list(arguments):
    for path in arguments.files:
        for item in _read(path):
            amount = f"{format_amount(item.cents):>10} {item.currency}"
            print(f"{item.day}  {item.ref}  {amount}  {item.payee:<26}  {item.memo}".rstrip())


def _main():
    parser = argparse.ArgumentParser(prog="tally")
    commands = parser.add_subparsers(required=True)
    listing = commands.add_parser("list", help="print the transactions of statements")
    listing.add_argument("files", nargs="+", type=Path)
    listing.set_defaults(run=_list)
    arguments = parser.parse_args()
    try:
        arguments.run(arguments)
    except TallyError as error:
        sys.exit(f"tally: {error}")


if __name__ == "__main__":
    _main()
