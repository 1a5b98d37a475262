"""A built session that is compacted again and again through the Python API, with scripted notes."""

import asyncio
from itertools import count

from pith import Session
from pith.budgets import Limits
from pith.checkpoint.notebook import previous_notes
from pith.loop.assembly import revision
from pith.loop.situation import Situation
from pith.loop.snapshot import Setup
from pith.policy.policy import Policy
from rig.builder import SessionBuilder
from rig.scripts import filler

_numbers = count(1)


def notes(lines=40, label="Fact", sections=("Learned", "Done")):
    """A reply with this many notes of the usual length, shared among the sections."""
    return "\n".join(
        f"## {section}\n"
        + "\n".join(
            f"- {label} {next(_numbers)} ".ljust(150, ".") for _ in range(lines // len(sections))
        )
        for section in sections
    )


class _IntoSession(SessionBuilder):
    """It adds its entries to a `Session`, which also adds some of its own."""

    def __init__(self, api):
        super().__init__()
        self.api, self.entries, self.tree = api, api._records, api._tree

    def entry(self, kind, /, **fields):
        self.api._append(kind, fields)
        return self.tree.leaf_id


class Chain:
    def __init__(self, style="pith", cwd="/project"):
        self.style, self.api = style, Session({"type": "session", "cwd": cwd})
        self.session = _IntoSession(self.api)
        self.prompts = []

    @property
    def summary(self):
        return self.api.branch.compaction.summary

    def revision(self, window):
        setup = Setup(Policy(style=self.style), Limits(window))
        return revision(self.api.branch, Situation(self.api.branch, setup).sizes)

    def compact(self, reply=None, *, tokens=6000, **options):
        """Work for this many tokens, and compact all but the last step. Returns the summary."""

        async def summarize(_, prompt):
            self.prompts.append(prompt)
            return reply or notes()

        for _ in range(tokens // 2000):
            self.session.bash(f"make {(number := next(_numbers))}", filler(f"log{number}", 2000))
        self.session.bash("true", filler("tail", 200))
        self.session.assistant("So far, so good.")
        options = {"style": self.style, "keep_tokens": 100} | options
        self.result = asyncio.run(self.api.compact(summarize, **options))
        return self.summary

    def id_of(self, text):
        notebook = previous_notes(self.api.branch).notebook
        return next(note.id for note in notebook.notes if note.text == text)
