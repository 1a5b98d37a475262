"""The requests to the examiner, the reader and the grader, and what their replies amount to."""

import random
from string import ascii_uppercase

from probes.cases import Case
from probes.parts import MAX_REQUEST_CHARS, Folder, digest, prompt
from probes.rendering import render_abridged, render_messages, shorten
from probes.replies import Question, read_answers, read_grades, read_questions

CATEGORIES = {
    "instructions": 3,
    "decisions": 4,
    "progress": 4,
    "failures": 3,
    "facts": 4,
    "names": 2,
}
CHAIN_CATEGORIES = {"old": 15, "changed": 6, "new": 15}
NEXT_CHARS = 30_000
NEXT_MESSAGE_CHARS = 3_000


def examine(folder: Folder, case: Case, earlier: list[list[Question] | None]):
    """The case's questions, or None while a reply is missing. No system's output is used.

    `earlier` has the questions of each step before this one, which the chain's last step needs.
    """
    fields = {
        "dropped": render_messages(case.messages(case.start, case.first_kept)),
        "tail": render_messages(case.messages(case.first_kept, case.end)) or "(It is empty.)",
        "next": _what_came_next(case),
        "rules": prompt("question-rules").strip(),
    }
    if not (case.previous and case.is_scored):
        categories, request = CATEGORIES, prompt("examiner", **fields, **CATEGORIES)
    elif all(earlier):
        categories, request = CHAIN_CATEGORIES, _chain_request(case, earlier, fields)
    else:
        return None
    part = folder.part(case, "examiner")
    return read_questions(part, categories) if folder.ask(part, request) else None


def answer(folder: Folder, case: Case, system: str, checkpoint: str, questions: list[Question]):
    """What a reader of this checkpoint answers, or None while the reply is missing."""
    listed = "\n".join(f"{n}. {question.text}" for n, question in enumerate(questions, 1))
    request = prompt("reader", checkpoint=checkpoint, questions=listed, count=len(questions))
    part = folder.part(case, f"{system}-reader")
    return read_answers(part, len(questions)) if folder.ask(part, request) else None


def grade(folder: Folder, case: Case, questions: list[Question], answers: dict[str, list[str]]):
    """Which answers of each system are right, or None while the reply is missing."""
    letters = ascii_uppercase[: len(answers)]
    orders, blocks = [], []
    for index, question in enumerate(questions):
        order = random.Random(f"{case.name} {index}").sample(sorted(answers), len(answers))
        orders.append(order)
        lines = [f"Question {index + 1}: {question.text}", f"Gold answer: {question.gold}"]
        lines += [f"Answer {letters[n]}: {answers[name][index]}" for n, name in enumerate(order)]
        blocks.append("\n".join(lines))
    example = ", ".join(f'"{letter}": "right or wrong"' for letter in letters)
    request = prompt("grader", items="\n\n".join(blocks), example=example, count=len(questions))
    # Other answers get another folder, so even a reply that arrives late cannot be misapplied.
    part = folder.part(case, f"grader-{digest(request)}")
    if not folder.ask(part, request):
        return None
    rows = list(zip(orders, read_grades(part, len(questions), letters), strict=True))
    return {system: [row[order.index(system)] for order, row in rows] for system in answers}


def _what_came_next(case):
    """The next messages, with long ones shortened so that more of the work shows."""
    text = ""
    for message in case.messages(case.end):
        if len(text) >= NEXT_CHARS:
            break
        text += shorten(render_messages([message]), NEXT_MESSAGE_CHARS) + "\n\n"
    return text.strip()


def _chain_request(case, earlier, fields):
    listed = "\n\n".join(
        f"Stretch {number}, {question.category}: {question.text}\nGold answer: {question.gold}"
        for number, questions in enumerate(earlier, 1)
        for question in questions
    )
    fields = fields | CHAIN_CATEGORIES | {"earlier": listed}
    between = case.steps[1:-1]
    room = MAX_REQUEST_CHARS - len(prompt("chain-examiner", **fields, between=""))
    share = room // len(between) - 100  # Each stretch also needs a heading.
    abridged = "\n\n".join(
        f"######## Stretch {number}, abridged\n\n"
        + render_abridged(case.messages(step.start, step.first_kept), share)
        for number, step in enumerate(between, 2)
    )
    return prompt("chain-examiner", **fields, between=abridged)
