"""Sessions for tests, built entry by entry: as Pi's JSON, as a file, or as a `Branch`.

Each method adds to the leaf and returns the id of the last entry that it added.
"""

import json
from pathlib import Path
from typing import Any

from pith.session.branch import Branch, Tree
from pith.session.entries import parse_entry

Json = dict[str, Any]

TIMESTAMP = "2026-01-01T00:00:00.000Z"


class SessionBuilder:
    def __init__(self, cwd: str = "/project", first_id: int = 1) -> None:
        self.cwd, self.first_id = cwd, first_id
        self.entries: list[Json] = []
        self.tree = Tree(cwd)

    def branch(self) -> Branch:
        """The active branch. It is one growing object until the leaf is moved."""
        return self.tree.branch()

    def write(self, path: Path, **header_fields: Any) -> Path:
        header = {"type": "session", "version": 3, "id": "test", "timestamp": TIMESTAMP}
        records = [header | {"cwd": self.cwd} | header_fields, *self.entries]
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
        return path

    def move_to(self, entry_id: str) -> None:
        """Make an earlier entry the leaf, as `/tree` does."""
        self.tree.leaf_id = entry_id

    def entry(self, kind: str, /, **fields: Any) -> str:
        entry_id = f"{len(self.entries) + self.first_id:08x}"
        links = {"id": entry_id, "parentId": self.tree.leaf_id, "timestamp": TIMESTAMP}
        self.entries.append({"type": kind, **links, **fields})
        self.tree.add(parse_entry(self.entries[-1]))
        return entry_id

    def message(self, role: str, **fields: Any) -> str:
        return self.entry("message", message={"role": role, "timestamp": 0, **fields})

    def user(self, text: str) -> str:
        return self.message("user", content=_blocks(text))

    def skill(self, name: str, body: str, request: str = "") -> str:
        """What Pi stores for `/skill:name request`."""
        block = f'<skill name="{name}" location="/skills/{name}/SKILL.md">\n{body}\n</skill>'
        return self.user(f"{block}\n\n{request}" if request else block)

    def assistant(
        self, text: str = "", *calls: Json, thinking: str = "", tokens: int = 0, **fields: Any
    ) -> str:
        """A reply. `tokens` is the size of the context that the provider reports with it."""
        thoughts = [{"type": "thinking", "thinking": thinking}] if thinking else []
        nothing = {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0}
        usage = nothing | {"input": tokens, "totalTokens": tokens, "cost": nothing | {"total": 0}}
        reply = {
            "content": [*thoughts, *_blocks(text), *calls],
            "api": "openai-completions",
            "provider": "test",
            "model": "test",
            "usage": usage,
            "stopReason": "toolUse" if calls else "stop",
        }
        return self.message("assistant", **reply | fields)

    def call(self, name: str, arguments: Json, call_id: str = "") -> Json:
        """A block for `assistant`. It adds no entry."""
        call_id = call_id or f"call-{len(self.entries)}"
        return {"type": "toolCall", "id": call_id, "name": name, "arguments": arguments}

    def result(self, call: Json, output: str, *, failed: bool = False, **fields: Any) -> str:
        tool = {"toolCallId": call["id"], "toolName": call["name"], "isError": failed}
        return self.message("toolResult", content=_blocks(output), **tool, **fields)

    def tool(self, name: str, arguments: Json, output: str = "", *, failed: bool = False) -> str:
        """A reply with one call, and the call's result."""
        call = self.call(name, arguments)
        self.assistant("", call)
        return self.result(call, output, failed=failed)

    def read(self, path: str, content: str = "") -> str:
        return self.tool("read", {"path": path}, content)

    def edit(self, path: str, old: str, new: str) -> str:
        arguments = {"path": path, "edits": [{"oldText": old, "newText": new}]}
        return self.tool("edit", arguments, f"Edited {path}.")

    def bash(self, command: str, output: str = "", exit_code: int = 0) -> str:
        status = f"\n\nCommand exited with code {exit_code}" if exit_code else ""
        return self.tool("bash", {"command": command}, output + status, failed=bool(exit_code))

    def shell(self, command: str, output: str = "", *, hidden: bool = False) -> str:
        """The user's own `!command`, or `!!command` when hidden."""
        run = {"command": command, "output": output, "exitCode": 0}
        return self.message("bashExecution", **run, excludeFromContext=hidden)

    def extension_message(self, text: str, custom_type: str = "note") -> str:
        return self.entry("custom_message", customType=custom_type, content=text, display=True)

    def context_edit(self, target_id: str, text: str | None) -> str:
        """Replace an entry's content, or with None remove it."""
        replacement = None if text is None else {"content": _blocks(text)}
        return self.entry("context_edit", targetId=target_id, replacement=replacement)

    def compaction(self, summary: str, first_kept_id: str | None = None, **fields: Any) -> str:
        """With no `first_kept_id`, nothing is kept."""
        kept = {"firstKeptEntryId": first_kept_id, "tokensBefore": 0}
        return self.entry("compaction", summary=summary, **kept | fields)


def _blocks(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text else []
