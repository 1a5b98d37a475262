"""What a policy's field is declared with: the kinds of value, and how the editor offers them.

The description of each kind completes the sentence "It must be ...", because errors quote it.
"""

import dataclasses
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, get_args

from msgspec import Meta, Struct, UnsetType

T = TypeVar("T")
Omittable: TypeAlias = T | UnsetType  # The key may be left out, but its value may not be null.

Effort = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]
OnError = Literal["cancel", "default", "extractive"]
Background = bool | Literal["auto"]
Recall = bool | Literal["project"]

PROMPT_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]*"
_MODEL_KEY = r"[^/\s][^/]*/.+"  # A provider's name may hold spaces, and a model's id slashes.
MODEL_CHOICE = f"^(current|{_MODEL_KEY})$"


def one_of(literal: Any) -> Meta:
    return Meta(description="one of " + ", ".join(f'"{word}"' for word in get_args(literal)))


Switch = Annotated[bool, Meta(description="true or false")]
AnyText = Annotated[str, Meta(description="a string")]
NonBlankText = Annotated[str, Meta(pattern=r"\S", description="a string that is not empty")]
Turns = Annotated[int, Meta(ge=0, description="a whole number of turns, 0 or more")]
ThinkingLevel = Annotated[Effort, one_of(Effort)]
Percent = Annotated[float, Meta(gt=0, lt=100, description="a number between 0 and 100, such as 80")]
Tokens = Annotated[int, Meta(gt=0, lt=2**53, description="a whole number above 0, such as 100000")]
Seconds = Annotated[float, Meta(gt=0, le=86400, description="a number above 0, up to 86400")]
ModelKey = Annotated[str, Meta(pattern=f"^{_MODEL_KEY}$", description='"provider/model-id"')]
ModelChoice = Annotated[
    str, Meta(pattern=MODEL_CHOICE, description='"current" or "provider/model-id"')
]


class Strict(Struct, rename="camel", forbid_unknown_fields=True):
    """A JSON object in which an unknown key is an error."""


class Lenient(Struct, rename="camel"):
    """A JSON object in which an unknown key is ignored."""


class InlinePrompt(Strict):
    """The system prompt and the summary instructions of the custom style."""

    system: Annotated[NonBlankText, Meta(title="The summarizer's system prompt")]
    summary: Annotated[NonBlankText, Meta(title="What to ask for after the conversation")]


PromptChoice = Annotated[
    Annotated[str, Meta(pattern=f"^(global|project)/{PROMPT_NAME}$")] | InlinePrompt,
    Meta(description='"global/name", "project/name" or {"system": "…", "summary": "…"}'),
]


class Option(Struct, frozen=True):
    """A value that the editor offers in a list."""

    value: Any
    label: str
    detail: str = ""


ON, OFF = Option(True, "On"), Option(False, "Off")


class TypedInput(Struct, frozen=True):
    """How the editor reads a value that the user types."""

    hint: str  # Completes the sentence "Enter ...".
    parse: Callable[[str], Any]  # Raises ValueError. It need not check the field's limits.
    unit: str = ""  # A plural noun, shown after the number.


class Field(Struct, frozen=True, kw_only=True):
    name: str  # The attribute of `Policy`.
    default: Any
    key: str  # In compaction.json, such as "recall", or "auto.enabled" inside the "auto" object.
    accepts: Any = None  # The kind of value. The threshold has a key for each kind instead.
    help: str  # For the editor and the schema.
    unset_text: str = ""  # What `pith config show` prints for a value that is None or empty.

    # The rest is for the editor.
    label: str = ""  # A field without a label has no row.
    options: tuple[Option, ...] = ()
    typed: TypedInput | None = None
    unset_label: str = ""  # Needed unless the default is shown as one of the options.

    @property
    def unset_option(self) -> Option:
        """The option that stands for the field when no file sets it."""
        if self.unset_label:
            return Option(None, self.unset_label)
        return next(option for option in self.options if option.value == self.default)


def declare(*, default: T, **attributes: Any) -> T:
    """Declare a field in the body of `Policy`. The arguments are the attributes of `Field`."""
    return dataclasses.field(default=default, metadata=attributes)


def parse_tokens(text: str) -> float:
    if not (match := re.fullmatch(r"(.*?)\s*([km]?)\s*(?:tokens?)?", text.lower())):
        raise ValueError(text)
    return parse_number(match[1], {"": 1, "k": 1000, "m": 10**6}[match[2]])


def parse_number(text: str, factor: int = 1) -> float:
    if not re.fullmatch(r"[0-9]{1,3}(?:,[0-9]{3})+|[0-9]*\.?[0-9]+", text.strip()):
        raise ValueError(text)
    # With floats, 1.1k would come out near 1100 and be refused as a fraction.
    number = Decimal(text.replace(",", "")) * factor
    return int(number) if number == int(number) else float(number)
