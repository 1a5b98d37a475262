"""The `pith_recall` tool."""

from pith.compaction.calls import RECALL_TOOL
from pith.compaction.recall import PAGE_TOKENS, Recalled, recall
from pith.host.session import PiSession

DEFINITION = {
    "name": RECALL_TOOL,
    "label": "Recall",
    "description": (
        "Find what compaction dropped from this conversation: earlier messages, commands, tool "
        "output, file contents and older notes. Give `query` to search, or `id` to read one entry "
        "in full, with its images. "
        "Use it before redoing work or asking the user to repeat something."
    ),
    "parameters": {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "Words, an identifier, a path or an error."},
            "id": {"type": "string", "description": "An entry id from the checkpoint or a search."},
        },
    },
}


async def run_recall(
    session: PiSession, *, query: str | None = None, entry_id: str | None = None
) -> Recalled:
    page_tokens = min(PAGE_TOKENS, session.unread().budgets.tail // 2)
    branch = await session.cache.branch()
    return recall(branch, query=query, entry_id=entry_id, page_tokens=max(page_tokens, 500))
