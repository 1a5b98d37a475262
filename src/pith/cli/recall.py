"""`pith recall`."""

import base64
import mimetypes
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from typer import BadParameter

from pith.cli import output
from pith.cli.settings import Settings
from pith.display import date_text
from pith.errors import SessionError
from pith.recall.answers import document_title, hit_title, look_up
from pith.recall.documents import ONE_PAGE, Document, has_key, open_entry
from pith.recall.finding import Hit
from pith.recall.project import History
from pith.recall.sessions import SessionFile, session_file
from pith.session.branch import Branch
from pith.session.file import images_in

_QUIET_SECONDS = 2  # Progress is shown at this interval, so a quick search shows none.


def search(
    words: list[str], settings: Settings, limit: int, *, everything: bool, as_json: bool
) -> None:
    """A single argument is the query. Of several, the first is the session or the folder."""
    if not words or (len(words) == 1 and words[0].endswith(".jsonl") and os.path.lexists(words[0])):
        raise BadParameter("give something to search for, or --id", param_hint="QUERY")
    name, query = (words[0], " ".join(words[1:])) if words[1:] else (None, words[0])
    with _history(name, settings) as history:
        file, hits, remarks, _ = look_up(history, query, everything, ONE_PAGE, limit, full=True)
    for remark in remarks:
        output.note(remark)
    if as_json:
        found = {"hits": list(map(_hit_json, hits)), "file": _document_json(file) if file else None}
        output.show_json(found | {"skipped": history.problems})
    elif file:
        output.show(_document_text(file))
    elif hits:
        output.show("\n\n".join(f"{hit_title(hit)}\n  {hit.snippet}" for hit in hits))
        output.note("Best matches first. --id prints one in full.")
    else:
        where = "in these sessions" if history.is_project else "in this session"
        output.note(
            f'Nothing {where if everything else "that compaction dropped"} matches "{query}".'
        )


def show_entry(
    words: list[str], settings: Settings, paged_id: str, images: Path | None, *, as_json: bool
) -> None:
    """`images` is a folder in which to save the entry's images."""
    if words[1:]:
        raise BadParameter("give a query or --id, not both", param_hint="QUERY")
    with _history(words[0] if words else None, settings, has_key(paged_id)) as history:
        # A page number, as the agent's tool shows one, names the same entry.
        entry = open_entry(history, paged_id)
    if as_json:
        output.show_json(_document_json(entry))
    else:
        output.show(_document_text(entry))
    if images:
        path = Path(entry.session.path) if entry.session else history.file.path
        _save_images(images_in(path, entry.images_of) if entry.images_of else [], entry.id, images)
    elif entry.images_of:
        output.note("--images FOLDER saves its images.")


@contextmanager
def _history(name: str | None, settings: Settings, is_project: bool = False) -> Iterator[History]:
    progress, root = output.Progress(), settings.default_root
    shown_at = time.monotonic()

    def report(text: str) -> None:
        nonlocal shown_at
        if (now := time.monotonic()) > shown_at + _QUIET_SECONDS:
            progress.show(text)
            shown_at = now

    with progress:
        if name and Path(name).is_dir():
            no_session, listing = SessionFile(Path(name, "-")), settings.sessions_in(Path(name))
            yield History(no_session, Branch(), root, listing, report)
        else:
            file = session_file(settings.find_session(name))
            tree = file.read()
            yield History(file, tree.branch(), root, is_project, report, [*tree.entries.values()])


def _hit_json(hit: Hit) -> dict[str, Any]:
    other = hit.session
    return {key: getattr(hit, key) for key in ("id", "kind", "snippet", "score", "source")} | {
        "date": date_text(hit.seconds or (other.seconds if other else 0)) or None,
        "session": other and {"id": other.id, "title": other.title, "path": other.path},
    }


def _document_text(document: Document) -> str:
    return f"{document_title(document)}\n{document.opened}"


def _document_json(document: Document) -> dict[str, str]:
    return {"id": document.id, "kind": document.kind, "text": document.opened}


def _save_images(blocks: list[dict[str, Any]], entry_id: str, folder: Path) -> None:
    if not blocks:
        output.note("This entry has no image in Pi's format.")
    for number, block in enumerate(blocks, 1):
        suffix = mimetypes.guess_extension(str(block.get("mimeType"))) or ""
        path = folder / f"{quote(entry_id.replace('/', '-'), safe='')}-{number}{suffix}"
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
