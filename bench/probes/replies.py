"""Reading the replies of examiners, readers and graders.

Each is asked for one JSON object a line. Prose, code fences and an array around the objects do no
harm. Errors name the file and an item's number, and never quote the reply.
"""

import json
import re
from typing import NamedTuple

from probes.parts import Part, ProbeError

_DECODER = json.JSONDecoder(strict=False)
_VERDICTS = {"right": True, "correct": True, "true": True, "yes": True}
_VERDICTS |= {"wrong": False, "incorrect": False, "false": False, "no": False, "unknown": False}


class Question(NamedTuple):
    category: str
    text: str
    gold: str


def read_questions(part: Part, categories: dict[str, int]) -> list[Question]:
    """A thin history may yield fewer questions than were asked for, but half are needed."""
    items = _items(part)
    questions = []
    for number in range(1, max([*items, sum(categories.values()) // 2]) + 1):
        category, text, gold = _fields(part, items, number, "category", "question", "gold")
        known = [name for name in categories if name.rstrip("s") == category.lower().rstrip("s")]
        if not known:
            raise _error(part, f"the category of item {number} is not in {', '.join(categories)}")
        questions.append(Question(known[0], text, gold))
    return questions


def read_answers(part: Part, count: int) -> list[str]:
    items = _items(part)
    for item in items.values():
        if item.get("answer", "absent") in (None, ""):
            item["answer"] = "unknown"
    return [_fields(part, items, number, "answer")[0] for number in range(1, count + 1)]


def read_grades(part: Part, count: int, letters: str) -> list[list[bool]]:
    """For each question, whether the answer under each letter is right."""
    items = _items(part)
    grades = []
    for number in range(1, count + 1):
        verdicts = [verdict.lower() for verdict in _fields(part, items, number, *letters)]
        if not all(verdict in _VERDICTS for verdict in verdicts):
            raise _error(part, f'a grade of item {number} is neither "right" nor "wrong"')
        grades.append([_VERDICTS[verdict] for verdict in verdicts])
    return grades


def _items(part):
    """The JSON objects that have an id, by that id. Of two with the same id, the later counts."""
    text, items, position = part.reply, {}, 0
    while (position := text.find("{", position)) >= 0:
        try:
            value, end = _DECODER.raw_decode(text, position)
        except ValueError:
            value = {}
        item = {key.lower(): field for key, field in value.items()}
        if number := re.search(r"\d+", str(item.get("id", ""))):
            items[int(number[0])], position = item, end
        else:
            position += 1
    return items


def _fields(part, items, number, *names):
    if number not in items:
        raise _error(part, f'no valid JSON object has the "id" {number}')
    values = [items[number].get(name.lower()) for name in names]
    for name, value in zip(names, values, strict=True):
        if value is None or not str(value).strip():
            raise _error(part, f'item {number} has no "{name}"')
    return [str(value).strip() for value in values]


def _error(part, problem):
    return ProbeError(f"{part.reply_path}: {problem}; correct the file or delete it")
