"""The kinds of value that config files hold, with their limits.

Each description completes the sentence "It must be ...", because errors quote it.
"""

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
