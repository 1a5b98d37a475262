"""Writing a draft: as changes onto each file as it is now, so other processes' changes are kept.

Each file is replaced whole or not at all, a prompt before the policies that name it. What has been
written leaves the draft, so a save that failed half way can be repeated.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pith.host.editor.document import Target, carry_over
from pith.host.editor.draft import Draft, Repair, Withdrawal
from pith.policy.compat.formats import AutoCompactFile
from pith.policy.formats import CompactionFile
from pith.policy.places import Scope
from pith.policy.policy import SavedPrompt
from pith.policy.prompts import load_prompt, new_prompt_id, prompt_path, save_prompt
from pith.policy.reading import read_bytes, validate
from pith.policy.writing import back_up, editing, remove, settings_lock, write_text


class Change(NamedTuple):
    scope: Scope
    target: Target
    names: list[str]


@dataclass
class Receipt:
    """What has reached the disk."""

    saved: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)

    def __str__(self) -> str:
        paths = ", ".join(map(str, dict.fromkeys(self.saved)))
        return " ".join([f"Saved {paths}.", *self.notes] if paths else self.notes)


def save(draft: Draft, receipt: Receipt) -> None:
    scopes = [scope for scope in draft.policies if draft.changed_targets(scope)]
    for scope in scopes:  # A file that has become invalid stops the save before it begins.
        if scope not in draft.repairs:
            draft.parse(scope, read_bytes(draft.path(scope)))
    for prompt_id in draft.changed_prompts():
        _save_prompt(draft, draft.prompts[prompt_id], receipt)
    for scope, repair in list(draft.repairs.items()):
        _save_repair(draft, scope, repair, receipt)
        del draft.repairs[scope]
    for scope in scopes:
        _save_policies(draft, scope, receipt)
    while draft.withdrawals:
        _save_withdrawal(draft, draft.withdrawals[0], receipt)
        del draft.withdrawals[0]


def _save_prompt(draft: Draft, prompt: SavedPrompt, receipt: Receipt) -> None:
    places, opened = draft.places, draft.opened_prompts.get(prompt.id)
    with settings_lock(places):
        if prompt_path(places, prompt.id).exists():
            if opened is None:
                prompt = _rename(draft, prompt)
            else:
                parts = zip(opened, prompt, load_prompt(places, prompt.id), strict=True)
                prompt = SavedPrompt(*(now if new == old else new for old, new, now in parts))
        receipt.saved.append(save_prompt(places, prompt))
    draft.opened_prompts[prompt.id] = draft.prompts[prompt.id] = prompt


def _rename(draft: Draft, prompt: SavedPrompt) -> SavedPrompt:
    """Someone else has taken a new prompt's file name meanwhile."""
    scope: Scope = "project" if prompt.id.startswith("project/") else "global"
    renamed = prompt._replace(id=new_prompt_id(draft.places, scope, prompt.title, draft.prompts))
    for policies in draft.policies.values():
        for values in policies.values():
            if values.get("prompt") == prompt.id:
                values["prompt"] = renamed.id
    del draft.prompts[prompt.id]
    draft.prompts[renamed.id] = renamed
    return renamed


def _save_repair(draft: Draft, scope: Scope, repair: Repair, receipt: Receipt) -> None:
    path = draft.path(scope)
    with settings_lock(draft.places):
        if read_bytes(path) != repair.damaged:
            receipt.notes.append(f"{path} changed meanwhile, so the repair was left out.")
            return
        if repair.text is None:
            receipt.notes.append(f"The invalid file is kept as {back_up(path)}.")
        write_text(path, (repair.text or "{}").rstrip() + "\n")
    receipt.saved.append(path)


def _save_policies(draft: Draft, scope: Scope, receipt: Receipt) -> None:
    path = draft.path(scope)
    with editing(draft.places, path) as document:
        validate(path, document, CompactionFile)
        carry_over(document, draft.opened[scope], draft.policies[scope])
        validate(path, document, CompactionFile)
    receipt.saved.append(path)
    targets = draft.changed_targets(scope)
    receipt.changes += [Change(scope, t, draft.changed_names(scope, t)) for t in targets]
    draft.opened[scope] = {target: dict(values) for target, values in draft.policies[scope].items()}


def _save_withdrawal(draft: Draft, withdrawal: Withdrawal, receipt: Receipt) -> None:
    path = withdrawal.source.path
    if withdrawal.is_whole_file:
        with settings_lock(draft.places):
            if read_bytes(path) not in (withdrawal.content, None):
                receipt.notes.append(f"{path} changed meanwhile, so it was not removed.")
                return
            remove(path)
        receipt.notes.append(f"Removed {path}.")
    elif path.exists():
        with editing(draft.places, path) as document:
            validate(path, document, AutoCompactFile)
            withdrawal.take_from(document)
        receipt.saved.append(path)
    receipt.changes.append(Change("global", None, [withdrawal.name]))
