"""The editor's pending changes, beside what the files held when it opened, and saving them."""

from copy import deepcopy
from typing import Any, NamedTuple

import msgspec

from pith.policy import files
from pith.policy.places import COMPACTION, Places, Scope
from pith.policy.policy import FIELDS, Policy, Values
from pith.policy.prompts import list_prompts, save_prompt
from pith.policy.reading import read_bytes, validate
from pith.policy.writing import editing, settings_lock


class Draft:
    """The policies of one scope, whose compaction.json must be valid, and all saved prompts."""

    def __init__(self, places: Places, scope: Scope) -> None:
        self.places, self.scope, self.path = places, scope, places.path(COMPACTION, scope)
        if (content := read_bytes(self.path)) is not None:
            files.parse_file(self.path, content)  # An invalid file raises its error here.
        self.files = files.read_files(places)
        self.opened = self.files.compaction.get(scope, {None: {}})
        self.policies = deepcopy(self.opened)
        self.opened_prompts, self.prompt_problems = list_prompts(places)
        self.prompts = dict(self.opened_prompts)  # These are the texts of their files, by id.
        self.saved: dict[files.Target, list[str]] = {}  # The fields that a save has changed.
        self.notes: list[str] = []  # What has been written, in sentences for the user.

    def set(self, target: files.Target, **values: Any) -> None:
        """Set fields, or unset them with None. A policy that the file cannot hold is refused."""
        policy = self.policies.get(target, {}) | values
        policy = {name: value for name, value in policy.items() if value is not None}
        document: dict[str, Any] = {}
        _apply_changes(document, {}, {target: policy})
        validate(self.path, document, files.CompactionFile)
        self.policies[target] = policy

    def effective(self, target: files.Target) -> Policy:
        """What would apply if the draft were saved."""
        compaction = self.files.compaction | {self.scope: self.policies}
        return files.merge(msgspec.structs.replace(self.files, compaction=compaction), target)

    def original(self, target: files.Target) -> Values:
        return self.opened.get(target, {})

    def changed_names(self, target: files.Target) -> list[str]:
        return _differences(self.original(target), self.policies.get(target, {}))

    def changed_targets(self) -> list[files.Target]:
        return _differences(self.opened, self.policies)

    def changed_prompts(self) -> list[str]:
        return _differences(self.opened_prompts, self.prompts)

    @property
    def is_changed(self) -> bool:
        return self.policies != self.opened or self.prompts != self.opened_prompts

    def save(self) -> None:
        """Make only the changes in each file, so that what others changed meanwhile is kept.

        A prompt is written before the policies that name it. It is no longer pending then, so a
        save that failed half way can be repeated.
        """
        for key in self.changed_prompts():
            with settings_lock(self.places):
                opened = self.opened_prompts.get(key)
                self.notes.append(save_prompt(self.places, key, self.prompts[key], opened))
            self.opened_prompts[key] = self.prompts[key]
        if targets := self.changed_targets():
            with editing(self.places, self.path) as document:
                validate(self.path, document, files.CompactionFile)
                _apply_changes(document, self.opened, self.policies)
            self.notes.append(f"Saved {self.path}.")
            self.saved = {target: self.changed_names(target) for target in targets}
            self.opened = self.policies


class Selection(NamedTuple):
    """The policies of a draft that are being edited together."""

    draft: Draft
    targets: list[files.Target]

    @property
    def is_global_defaults(self) -> bool:
        """The global defaults are the lowest tier, so they have nothing to inherit from."""
        return self.draft.scope == "global" and self.targets == [None]

    @property
    def title(self) -> str:
        count = len(self.targets)
        name = f"{count} models" if count > 1 else self.targets[0] or "Defaults"
        return f"{name} · {self.draft.scope}"

    def values(self, name: str) -> list[Any]:
        """One value if the policies agree, or else the value of each. None means not set."""
        written = [self.draft.policies[target].get(name) for target in self.targets]
        return written[:1] if all(value == written[0] for value in written) else written

    def set(self, **values: Any) -> None:
        for target in self.targets:
            self.draft.set(target, **values)

    def remove(self) -> None:
        for target in self.targets:
            self.draft.policies.pop(target, None)

    def choose_style(self, style: str | None, prompt_id: str | None = None) -> None:
        """Set the style, and the saved prompt if one was chosen with it.

        Otherwise each policy gets back the prompt that it had when the editor opened. A policy
        that changes to inheriting its style loses its saved prompt, which would hide the
        inherited one.
        """
        self.set(style=style)
        for target in self.targets:
            original = self.draft.original(target)
            prompt = original.get("prompt")
            if prompt_id or (style is None and "style" in original and isinstance(prompt, str)):
                prompt = prompt_id
            self.draft.set(target, prompt=prompt)

    def recommend(self) -> None:
        values = files.values_of(files.RECOMMENDED)
        self.set(**values)
        self.choose_style(values["style"])


def starred(label: str, is_changed: bool) -> str:
    return f"{label} *" if is_changed else label


def _differences(before: dict[Any, Any], after: dict[Any, Any]) -> list[Any]:
    return [key for key in after | before if before.get(key) != after.get(key)]


def _apply_changes(document: dict[str, Any], before: files.Policies, after: files.Policies) -> None:
    """Make the changes from `before` to `after` in a valid compaction.json, and no others."""
    for target in _differences(before, after):
        parent = document if target is None else document.setdefault("models", {})
        if target not in after:
            parent.pop(target, None)
            continue
        policy = parent.setdefault(target or "defaults", {})
        for name in _differences(before.get(target, {}), after[target]):
            _put(policy, name, after[target].get(name))


def _put(policy: dict[str, Any], name: str, value: Any) -> None:
    """Write the value under the field's key, or remove the key if the value is None."""
    group, _, key = FIELDS[name].key.rpartition(".")
    written = {key: value}
    if name == "threshold":
        written = dict.fromkeys(files.THRESHOLD_KEYS.values())
        written |= {files.THRESHOLD_KEYS[value.unit]: value.value} if value else {}
    holder = policy.setdefault(group, {}) if group else policy
    for key, value in written.items():
        if value is None:
            holder.pop(key, None)
        else:
            holder[key] = msgspec.to_builtins(value)
    if group and not holder:
        del policy[group]
