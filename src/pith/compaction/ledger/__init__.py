"""The ledger: a checkpoint made by code from a branch's own entries, never from a summary.

    entry -> facts (speech, steps, names) -> sections (words, story, work) -> page

Facts depend only on an entry, its call and the edits to them, so they are cached. A checkpoint is
a function of the branch alone: the cache changes its speed and nothing else.
"""

from pith.compaction.ledger.cache import Ledger
from pith.compaction.ledger.page import narrative_tokens

__all__ = ["Ledger", "narrative_tokens"]
