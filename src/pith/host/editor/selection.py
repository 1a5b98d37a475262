"""The policies that are being edited together: what they hold, and what applies to them."""

from dataclasses import dataclass
from typing import Any

from pith.host.editor.document import Target
from pith.host.editor.draft import Draft
from pith.host.editor.editor import starred
from pith.host.editor.fields import EDITABLE, INHERIT, MIXED, STYLE, row_text, takes_prompt
from pith.host.ui.screens import Row
from pith.policy.fields import Field
from pith.policy.formats import RECOMMENDED, values_of
from pith.policy.places import COMPACTION, Scope
from pith.policy.policy import Policy, Source, Values
from pith.policy.resolve import merge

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
