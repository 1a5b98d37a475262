"""The policy fields that have a row in the editor, and their values as text."""

from typing import Any

from pith.policy.fields import Field
from pith.policy.policy import FIELDS, Threshold
from pith.policy.styles import STYLES, StyleName

INHERIT, MIXED = "Inherit", "Mixed"
STYLE, MODEL = FIELDS["style"], FIELDS["model"]

# The most used rows come first. Any other field follows, in the order in which it is declared.
_FIRST_ROWS = (
    "style",
    "model",
    "effort",
    "enabled",
    "threshold",
    "instructions",
    "on_error",
    "background",
    "recall",
    "summary_tokens",
    "timeout_seconds",
)
EDITABLE = [FIELDS[name] for name in dict.fromkeys([*_FIRST_ROWS, *FIELDS]) if FIELDS[name].label]


def takes_prompt(style: StyleName | None) -> bool:
    return style is not None and STYLES[style].takes_prompt


def row_text(field: Field, value: Any) -> str:
    if value is None:
        return field.unset_option.label
    if label := next((option.label for option in field.options if option.value == value), None):
        return label
    if field.typed and field.typed.unit:
        unit = field.typed.unit.removesuffix("s") if value == 1 else field.typed.unit
        return f"{value:,} {unit}"
    return " ".join(str(value).split())[:200]


def typed_text(value: Any) -> str:
    """The text that a user would type to give this value."""
    if isinstance(value, Threshold):
        return f"{value.value}%" if value.unit == "percent" else str(value.value)
    return "" if value is None else str(value)
