"""What is known of the provider's prompt cache, and so whether a fork is worth sending."""

import math
import os
import time

from pith.compaction.fork import ForkPlan, WarmRequest
from pith.compaction.notes.writing import notes_in
from pith.compaction.summarizer import Answer
from pith.host.protocol.values import EngineMemory, Model, PiState
from pith.host.servers import is_local
from pith.policy.policy import CURRENT_MODEL, Policy
from pith.session.branch import Branch
from pith.session.messages import AssistantMessage

ASSUMED_SECONDS = 300  # For a model whose cache lifetime Pi does not know.
_RECENT_REPLIES = 5


def cache_seconds(model: Model) -> float:
    """How long an unused entry lasts. A local server keeps it until it needs the room."""
    retention = "long" if os.environ.get("PI_CACHE_RETENTION") == "long" else "short"
    if seconds := (model.prompt_cache or {}).get(retention):
        return seconds
    return math.inf if is_local(model.base_url) else ASSUMED_SECONDS


def warm_request(
    state: PiState, policy: Policy, memory: EngineMemory, branch: Branch
) -> WarmRequest | None:
    """The last request, if the summarizer would find it in the cache."""
    model, last = state.model, state.last_request
    if model is None or last is None or memory.forks_to_skip:
        return None
    is_same_model = last.model == model.key and policy.model in (CURRENT_MODEL, model.key)
    is_same_effort = last.thinking_level == (policy.effort or state.thinking_level)
    if not (is_same_model and is_same_effort):
        return None
    is_reported = _reports_cache_use(branch, model)
    # Some local servers cache without saying so.
    has_cache = is_reported or is_local(model.base_url)
    if not has_cache or time.time() - last.used_at / 1000 >= cache_seconds(model):
        return None
    return WarmRequest(last.number, last.leaf_id, model.api, model.limits, is_reported)


def judge_fork(memory: EngineMemory, plan: ForkPlan, answer: Answer) -> None:
    """After a fork that failed or missed the cache, 1, 2, 4 … summaries use the transcript."""
    has_hit = answer.replies[-1].cache_read >= plan.prompt_tokens / 2
    if notes_in(answer) is None or (plan.request.reports_cache_use and not has_hit):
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
