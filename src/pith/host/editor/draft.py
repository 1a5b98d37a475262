"""Converting compaction.json to flat policies, and writing changes to them back into the JSON."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from pith.errors import ConfigError
from pith.policy.compat import (
    AUTO_COMPACT,
    COMPACT_MODEL,
    CPT,
    REPAIR_ADVICE,
    AutoCompactFile,
    CompatFiles,
)
from pith.policy.fields import Field
from pith.policy.files import CompactionFile, Files, merge, read_files, values_of
from pith.policy.places import COMPACTION, Places, Scope
from pith.policy.policy import FIELDS, STYLES, SavedPrompt, Source, Values
from pith.policy.prompts import (
    has_comments,
    list_prompts,
    load_prompt,
    new_prompt_id,
    prompt_path,
    save_prompt,
)
from pith.policy.reading import parse_object, read_bytes, validate
from pith.policy.writing import back_up, editing, keep_comments, remove, settings_lock, write_text

Document = dict[str, Any]
Target = str | None  # A conversation model's key, or None for the defaults.
Policies = dict[Target, Values]  # There is always an entry for the defaults.


def policies_of(document: Document) -> Policies:
    """The defaults and each model's policy. The document must be valid."""
    written = {None: document.get("defaults", {}), **document.get("models", {})}
    return {target: values_of(policy) for target, policy in written.items()}


def document_of(policies: Policies) -> Document:
    document: Document = {}
    apply_changes(document, {None: {}}, policies)
    return document


def changed_names(before: Values, after: Values) -> Iterator[str]:
    return (name for name in FIELDS if before.get(name) != after.get(name))


def apply_changes(document: Document, before: Policies, after: Policies) -> None:
    """Make the changes from `before` to `after` in a valid document, and no others."""
    for target in before.keys() - after.keys():
        document.get("models", {}).pop(target, None)
    for target, values in after.items():
        if before.get(target) == values:
            continue
        parent = document if target is None else document.setdefault("models", {})
        policy = parent.setdefault(target or "defaults", {})
        for name in changed_names(before.get(target, {}), values):
            _put(policy, FIELDS[name], values.get(name))


def _put(policy: Document, field: Field, value: Any) -> None:
    """Write the value under the field's key, or remove the key if the value is None."""
    group = policy.setdefault(field.group, {}) if field.group else policy
    if field.unit_keys:
        for unit_key in field.unit_keys:
            group.pop(unit_key.key, None)
            if value is not None and value.unit == unit_key.unit:
                group[unit_key.key] = value.value
    elif value is None:
        group.pop(field.key_in_group, None)
    else:
        group[field.key_in_group] = value
    if field.group and not group:
        del policy[field.group]


# What a save has done, so that the user can be told.


class PolicyChange(NamedTuple):
    scope: Scope
    target: Target
    names: list[str]


@dataclass
class SaveResult:
    """The files that were written, remarks for the user, and the fields that changed."""

    saved: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    changes: list[PolicyChange] = field(default_factory=list)

    def __str__(self) -> str:
        paths = ", ".join(map(str, dict.fromkeys(self.saved)))
        return " ".join([f"Saved {paths}.", *self.notes] if paths else self.notes)


# Taking a setting out of an older extension's file, as one of the editor's pending changes.
#
# Those files override compaction.json in their tier. A value that is set in the editor therefore
# has no effect until the same setting is withdrawn from them.


class Withdrawal(NamedTuple):
    source: Source
    name: str  # The policy field.
    content: bytes | None  # What the file held when the user decided this.

    @property
    def path(self) -> Path:
        return self.source.path

    @property
    def removes_file(self) -> bool:
        """pi-cpt.json and compact-model.json must name a model, so they can only go as a whole."""
        return self.path.name != AUTO_COMPACT

    def take_from(self, auto_compact: dict[str, Any]) -> None:
        if self.source.model_key:
            auto_compact.get("models", {}).pop(self.source.model_key, None)
        elif self.name == "threshold":
            auto_compact.pop("compactAtPercent", None)
            auto_compact.pop("percentRemaining", None)
        else:
            auto_compact.pop(FIELDS[self.name].key_in_group, None)

    def save(self, places: Places, result: SaveResult) -> None:
        if self.removes_file:
            with settings_lock(places):
                if read_bytes(self.path) not in (self.content, None):
                    result.notes.append(f"{self.path} changed meanwhile, so it was not removed.")
                    return
                note = keep_comments(self.path)
                remove(self.path)
            result.notes.append(f"Removed {self.path}.{note}")
        elif self.path.exists():
            with editing(places, self.path) as document:
                validate(self.path, document, AutoCompactFile)
                self.take_from(document)
            result.saved.append(self.path)
        result.changes.append(PolicyChange("global", None, [self.name]))


def after_withdrawals(
    files: CompatFiles, withdrawals: list[Withdrawal], places: Places
) -> CompatFiles:
    """The files in the scopes of `places`, as saving the withdrawals would leave them."""
    auto_compact = {}
    for scope, file in files.auto_compact.items():
        if scope in places.scopes:
            document = msgspec.to_builtins(file)
            for withdrawal in withdrawals:
                if withdrawal.path == places.path(AUTO_COMPACT, scope):
                    withdrawal.take_from(document)
            auto_compact[scope] = msgspec.convert(document, AutoCompactFile)
    removed = {withdrawal.path.name for withdrawal in withdrawals if withdrawal.removes_file}
    return replace(
        files,
        places=places,
        auto_compact=auto_compact,
        cpt=None if CPT in removed else files.cpt,
        compact_model=None if COMPACT_MODEL in removed else files.compact_model,
    )


# The editor's pending changes, beside what the files held when it opened. It writes nothing.


class InvalidFile(NamedTuple):
    error: str
    content: bytes | None  # None if the file cannot even be read.


class Repair(NamedTuple):
    """The pending replacement of an invalid compaction.json."""

    invalid_content: bytes | None
    text: str | None  # None means starting again, and keeping a copy of the invalid file.


class Draft:
    def __init__(self, places: Places) -> None:
        self.places = places
        self.opened: dict[Scope, Policies] = {}
        self.policies: dict[Scope, Policies] = {}
        self.invalid_files: dict[Scope, InvalidFile] = {}
        self.repairs: dict[Scope, Repair] = {}
        self.withdrawals: list[Withdrawal] = []
        self._files = read_files(places)
        for scope in places.scopes:
            self._open(scope)
        listed = {scope: list_prompts(places, scope) for scope in places.scopes}
        self.opened_prompts = {p.id: p for prompts, _ in listed.values() for p in prompts}
        self.prompts = dict(self.opened_prompts)
        self.prompt_problems = {scope: problems for scope, (_, problems) in listed.items()}

    def path(self, scope: Scope) -> Path:
        return self.places.path(COMPACTION, scope)

    # Changing the draft. A change that would make a file invalid raises `ConfigError` instead.

    def add(self, scope: Scope, targets: list[Target]) -> None:
        self._validate(scope, {target: {} for target in targets})
        for target in targets:
            self.policies[scope].setdefault(target, {})

    def remove(self, scope: Scope, targets: list[Target]) -> None:
        for target in targets:
            self.policies[scope].pop(target, None)

    def set(self, scope: Scope, target: Target, name: str, value: Any) -> None:
        """Set a field, or unset it if the value is None."""
        if value is None:
            self.policies[scope][target].pop(name, None)
        else:
            self._validate(scope, {target: {name: value}})
            self.policies[scope][target][name] = value

    def delete_prompt(self, prompt_id: str) -> None:
        """A policy that names the prompt without using it stops naming it."""
        files = self.files()
        for model in [None, *(model for scope in self.policies for model in self.models(scope))]:
            policy = merge(files, model)
            if STYLES[policy.style].takes_prompt and policy.prompt == prompt_id:
                user = f"The policy for {model}" if model else "The default policy"
                raise ConfigError(f"{user} must have another style or prompt first.")
        for policies in self.policies.values():
            for values in policies.values():
                if values.get("prompt") == prompt_id:
                    del values["prompt"]
        del self.prompts[prompt_id]

    def repair(self, scope: Scope, text: str | None) -> None:
        content = b"{}" if text is None else text.encode("utf-8", "backslashreplace")
        self.reset_to(scope, self.parse(scope, content))
        self.repairs[scope] = Repair(self.invalid_files.pop(scope).content, text)

    def reset_to(self, scope: Scope, document: Document) -> None:
        self.opened[scope] = policies_of(document)
        self.policies[scope] = deepcopy(self.opened[scope])

    # Reading the draft

    def models(self, scope: Scope) -> list[str]:
        return [target for target in self.policies[scope] if target is not None]

    def original(self, scope: Scope, target: Target, name: str) -> Any:
        return self.opened[scope].get(target, {}).get(name)

    def changed_names(self, scope: Scope, target: Target) -> list[str]:
        before, after = self.opened[scope].get(target, {}), self.policies[scope].get(target, {})
        return list(changed_names(before, after))

    def changed_targets(self, scope: Scope) -> list[Target]:
        before, after = self.opened[scope], self.policies[scope]
        return [target for target in after | before if before.get(target) != after.get(target)]

    def changed_prompts(self) -> list[str]:
        """The ids of those that are new, edited or deleted."""
        before, after = self.opened_prompts, self.prompts
        return [key for key in after | before if before.get(key) != after.get(key)]

    def changed_paths(self) -> list[Path]:
        """The config files that a save would write or remove."""
        scopes = [s for s in self.policies if s in self.repairs or self.changed_targets(s)]
        paths = [*map(self.path, scopes), *(w.path for w in self.withdrawals)]
        return list(dict.fromkeys(paths))

    @property
    def is_changed(self) -> bool:
        return bool(self.changed_paths() or self.changed_prompts())

    @property
    def problems(self) -> list[str]:
        """What is wrong with the files that the editor cannot repair."""
        own = tuple(str(self.path(scope)) for scope in self.places.scopes)
        errors = [e for e in self._files.errors if not any(path in e for path in own)]
        return [f"{error}. {REPAIR_ADVICE}" for error in errors] + self._files.warnings

    def files(self, *, with_project: bool = True) -> Files:
        """All config files as a save would leave them."""
        places = self.places if with_project else Places(self.places.agent_dir)
        return replace(
            self._files,
            places=places,
            compaction={s: self._validate(s, self.policies[s]) for s in places.scopes},
            compat=after_withdrawals(self._files.compat, self.withdrawals, places),
        )

    def parse(self, scope: Scope, content: bytes | None) -> Document:
        """Parse and validate content for this scope's compaction.json. None counts as empty."""
        document = {} if content is None else parse_object(self.path(scope), content)
        validate(self.path(scope), document, CompactionFile)
        return document

    def _open(self, scope: Scope) -> None:
        content = None
        try:
            content = read_bytes(self.path(scope))
            self.reset_to(scope, self.parse(scope, content))
        except ConfigError as error:
            self.invalid_files[scope] = InvalidFile(str(error), content)
            self.reset_to(scope, {})

    def _validate(self, scope: Scope, policies: Policies) -> CompactionFile:
        return validate(self.path(scope), document_of(policies), CompactionFile)


# Saving a draft. Each file is read again and only the changes are made in it, so that what other
# processes have changed meanwhile is kept.
#
# Each file is replaced whole or not at all, and a prompt is written before the policies that name
# it. A change leaves the draft once it is written, so a save that failed half way can be repeated.


def save(draft: Draft, result: SaveResult) -> None:
    scopes = [scope for scope in draft.policies if draft.changed_targets(scope)]
    for scope in scopes:  # A file that has become invalid stops the save before it begins.
        if scope not in draft.repairs:
            draft.parse(scope, read_bytes(draft.path(scope)))
    for prompt_id in draft.changed_prompts():
        if prompt_id in draft.prompts:
            _save_prompt(draft, draft.prompts[prompt_id], result)
    for scope, repair in list(draft.repairs.items()):
        _save_repair(draft, scope, repair, result)
        del draft.repairs[scope]
    for scope in scopes:
        _save_policies(draft, scope, result)
    for prompt_id in draft.changed_prompts():  # Only now is it sure that no policy names them.
        _delete_prompt(draft, prompt_id, result)
    while draft.withdrawals:
        draft.withdrawals[0].save(draft.places, result)
        del draft.withdrawals[0]


def _save_prompt(draft: Draft, prompt: SavedPrompt, result: SaveResult) -> None:
    places, opened = draft.places, draft.opened_prompts.get(prompt.id)
    with settings_lock(places):
        if prompt_path(places, prompt.id).exists():
            if opened is None:
                prompt = _rename(draft, prompt)
            else:
                parts = zip(opened, prompt, load_prompt(places, prompt.id), strict=True)
                prompt = SavedPrompt(*(now if new == old else new for old, new, now in parts))
        if has_comments(path := prompt_path(places, prompt.id)):
            result.notes.append(f"The old prompt had comments, so it is kept as {back_up(path)}.")
        result.saved.append(save_prompt(places, prompt))
    draft.opened_prompts[prompt.id] = draft.prompts[prompt.id] = prompt


def _delete_prompt(draft: Draft, prompt_id: str, result: SaveResult) -> None:
    path = prompt_path(draft.places, prompt_id)
    with settings_lock(draft.places):
        if (
            path.exists()
            and load_prompt(draft.places, prompt_id) != draft.opened_prompts[prompt_id]
        ):
            result.notes.append(f"{path} changed meanwhile, so it was not removed.")
        else:
            remove(path)
            result.notes.append(f"Removed {path}.")
    del draft.opened_prompts[prompt_id]


def _rename(draft: Draft, prompt: SavedPrompt) -> SavedPrompt:
    """Give a new prompt another id, because a file with its name has appeared meanwhile."""
    scope: Scope = "project" if prompt.id.startswith("project/") else "global"
    renamed = prompt._replace(id=new_prompt_id(draft.places, scope, prompt.title, draft.prompts))
    for policies in draft.policies.values():
        for values in policies.values():
            if values.get("prompt") == prompt.id:
                values["prompt"] = renamed.id
    del draft.prompts[prompt.id]
    draft.prompts[renamed.id] = renamed
    return renamed


def _save_repair(draft: Draft, scope: Scope, repair: Repair, result: SaveResult) -> None:
    path = draft.path(scope)
    with settings_lock(draft.places):
        if read_bytes(path) != repair.invalid_content:
            result.notes.append(f"{path} changed meanwhile, so the repair was left out.")
            return
        if repair.text is None:
            result.notes.append(f"The invalid file is kept as {back_up(path)}.")
        write_text(path, (repair.text or "{}").rstrip() + "\n")
    result.saved.append(path)


def _save_policies(draft: Draft, scope: Scope, result: SaveResult) -> None:
    path = draft.path(scope)
    with editing(draft.places, path) as document:
        validate(path, document, CompactionFile)
        apply_changes(document, draft.opened[scope], draft.policies[scope])
        validate(path, document, CompactionFile)
    result.saved.append(path)
    targets = draft.changed_targets(scope)
    result.changes += [PolicyChange(scope, t, draft.changed_names(scope, t)) for t in targets]
    draft.opened[scope] = {target: dict(values) for target, values in draft.policies[scope].items()}
