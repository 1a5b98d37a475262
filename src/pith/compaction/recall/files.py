"""A file's last known text, as a document that recall opens."""

import re

from pith.compaction.calls import relative
from pith.compaction.file_texts import KnownText, inherited_text, is_known_file, text_after
from pith.compaction.recall.documents import Document
from pith.compaction.recall.reach import Reach
from pith.compaction.text import fenced, one_line

FILE_ID = "file:"  # With a path after it, this is the id of that file's text.

# A plain word is searched for, even if a file has that name. So is a path in quotes.
_PATH = re.compile(r"[^\"'`\n\0]*[./\\][^\n\0]*")
_MAX_PATH = 1000
_AS_SHOWN = "file, as the session last showed it"
_PATCHED = "The text is from before these commands, which may have changed the file:"


def file_document(reach: Reach, path: str) -> Document | None:
    known: KnownText | None = None
    for index, (branch, _) in enumerate(reach.lineage(oldest_first=True)):
        # An earlier session that is in reach knows better, since it may have hidden the text since.
        known = text_after(
            branch, path, len(branch), known if index else inherited_text(branch, path)
        )
    if known is None:
        return None
    commands = fenced("\n".join(known.patches))
    before = f"{_PATCHED}\n{commands}\n\n" if known.patches else ""
    return Document(FILE_ID + path, _AS_SHOWN, known.text, before=before)


def path_in(reach: Reach, query: str) -> str | None:
    """The query as a path, if it names a file that the session has shown or changed."""
    if reach.is_project or len(query) > _MAX_PATH or not _PATH.fullmatch(query.strip()):
        return None
    path = relative(query.strip(), reach.branch.cwd)
    return path if any(is_known_file(branch, path) for branch, _ in reach.lineage()) else None


def unproven(path: str) -> str:
    return f"The session does not show the whole last text of {one_line(path, 120)}."
