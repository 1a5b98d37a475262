"""Whether an absence that outlasts the prompt cache is worth a summary, and a compaction.

The engine and the replay of `pith advise` both ask here. Each knows by itself when a cache expires.
"""

from pith.compaction.cost import CostModel
from pith.compaction.lifecycle.facts import Facts
from pith.compaction.lifecycle.states import Idle, Ready, Running, State
from pith.compaction.lifecycle.trigger import is_worth_preparing, leaves_room


def pays_to_prepare(state: State, now: Facts, costs: CostModel) -> bool:
    """For the moment just before the cache expires."""
    if not is_worth_preparing(state, now, "due"):
        return False
    tokens = now.tokens_after(state.summary) if state.summary else now.tokens
    return costs.is_worth_preparing_for_return(tokens, now.droppable_tokens("due", state.summary))


def pays_to_commit(state: State, now: Facts, costs: CostModel) -> bool:
    """For a prompt that finds the cache cold."""
    if isinstance(state.phase, Ready | Running) and state.summary:
        return leaves_room(state.summary, now) and costs.cold_return_saving(now.tokens) > 0
    is_free = isinstance(state.phase, Idle) and not costs.style.uses_model
    return is_free and now.tokens > 1.5 * costs.tokens_after
