"""An open editor: its draft, and the Save, Discard, Ctrl+S and Ctrl+C that all screens share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from pith.errors import ConfigError
from pith.host.editor.catalogue import PricedCatalogue
from pith.host.editor.draft import Draft, SaveResult, Target, save
from pith.host.protocol.screens import CANCEL, CONFIRM, UI, Answer, Entry, Menu, Row
from pith.policy.fields import Field
from pith.policy.files import RECOMMENDED, merge, values_of
from pith.policy.places import COMPACTION, Scope
from pith.policy.policy import FIELDS, STYLES, Policy, Source, StyleName, Threshold, Values

SAVE_KEY, QUIT_KEY, DELETE_KEY = "ctrl+s", "ctrl+c", "delete"
# These ids start with a slash so that they cannot be the id of a model, provider or prompt.
SAVE = Row("/save", "Save changes", detail="Write everything that is pending, and close.")
DISCARD = Row("/discard", "Discard changes", detail="Close, and write nothing.")
BACK = Row("/back", "Back", detail="Your changes stay pending.")


class EditorClosed(Exception):
    """Raised to close the editor, however deep in its menus the user is."""


def starred(label: str, is_changed: bool) -> str:
    return f"{label} *" if is_changed else label


class Editor:
    def __init__(self, ui: UI, draft: Draft, catalogue: PricedCatalogue) -> None:
        self.draft, self.catalogue = draft, catalogue
        self.result = SaveResult()
        self.problem = ""  # An error to show on the next screen.
        self.note_if_saved_now = ""  # Tells of unfinished input that a save would leave out.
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
        keys = screen.keys | {SAVE_KEY: "save", QUIT_KEY: "quit"}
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
            self.result.notes += filter(None, [self.note_if_saved_now])
            raise EditorClosed


# The policy fields that have a row in the editor, and their values as text.

INHERIT, MIXED = "Inherit", "Mixed"
STYLE, MODEL = FIELDS["style"], FIELDS["model"]

# The most used rows come first. Any other field follows, in the order in which it is declared.
_FIRST_ROWS = (
    "style",
    "model",
    "effort",
    "enabled",
    "threshold",
    "instructions",
    "on_error",
    "background",
    "recall",
    "summary_tokens",
    "timeout_seconds",
)
EDITABLE = [FIELDS[name] for name in dict.fromkeys([*_FIRST_ROWS, *FIELDS]) if FIELDS[name].label]


def takes_prompt(style: StyleName | None) -> bool:
    return style is not None and STYLES[style].takes_prompt


def row_text(field: Field, value: Any) -> str:
    if value is None:
        return field.unset_option.label
    if label := next((option.label for option in field.options if option.value == value), None):
        return label
    if field.typed and field.typed.unit:
        unit = field.typed.unit.removesuffix("s") if value == 1 else field.typed.unit
        return f"{value:,} {unit}"
    return " ".join(str(value).split())[:200]


def typed_text(value: Any) -> str:
    """The text that a user would type to give this value."""
    if isinstance(value, Threshold):
        return f"{value.value}%" if value.unit == "percent" else str(value.value)
    return "" if value is None else str(value)


# The policies that are being edited together: what they hold, and what applies to them.

RECOMMENDED_VALUES = values_of(RECOMMENDED)


@dataclass(frozen=True)
class Selection:
    draft: Draft
    scope: Scope
    targets: list[Target]

    @property
    def is_global_defaults(self) -> bool:
        """The global defaults are the lowest tier, so they have nothing to inherit from."""
        return self.scope == "global" and self.targets == [None]

    @property
    def title(self) -> str:
        count = len(self.targets)
        name = f"{count} models" if count > 1 else self.targets[0] or "Defaults"
        return f"{name} · {self.scope}"

    def values(self, name: str) -> list[Any]:
        """One value if the policies agree, or else the value of each. None means not set."""
        written = [values.get(name) for values in self._policies()]
        return written[:1] if all(value == written[0] for value in written) else written

    def effective_policies(self) -> list[Policy]:
        """What would apply to each target if the draft were saved."""
        files = self.draft.files()
        return [merge(files, target) for target in self.targets]

    # Changing

    def set(self, name: str, value: Any) -> None:
        for target in self.targets:
            self.draft.set(self.scope, target, name, value)

    def choose(self, field: Field, value: Any) -> None:
        """Set a value that the user chose from a list.

        Choosing the built-in value in the global defaults leaves an unset field unset, so that it
        does not count as a change. It is written out only if a file implies another value.
        """
        is_stock = self.is_global_defaults and not field.unset_label and value == field.default
        if is_stock and self.draft.original(self.scope, None, field.name) is None:
            self.set(field.name, None)
            source = merge(self.draft.files(with_project=False), None).sources.get(field.name)
            if not (source and source.implied):
                return
        self.set(field.name, value)

    def choose_style(self, style: str | None, prompt_id: str | None = None) -> None:
        """Set the style, and the saved prompt if one was chosen with it.

        Otherwise each policy gets back the prompt that it had when the editor opened. A policy
        that changes to inheriting its style loses its saved prompt, which would hide the
        inherited one.
        """
        self.choose(STYLE, style)
        for target in self.targets:
            prompt = self.draft.original(self.scope, target, "prompt")
            gives_up = style is None and self.draft.original(self.scope, target, "style")
            if prompt_id or (gives_up and isinstance(prompt, str)):
                prompt = prompt_id
            self.draft.set(self.scope, target, "prompt", prompt)

    def recommend(self) -> None:
        for name, value in RECOMMENDED_VALUES.items():
            self.set(name, value)
        self.choose_style(RECOMMENDED_VALUES["style"])

    # Showing

    def rows(self) -> list[Row]:
        effective = self.effective_policies()
        changed = {name for t in self.targets for name in self.draft.changed_names(self.scope, t)}
        if "prompt" in changed:  # The prompt is shown in the row of the style.
            changed.add("style")
        return [self._row(field, effective, field.name in changed) for field in EDITABLE]

    def _row(self, field: Field, effective: list[Policy], is_changed: bool) -> Row:
        pairs = list(zip(self._policies(), effective, strict=True))
        written = {self._written_text(field, values, policy) for values, policy in pairs}
        is_mixed = len(written) > 1 or len(self.values(field.name)) > 1
        value, note, detail = MIXED if is_mixed else written.pop(), "", field.help
        effects = {
            self._effect(field, target, policy)
            for target, policy in zip(self.targets, effective, strict=True)
        }
        if not is_mixed and effects != {""}:
            effect = effects.pop() if len(effects) == 1 else "differs by model"
            note, detail = f"→ {effect}", f"In effect: {effect}\n{detail}"
        return Row(field.name, starred(field.label, is_changed), value, note, detail)

    def _written_text(self, field: Field, values: Values, policy: Policy) -> str:
        if field.name not in values and not self.is_global_defaults:
            return INHERIT
        return self._text(field, values.get(field.name), values.get("prompt", policy.prompt))

    def _effect(self, field: Field, target: Target, policy: Policy) -> str:
        """The value that applies and where it comes from, unless the row says so already."""
        source = policy.sources.get(field.name)
        if source is None:
            return "" if self.is_global_defaults else f"{field.unset_option.label} · built in"
        if source == Source(self.draft.path(self.scope), target):
            return ""
        text = self._text(field, getattr(policy, field.name), policy.prompt)
        return f"{text if len(text) < 40 else text[:30] + '…'} · {self.source_name(source)}"

    def source_name(self, source: Source) -> str:
        is_global = source.path.parent == self.draft.places.agent_dir
        if source.path.name == COMPACTION:
            kind = "policy" if source.model_key else "defaults"
            return f"{'global' if is_global else 'project'} {kind}"
        return source.path.name if is_global else f".pi/{source.path.name}"

    def _text(self, field: Field, value: Any, prompt: Any) -> str:
        if field is not STYLE or not takes_prompt(value):
            return row_text(field, value)
        if not isinstance(prompt, str):
            return "Inline prompt" if prompt else "Saved prompt: none chosen"
        saved = self.draft.prompts.get(prompt)
        return f"Saved prompt: {saved.title if saved else f'{prompt} (missing)'}"

    def _policies(self) -> list[Values]:
        return [self.draft.policies[self.scope][target] for target in self.targets]
