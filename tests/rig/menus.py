"""The settings editor without a terminal: its flow runs a screen at a time, as a test answers."""

import types

from pith.host.editor import run_editor
from pith.host.editor.catalogue import PricedCatalogue
from pith.host.protocol import Model
from pith.host.protocol.screens import CANCEL, CONFIRM, Answer
from pith.host.protocol.services import Catalogue
from pith.session.messages import Cost

MODELS = [
    Model("main", "chat", context_window=100_000, cost=Cost(3, 15)),
    Model("side", "sum", "Summit", context_window=1_048_576, cost=Cost(0.1, 0.4)),
    Model("side", "tiny", context_window=8192),
    Model("locked", "away", authenticated=False),
]


def catalogue_of(scoped=(), models=MODELS):
    return PricedCatalogue(Catalogue(models, list(scoped)), models[0])


class Editor:
    """`screen` is what is shown, until the editor has closed. Then there is its `draft`."""

    def __init__(self, places, catalogue=None):
        self._flow = run_editor(self, places, catalogue or catalogue_of())
        self._answer(None)

    @types.coroutine
    def show(self, screen):
        return (yield screen)

    @property
    def rows(self):
        """Each row's value and note, by its label."""
        return {row.label: f"{row.value} {row.note}".strip() for row in self.screen.rows}

    @property
    def said(self):
        return " ".join(self.draft.notes)

    def loses_changes_on_quitting(self):
        return self.press("ctrl+c").draft.is_changed

    def choose(self, *labels):
        for label in labels:
            ids = {row.label.removesuffix(" *"): row.id for row in self.screen.rows}
            self.press(CONFIRM, ids[label])
        return self

    def type(self, *texts):
        for text in texts:
            self.press(CONFIRM, text)
        return self

    def check(self, *keys, then=CONFIRM):
        return self.press(then, checked=list(keys))

    def back(self, times=1):
        for _ in range(times):
            self.press(CANCEL)
        return self

    def save(self):
        return self.press("ctrl+s")

    def press(self, key, value="", **state):
        assert key in (CONFIRM, CANCEL, *self.screen.keys)
        self._answer(Answer(key, value, **state))
        return self

    def _answer(self, answer):
        try:
            self.screen = self._flow.send(answer)
        except StopIteration as end:
            self.screen, self.draft = None, end.value
