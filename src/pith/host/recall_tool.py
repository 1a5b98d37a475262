"""The `pith_recall` tool, as the model is told of it."""

from pith.compaction.calls import RECALL_TOOL
from pith.host.protocol import Json
from pith.policy.policy import Policy

_DESCRIPTION = (
    "Find what compaction dropped from this conversation: earlier messages, commands, tool "
    "output, file contents and older notes. Give `query` to search, or `id` to read one entry "
    "in full, with its images. A `query` that is a file's path gives its last known text. "
    "Use it before redoing work or asking the user to repeat something."
)
_PARAMETERS = {
    "query": {"type": "string", "description": "Words, an identifier, a path or an error."},
    "id": {"type": "string", "description": "An entry id from the checkpoint or a search."},
}
_ALL = {"all": {"type": "boolean", "description": "Also search this project's other sessions."}}


def definition(policy: Policy) -> Json | None:
    if not policy.recall:
        return None
    properties = _PARAMETERS | _ALL if policy.recall == "project" else _PARAMETERS
    return {
        "name": RECALL_TOOL,
        "label": "Recall",
        "description": _DESCRIPTION,
        "parameters": {"type": "object", "properties": properties},
    }
