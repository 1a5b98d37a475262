"""The editor's question when an older extension's file overrides what the user has just set."""

from collections.abc import Iterator

from pith.host.compat.withdrawals import Withdrawal
from pith.host.editor.draft import Draft
from pith.host.editor.editor import Editor
from pith.host.editor.fields import row_text
from pith.host.editor.selection import Selection
from pith.host.ui.screens import Menu, Row
from pith.policy.compat.formats import AUTO_COMPACT, CPT
from pith.policy.fields import Field
from pith.policy.places import COMPACTION
from pith.policy.policy import Policy, Source
from pith.policy.reading import read_bytes
from pith.policy.resolve import merge


async def offer_withdrawals(editor: Editor, selection: Selection, field: Field) -> None:
    """Ask about one file at a time, because withdrawing from one can uncover the next."""
    declined: set[Source] = set()
    while found := [pair for pair in _overrides(selection, field.name) if pair[0] not in declined]:
        source, policy = found[0]
        file, value = selection.source_name(source), row_text(field, getattr(policy, field.name))
        removal = _removal_row(source, file)
        menu = Menu(
            title=f"{file} overrides this",
            text=f"{field.label} stays {value} for as long as that file sets it.",
            rows=[removal, Row("keep", f"Keep {file} as it is")],
            cancel="keep",
        )
        if await editor.choose(menu) == removal.id:
            _withdraw(selection.draft, source, field.name)
        else:
            declined.add(source)


def _overrides(selection: Selection, name: str) -> Iterator[tuple[Source, Policy]]:
    """Each older file that decides the field for a selected policy, with the result."""
    draft = selection.draft
    for files in (draft.files(with_project=selection.scope == "project"), draft.files()):
        for target in selection.targets:
            if (
                not selection.is_global_defaults
                and name not in draft.policies[selection.scope][target]
            ):
                continue  # The user chose to inherit the field, from whichever file sets it.
            policy = merge(files, target)
            source = policy.sources.get(name)
            if source and source.path.name != COMPACTION and not source.implied:
                yield source, policy


def _removal_row(source: Source, file: str) -> Row:
    if source.path.name == AUTO_COMPACT:
        return Row("remove", f"Remove it from {file}", detail="Its other keys stay.")
    detail = "It cannot do without a model. What else it decides moves into the global defaults"
    ending = ", but its status format goes." if source.path.name == CPT else "."
    return Row("remove", f"Remove {file}", detail=detail + ending)


def _withdraw(draft: Draft, source: Source, name: str) -> None:
    """If the whole file goes, the other fields that it decided move into the global defaults."""
    before = merge(draft.files(with_project=False), None)
    withdrawal = Withdrawal(source, name, read_bytes(source.path))
    draft.withdrawals.append(withdrawal)
    if not withdrawal.removes_file or "global" in draft.invalid_files:
        return
    after = merge(draft.files(with_project=False), None)
    for other, origin in before.sources.items():
        is_edited = other == name or other in draft.changed_names("global", None)
        is_lost = getattr(before, other) != getattr(after, other)
        if origin.path == source.path and is_lost and not is_edited:
            draft.set("global", None, other, getattr(before, other))
