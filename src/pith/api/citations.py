"""Anthropic's citations, and the blocks that they point to.

A citation names a document or a search result by its index among all blocks of that type in the
request, and a web search result by its URL. So it holds only for the request that its reply
answered. In another request it needs another index, or has nothing to point to.
"""

from collections.abc import Iterator
from typing import Any

from pith.api.chat import Json

_INDEX_KEYS = {"document": "document_index", "search_result": "search_result_index"}
_WEB_RESULT = "web_search_result"


def sources_in(value: Any) -> Iterator[Json]:
    """The blocks that can be cited, in order, including those in the results of tools."""
    match value:
        case {"type": str(kind)} if kind == _WEB_RESULT or kind in _INDEX_KEYS:
            yield value
        case {"content": content}:
            yield from sources_in(content)
        case list() | tuple():
            for inner in value:
                yield from sources_in(inner)


def setting_in(message: Json) -> bool | None:
    """Whether citations are on for the message's first document, or None if it has none."""
    for source in sources_in(message):
        match source:
            case {"type": "document", "citations": {"enabled": True}}:
                return True
            case {"type": "document"}:
                return False
    return None


def cites(part: Json) -> bool:
    return part.get("type") == "text" and bool(part.get("citations"))


def repointed(part: Json, then: list[Json], now: list[Json]) -> Json:
    """A block that cited the sources `then`, as it must be after the sources `now`."""
    if not cites(part) or then == now:
        return part
    kept = [found for old in part["citations"] if (found := _repointed(old, then, now))]
    return part | {"citations": kept} if kept else _without_citations(part)


def _repointed(citation: Json, then: list[Json], now: list[Json]) -> Json | None:
    for kind, key in _INDEX_KEYS.items():
        if key in citation:
            source = dict(enumerate(_of_kind(kind, then))).get(citation[key])
            present = _of_kind(kind, now)
            return citation | {key: present.index(source)} if source in present else None
    # Only Anthropic can read which of several results with this URL is meant, so all must remain.
    pages = [page for page in _of_kind(_WEB_RESULT, then) if page.get("url") == citation.get("url")]
    return citation if pages and all(page in now for page in pages) else None


def _of_kind(kind: str, sources: list[Json]) -> list[Json]:
    """A source is the same one whatever its setting for citations."""
    return [_without_citations(source) for source in sources if source["type"] == kind]


def _without_citations(block: Json) -> Json:
    return {key: value for key, value in block.items() if key != "citations"}
