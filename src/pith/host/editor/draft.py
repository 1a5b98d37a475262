"""The editor's pending changes, beside what the files held when it opened. It writes nothing."""

from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from pith.errors import ConfigError
from pith.host.compat.withdrawals import Withdrawal, after_withdrawals
from pith.host.editor.document import (
    Document,
    Policies,
    Target,
    changed_names,
    document_of,
    policies_of,
)
from pith.policy.compat.formats import REPAIR_ADVICE
from pith.policy.files import Files, read_files
from pith.policy.formats import CompactionFile
from pith.policy.places import COMPACTION, Places, Scope
from pith.policy.prompts import list_prompts
from pith.policy.reading import parse_object, read_bytes, validate
from pith.policy.resolve import merge
from pith.policy.styles import STYLES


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
