"""What Pi puts in front of the text that the user typed: a skill, and the files of `pi @file`."""

import re
from typing import NamedTuple

_SKILL = re.compile(r'(?s)<skill name="([^"]+)" location="([^"]+)">\n(.*?)\n</skill>(?:\n\n|\Z)')
_FILE = re.compile(r'(?s)<file name="([^"\n]+)">(?:\n(.*?)\n|[^\n]*?)</file>\n')


class Expansion(NamedTuple):
    path: str
    text: str | None  # An image has none.
    skill: str = ""


class Expanded(NamedTuple):
    texts: list[Expansion]
    typed: str


def expansions_of(message: str) -> Expanded:
    found = []
    if skill := _SKILL.match(message):
        message = message[skill.end() :]
        found.append(Expansion(skill[2], skill[3], skill[1]))
    while file := _FILE.match(message):
        message = message[file.end() :]
        found.append(Expansion(file[1], file[2]))
    return Expanded(found, message)
