"""`pith recall`."""

import os

from typer import BadParameter

from pith.cli import output
from pith.cli.locate import find_session
from pith.cli.settings import Settings
from pith.compaction import recall
from pith.session.file import MAX_BYTES, read_session

_ONE_PAGE = MAX_BYTES  # Pages protect a model's context. A terminal has a pager.


def search(
    words: list[str], settings: Settings, limit: int, *, everything: bool, as_json: bool
) -> None:
    """A single argument is the query. Of several, the first is the session."""
    if not words or (len(words) == 1 and words[0].endswith(".jsonl") and os.path.lexists(words[0])):
        raise BadParameter("give something to search for, or --id", param_hint="QUERY")
    name, query = (words[0], " ".join(words[1:])) if words[1:] else (None, words[0])
    branch = read_session(find_session(name, settings)).branch()
    hits = recall.search(branch, query, limit, everything=everything)
    if as_json:
        fields = ("id", "kind", "snippet", "score")
        output.show_json({"hits": [{key: getattr(hit, key) for key in fields} for hit in hits]})
    elif hits:
        output.show("\n\n".join(f"[{hit.id}] {hit.kind}\n  {hit.snippet}" for hit in hits))
        output.note("Best matches first. --id prints one in full.")
    else:
        where = "in this session" if everything else "that compaction dropped"
        output.note(f'Nothing {where} matches "{query}".')


def open_entry(words: list[str], settings: Settings, entry_id: str, *, as_json: bool) -> None:
    if words[1:]:
        raise BadParameter("give a query or --id, not both", param_hint="QUERY")
    branch = read_session(find_session(words[0] if words else None, settings)).branch()
    # A page number, as the agent's tool shows one, names the same entry.
    whole_id = entry_id if entry_id in branch.positions else entry_id.partition(":")[0]
    entry = recall.open_entry(branch, whole_id, page_tokens=_ONE_PAGE)
    if as_json:
        output.show_json({"id": entry.id, "kind": entry.kind, "text": entry.text})
    else:
        output.show(f"[{entry.id}] {entry.kind}\n{entry.text}")
