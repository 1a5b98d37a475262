"""The commands. Only `start` imports Pith and the rig, so that a turn is quick."""

import argparse
import sys
import time
from pathlib import Path

from relay.mailbox import Mailbox, write_parts
from relay.text import FORMAT, ReplyError, parse_reply

SHELL_CHARS = 28_000  # A player's shell shows 30,000.
STOP = "STOP. The conversation is being compacted, and another model takes over. Run nothing more."


def turn(mailbox, reply):
    state = mailbox.state()
    if not reply.strip():
        state = next_state(mailbox, None)
        if state["awaits"] == "player":
            mailbox.seen(state).touch()
            return fit(mailbox, f"{state['turn']}-whole", f"{state['whole']}\n\n{FORMAT}")
    elif state["awaits"] != "player" or mailbox.reply(state).exists():
        raise ReplyError(f"No reply is awaited. {state['line']}")
    elif not mailbox.seen(state).exists():
        raise ReplyError("A new player must first read the request, by a turn with no reply.")
    else:
        mailbox.write(mailbox.reply(state), parse_reply(reply, state["tools"]))
        state = next_state(mailbox, state["turn"])
    if state["awaits"] == "nothing":
        return f"STOP. {state['line']}"
    if state["awaits"] == "summary" or not mailbox.seen(state).exists():
        return STOP
    return fit(mailbox, state["turn"], state["new"])


def next_state(mailbox, answered):
    while (state := mailbox.state())["awaits"] == "pi" or state.get("turn", 0) == answered:
        time.sleep(0.05)
    return state


def fit(mailbox, name, text):
    if len(text) <= SHELL_CHARS:
        return text
    paths = write_parts(mailbox.folder / "player", f"turn-{name}", text)
    return "\n".join(["The output is long. Read all of these files, in order:", *paths])


def main():
    parser = argparse.ArgumentParser(prog="scripts/relay")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, purpose in {
        "start": "run the task in a new folder until it is over",
        "turn": "hand over the reply on stdin, or with none print the whole request",
        "status": "say what is awaited",
    }.items():
        commands.add_parser(name, help=purpose).add_argument("folder", type=Path)
    commands.choices["start"].add_argument("system", choices=["none", "stock", "pith"])
    arguments = parser.parse_args()
    mailbox = Mailbox(arguments.folder.resolve())
    if arguments.command == "start":
        from relay.running import run

        if mailbox.folder.exists() and any(mailbox.folder.iterdir()):
            sys.exit(f"{mailbox.folder} is not empty.")
        print(run(mailbox, arguments.system))
    elif not mailbox.state_path.exists():
        sys.exit(f"No run has been started in {mailbox.folder}.")
    elif arguments.command == "status":
        print(mailbox.state()["line"])
    else:
        try:
            print(turn(mailbox, "" if sys.stdin.isatty() else sys.stdin.read()))
        except ReplyError as error:
            sys.exit(f"Nothing was sent. {error}")


main()
