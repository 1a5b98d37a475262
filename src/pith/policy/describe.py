"""A policy in words: each resolved value, and the file that it came from."""

import json

from pith.policy.policy import CURRENT_MODEL, FIELDS, Policy, SavedPrompt
from pith.policy.values import InlinePrompt


def value_text(policy: Policy, name: str) -> str:
    match getattr(policy, name):
        case None | "":
            return FIELDS[name].unset_text
        case bool(switch):
            return json.dumps(switch)
        case SavedPrompt(id=prompt_id, title=title):
            return f"{prompt_id} ({title})"
        case InlinePrompt():
            return "inline"
        case float(number):
            return f"{number:g}"
        case str(text) if FIELDS[name].is_free_text:
            return json.dumps(text, ensure_ascii=False)
        case value if name == "model" and value == CURRENT_MODEL:
            return "current (the conversation's)"
        case value:
            return str(value)


def source_text(policy: Policy, name: str) -> str:
    return str(policy.sources.get(name, "default"))


def describe(policy: Policy, labels: dict[str, str] | None = None) -> list[str]:
    """A line for each field. With `labels`, only the fields in it are listed, by those labels."""
    labels = labels or {name: field.key for name, field in FIELDS.items()}
    return [
        f"{label}: {value_text(policy, name)} · {source_text(policy, name)}"
        for name, label in labels.items()
    ]
