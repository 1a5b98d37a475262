"""`pith recall`."""

import base64
import mimetypes
import os
from pathlib import Path
from urllib.parse import quote

from typer import BadParameter

from pith.cli import output
from pith.cli.locate import find_session
from pith.cli.settings import Settings
from pith.compaction import recall
from pith.compaction.recall.opening import split_id
from pith.errors import SessionError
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
    hits = recall.search(branch, query, limit, everything=everything, page_tokens=_ONE_PAGE)
    if as_json:
        fields = ("id", "kind", "snippet", "score")
        output.show_json({"hits": [{key: getattr(hit, key) for key in fields} for hit in hits]})
    elif hits:
        output.show("\n\n".join(f"[{hit.id}] {hit.kind}\n  {hit.snippet}" for hit in hits))
        output.note("Best matches first. --id prints one in full.")
    else:
        where = "in this session" if everything else "that compaction dropped"
        output.note(f'Nothing {where} matches "{query}".')


def open_entry(
    words: list[str], settings: Settings, paged_id: str, images: Path | None, *, as_json: bool
) -> None:
    """`images` is a folder in which to save the entry's images."""
    if words[1:]:
        raise BadParameter("give a query or --id, not both", param_hint="QUERY")
    path = find_session(words[0] if words else None, settings)
    branch = read_session(path).branch()
    # A page number, as the agent's tool shows one, names the same entry.
    entry = recall.open_entry(branch, split_id(branch, paged_id)[0], page_tokens=_ONE_PAGE)
    if as_json:
        output.show_json({"id": entry.id, "kind": entry.kind, "text": entry.text})
    else:
        output.show(f"[{entry.id}] {entry.kind}\n{entry.text}")
    if images:
        _save_images(path, entry.id, images)
    elif entry.images_of:
        output.note("--images FOLDER saves its images.")


def _save_images(session_path: Path, entry_id: str, folder: Path) -> None:
    from pith.api import Session

    blocks = [block for block in Session.load(session_path).images(entry_id) if "data" in block]
    if not blocks:
        output.note("This entry has no image in Pi's format.")
    for number, block in enumerate(blocks, 1):
        suffix = mimetypes.guess_extension(str(block.get("mimeType"))) or ""
        path = folder / f"{quote(entry_id, safe='')}-{number}{suffix}"
        try:
            content = base64.b64decode(str(block["data"]))
            folder.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(content)
        except (OSError, ValueError) as error:
            raise SessionError(
                f"cannot save {path}: {getattr(error, 'strerror', error)}"
            ) from error
        output.note(f"Saved {path}")
