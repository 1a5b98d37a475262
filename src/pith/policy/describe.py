"""A policy in words: each resolved value, and the file that it came from."""

import json

from pith.policy.formats import InlinePrompt
from pith.policy.policy import CURRENT_MODEL, Policy, SavedPrompt

# Each policy field: its name in compaction.json, and what leaving it unset means.
FIELDS = {
    "style": ("style", ""),
    "prompt": ("prompt", "none"),
    "model": ("model", ""),
    "effort": ("effort", "the conversation's"),
    "enabled": ("auto.enabled", ""),
    "threshold": ("auto.threshold", "Pi's"),
    "background": ("auto.background", ""),
    "cooldown_turns": ("auto.cooldownTurns", ""),
    "continue_after_compact": ("auto.continueAfterCompact", ""),
    "continue_prompt": ("auto.continuePrompt", "none"),
    "instructions": ("instructions", "none"),
    "on_error": ("onError", ""),
    "summary_tokens": ("summaryTokens", "12,000, or a tenth of the window"),
    "timeout_seconds": ("timeoutSeconds", "none"),
    "recall": ("recall", ""),
}


def value_text(policy: Policy, name: str) -> str:
    match getattr(policy, name):
        case None | "":
            return FIELDS[name][1]
        case bool(switch):
            return json.dumps(switch)
        case SavedPrompt(id=prompt_id, title=title):
            return f"{prompt_id} ({title})"
        case InlinePrompt():
            return "inline"
        case float(number):
            return f"{number:g}"
        case str(text) if name in ("instructions", "continue_prompt"):
            return json.dumps(text, ensure_ascii=False)
        case value if name == "model" and value == CURRENT_MODEL:
            return "current (the conversation's)"
        case value:
            return str(value)


def source_text(policy: Policy, name: str) -> str:
    return str(policy.sources.get(name, "default"))


def describe(policy: Policy, labels: dict[str, str] | None = None) -> list[str]:
    """A line for each field, or for those that have a label."""
    labels = labels or {name: label for name, (label, _) in FIELDS.items()}
    return [
        f"{label}: {value_text(policy, name)} · {source_text(policy, name)}"
        for name, label in labels.items()
    ]
