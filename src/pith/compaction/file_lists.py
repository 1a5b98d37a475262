"""The files read and modified, which every compaction entry carries on from the one before."""

from collections.abc import Iterable
from typing import NamedTuple

from pith.session.branch import Branch, Item
from pith.session.messages import AssistantMessage, NestedCall, ToolCall, ToolResult


class FileLists(NamedTuple):
    read: list[str]
    modified: list[str]

    def appendix(self) -> str:
        """As Pi appends them to a summary."""
        lists = {"read-files": self.read, "modified-files": self.modified}
        return "".join(
            "\n".join(["\n", f"<{tag}>", *paths, f"</{tag}>"])
            for tag, paths in lists.items()
            if paths
        )


def file_lists(branch: Branch, first_kept: int) -> FileLists:
    """The latest compaction's lists, whoever wrote it, and the files touched up to the cut."""
    details = branch.compaction.details if branch.compaction else None
    read, modified = _listed(details, "readFiles"), _listed(details, "modifiedFiles")
    for call in _calls(branch.history(branch.start, first_kept)):
        if isinstance(path := call.arguments.get("path"), str) and path:
            if call.name == "read":
                read.add(path)
            elif call.name in ("write", "edit"):
                modified.add(path)
    return FileLists(sorted(read - modified), sorted(modified))


def _listed(details: object, key: str) -> set[str]:
    paths = details.get(key) if isinstance(details, dict) else None
    return {path for path in paths if isinstance(path, str)} if isinstance(paths, list) else set()


def _calls(items: list[Item]) -> Iterable[ToolCall | NestedCall]:
    for _, message in items:
        if isinstance(message, AssistantMessage):
            yield from message.calls
        elif isinstance(message, ToolResult) and message.nested_calls:
            yield from message.nested_calls.calls
