"""What is known of the provider's prompt cache, whether it is warm, and for how long."""

import math
import os
import time

from pith.compaction.cost import UNKNOWN_LIFETIME, Lifetime
from pith.compaction.fork import FORKABLE_APIS, WarmRequest
from pith.compaction.jobs import summary_in
from pith.compaction.notes.writing import notes_in
from pith.compaction.summarizer import Answer, Fork
from pith.host.protocol.values import EngineMemory, Model, PiState
from pith.host.servers import is_local
from pith.policy.policy import CURRENT_MODEL, Policy
from pith.session.branch import Branch
from pith.session.entries import CustomEntry, Entry, MessageEntry, UsageEntry
from pith.session.messages import AssistantMessage

_RECENT_REPLIES = 5


def cache_lifetime(model: Model) -> Lifetime:
    retention = "long" if os.environ.get("PI_CACHE_RETENTION") == "long" else "short"
    if seconds := (model.prompt_cache or {}).get(retention):
        return Lifetime(seconds, seconds)
    return Lifetime(math.inf, math.inf) if _is_own_server(model) else UNKNOWN_LIFETIME


def can_fork(model: Model, policy: Policy, thinking_level: str) -> bool:
    """Whether the summarizer is this model at this effort, on an API that Pith can fork."""
    is_same_model = policy.model in (CURRENT_MODEL, model.key)
    return is_same_model and policy.effort in (None, thinking_level) and model.api in FORKABLE_APIS


def warm_request(
    state: PiState, policy: Policy, memory: EngineMemory, branch: Branch
) -> WarmRequest | None:
    """The last request, if the summarizer would find it in the cache."""
    model, last = state.model, state.last_request
    if model is None or last is None or memory.forks_to_skip:
        return None
    is_unchanged = (last.model, last.thinking_level) == (model.key, state.thinking_level)
    if not (is_unchanged and can_fork(model, policy, state.thinking_level)):
        return None
    is_reported = _reports_cache_use(branch, model)
    has_cache = is_reported or _is_own_server(model)  # Some of those cache without saying so.
    if not has_cache or time.time() - last.used_at / 1000 >= cache_lifetime(model).at_least:
        return None
    return WarmRequest(last.number, last.leaf_id, model.api, model.limits, is_reported)


def last_chance_at(state: PiState) -> float | None:
    """The latest moment for a fork of the last request, in Unix seconds, if there is one.

    Pi's cache warmer acts 10 seconds or a tenth of the lifetime before the end, whichever is more.
    This comes after that, so that it is reached only where Pi has let the cache go.
    """
    if state.model is None or state.last_request is None:
        return None
    seconds = cache_lifetime(state.model).at_least
    margin = min(max(seconds / 20, 5), seconds / 4)
    return state.last_request.used_at / 1000 + seconds - margin if seconds < math.inf else None


def is_cache_cold(state: PiState, branch: Branch) -> bool:
    """Whether the next request is sure to find nothing of the context in the cache."""
    if state.model is None or not branch.reply_positions:
        return False
    position = branch.reply_positions[-1]
    reply = branch.entries[position]
    assert isinstance(reply, MessageEntry) and isinstance(reply.message, AssistantMessage)
    if f"{reply.message.provider}/{reply.message.model}" != state.model.key:
        return True
    uses = [reply.message.timestamp / 1000, *map(_renewed_at, branch.entries[position:])]
    if state.last_request:
        uses.append(state.last_request.used_at / 1000)
    return time.time() - max(uses) >= cache_lifetime(state.model).at_most


def _renewed_at(entry: Entry) -> float:
    """When the request behind this entry used the cache, if it was a refresh or a fork. Else 0."""
    if isinstance(entry, UsageEntry) and entry.kind == "cache_warm":
        return entry.seconds
    if isinstance(entry, CustomEntry) and (summary := summary_in(entry)):
        return entry.seconds - summary.duration_ms / 1000 if summary.last_read_entry_id else 0
    return 0


def _is_own_server(model: Model) -> bool:
    """Such a server keeps its cache until it needs the room. One with prices is a gateway."""
    return not model.cost.is_known and is_local(model.base_url)


def judge_fork(memory: EngineMemory, fork: Fork, answer: Answer) -> None:
    """After a fork that failed or missed the cache, 1, 2, 4 … summaries use the transcript."""
    has_hit = answer.replies[-1].cache_read >= fork.plan.prompt_tokens / 2
    if notes_in(fork, answer) is None or (fork.plan.request.reports_cache_use and not has_hit):
        memory.forks_to_skip = 2**memory.fork_failures
        memory.fork_failures += 1
    else:
        memory.forks_to_skip = memory.fork_failures = 0


def count_skipped_fork(memory: EngineMemory) -> None:
    memory.forks_to_skip = max(memory.forks_to_skip - 1, 0)


def _reports_cache_use(branch: Branch, model: Model) -> bool:
    replies = map(branch.message, branch.reply_positions[-_RECENT_REPLIES:])
    return any(
        reply.usage.cache_read or reply.usage.cache_write
        for reply in replies
        if isinstance(reply, AssistantMessage) and reply.provider == model.provider
    )
