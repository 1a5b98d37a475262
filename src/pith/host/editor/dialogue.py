"""What every screen of the editor shares: the draft, Save, Discard, Ctrl+S and Ctrl+C."""

from collections.abc import Callable

from msgspec.structs import replace

from pith.errors import ConfigError
from pith.host.editor.draft import Draft
from pith.host.editor.result import SaveResult
from pith.host.editor.saving import save
from pith.host.ui.models import Shelf
from pith.host.ui.screens import CANCEL, CONFIRM, UI, Answer, Entry, Menu, Row

SAVE_KEY, QUIT_KEY, DELETE_KEY = "ctrl+s", "ctrl+c", "delete"
# No model, provider or prompt has an id that starts with a slash.
SAVE = Row("/save", "Save changes", detail="Write everything that is pending, and close.")
DISCARD = Row("/discard", "Discard changes", detail="Close, and write nothing.")
BACK = Row("/back", "Back", detail="Your changes stay pending.")


class Closed(Exception):
    """Leaves the editor from any depth."""


def starred(label: str, is_changed: bool) -> str:
    return f"{label} *" if is_changed else label


class Dialogue:
    def __init__(self, ui: UI, draft: Draft, shelf: Shelf) -> None:
        self.draft, self.shelf = draft, shelf
        self.result = SaveResult()
        self.problem = ""  # For the next screen.
        self.unfinished = ""  # What a save would leave out now.
        self._ui = ui
        self._must_save = False

    async def ask(self, screen: Menu | Entry) -> Answer:
        """After Ctrl+S the caller stages what it was given, and the save comes in place of the
        next screen. If the save fails, that screen is shown with the error."""
        if self._must_save:
            self._save()
        problem, self.problem = "\n".join(filter(None, [self.problem, screen.problem])), ""
        keys = screen.keys | {SAVE_KEY: "save", QUIT_KEY: "quit"}
        answer = await self._ui.show(replace(screen, problem=problem, keys=keys))
        if answer.key == QUIT_KEY:
            raise Closed
        self._must_save = answer.key == SAVE_KEY
        return answer

    async def choose(self, menu: Menu) -> str | None:
        """A row's id, or one of the menu's own keys. None to go back."""
        while True:
            answer = await self.ask(menu)
            chosen = answer.value if answer.key == CONFIRM else answer.key
            if chosen == DISCARD.id:
                raise Closed
            if chosen not in (SAVE.id, SAVE_KEY):
                return None if chosen in (CANCEL, BACK.id) else chosen
            self._must_save, menu = True, replace(menu, at=answer.value)

    async def enter(self, entry: Entry, accept: Callable[[str], object]) -> bool:
        """Ask until `accept` raises no `ConfigError`. False if the user cancels."""
        while (answer := await self.ask(replace(entry, cancel="cancel"))).key != CANCEL:
            try:
                accept(answer.value)
            except ConfigError as error:
                self._must_save = False
                entry = replace(entry, value=answer.value, problem=str(error))
            else:
                return True
        return False

    def _save(self) -> None:
        self._must_save = False
        try:
            save(self.draft, self.result)
        except ConfigError as error:
            self.problem = f"{str(error).rstrip('.')}. Your changes are still pending."
        else:
            self.result.notes += filter(None, [self.unfinished])
            raise Closed
