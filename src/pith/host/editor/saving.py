"""Saving a draft. Each file is read again and only the changes are made in it, so that what other
processes have changed meanwhile is kept.

Each file is replaced whole or not at all, and a prompt is written before the policies that name it.
A change leaves the draft once it is written, so a save that failed half way can be repeated.
"""

from pith.host.editor.document import apply_changes
from pith.host.editor.draft import Draft, Repair
from pith.host.editor.result import PolicyChange, SaveResult
from pith.policy.formats import CompactionFile
from pith.policy.places import Scope
from pith.policy.policy import SavedPrompt
from pith.policy.prompts import has_comments, load_prompt, new_prompt_id, prompt_path, save_prompt
from pith.policy.reading import read_bytes, validate
from pith.policy.writing import back_up, editing, remove, settings_lock, write_text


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
