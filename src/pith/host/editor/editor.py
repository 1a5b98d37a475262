"""An open editor: its draft, and the Save, Discard, Ctrl+S and Ctrl+C that all screens share."""

from collections.abc import Callable

from msgspec.structs import replace

from pith.errors import ConfigError
from pith.host.editor.catalogue import PricedCatalogue
from pith.host.editor.draft import Draft
from pith.host.protocol.screens import CANCEL, CONFIRM, UI, Answer, Entry, Menu, Row

SAVE_KEY, QUIT_KEY = "ctrl+s", "ctrl+c"
CLOSING_KEYS = {SAVE_KEY: "save", QUIT_KEY: "quit"}
# These ids start with a slash so that they cannot be the id of a model, provider or prompt.
SAVE = Row("/save", "Save changes", detail="Write everything that is pending, and close.")
DISCARD = Row("/discard", "Discard changes", detail="Close, and write nothing.")
BACK = Row("/back", "Back", detail="Your changes stay pending.")


class EditorClosed(Exception):
    """Raised to close the editor, however deep in its menus the user is."""


class Editor:
    def __init__(self, ui: UI, draft: Draft, catalogue: PricedCatalogue) -> None:
        self.draft, self.catalogue = draft, catalogue
        self.problem = ""  # It is shown on the next screen.
        self._ui = ui
        self._must_save = False

    async def ask(self, screen: Menu | Entry) -> Answer:
        """Show a screen and wait for the answer.

        Ctrl+S does not save at once, because the caller must first put that screen's answer into
        the draft. The save happens when the next screen is asked for. If it fails, that screen
        is shown with the error.
        """
        if self._must_save:
            self._save()
        problem, self.problem = "\n".join(filter(None, [self.problem, screen.problem])), ""
        keys = screen.keys | CLOSING_KEYS
        answer = await self._ui.show(replace(screen, problem=problem, keys=keys))
        if answer.key == QUIT_KEY:
            raise EditorClosed
        self._must_save = answer.key == SAVE_KEY
        return answer

    async def choose(self, menu: Menu) -> str | None:
        """The chosen row's id, or one of the menu's own keys. None if the user goes back."""
        while True:
            answer = await self.ask(menu)
            chosen = answer.value if answer.key == CONFIRM else answer.key
            if chosen == DISCARD.id:
                raise EditorClosed
            if chosen not in (SAVE.id, SAVE_KEY):
                return None if chosen in (CANCEL, BACK.id) else chosen
            self._must_save, menu = True, replace(menu, at=answer.value)

    async def enter(self, entry: Entry, accept: Callable[[str], object]) -> None:
        """Ask until `accept` raises no `ConfigError`, or the user cancels."""
        while (answer := await self.ask(replace(entry, cancel="cancel"))).key != CANCEL:
            try:
                accept(answer.value)
            except ConfigError as error:
                self._must_save = False
                entry = replace(entry, value=answer.value, problem=str(error))
            else:
                return

    def _save(self) -> None:
        self._must_save = False
        try:
            self.draft.save()
        except ConfigError as error:
            self.problem = f"{str(error).rstrip('.')}. Your changes are still pending."
        else:
            raise EditorClosed
