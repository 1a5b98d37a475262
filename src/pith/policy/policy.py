"""The one policy that all config files resolve to, and the declaration of each of its fields.

A field is declared here and nowhere else. Its validation, its entry in the JSON Schema, its line
in `pith config show` and its row in the editor all follow from the declaration.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, TypeVar, get_args

from msgspec import Meta, Struct, UnsetType

from pith.policy.places import Scope

T = TypeVar("T")
Omittable: TypeAlias = T | UnsetType  # The key may be left out, but its value may not be null.
Values = dict[str, Any]  # By `Policy`'s field names. A field that is not set is left out.

StyleName = Literal["native", "claude-code", "codex", "custom", "pith", "extractive"]
Effort = Literal["off", "minimal", "low", "medium", "high", "xhigh", "max"]
OnError = Literal["cancel", "default", "extractive"]
Background = bool | Literal["auto"]
Recall = bool | Literal["project"]

CURRENT_MODEL = "current"
PROMPT_NAME = r"[A-Za-z0-9][A-Za-z0-9_-]*"
_MODEL_KEY = r"[^/\s][^/]*/.+"  # A provider's name may hold spaces, and a model's id slashes.
MODEL_CHOICE = f"^(current|{_MODEL_KEY})$"


def one_of(literal: Any) -> Meta:
    return Meta(description="one of " + ", ".join(f'"{word}"' for word in get_args(literal)))


# Each description completes the sentence "It must be ...", because errors quote it.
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
    unset_text: str = "none"  # What `pith config show` prints for a value that is None or empty.

    # The rest is for the editor.
    label: str = ""  # A field without a label has no row.
    options: tuple[Option, ...] = ()
    typed: TypedInput | None = None
    unset_label: str = ""  # Needed unless the default is shown as one of the options.

    @property
    def built_in_label(self) -> str:
        """What applies when no file sets the field."""
        return self.unset_label or next(o.label for o in self.options if o.value == self.default)


def declare(*, default: T, **attributes: Any) -> T:
    """Declare a field in the body of `Policy`. The arguments are the attributes of `Field`."""
    return field(default=default, metadata=attributes)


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


class Style(NamedTuple):
    """Code asks this record what a style does, and does not test its name."""

    name: StyleName
    label: str
    description: str
    # What a model is asked: Pi's own summary request, a system prompt, notes, or nothing at all.
    request: Literal["pi", "prompt", "notes"] | None
    # The user supplies the system prompt. Otherwise it is the prompt file with the style's name.
    takes_prompt: bool = False
    # Code puts the result together, with the user's words and the files, under `summaryTokens`.
    is_checkpoint: bool = False

    @property
    def uses_model(self) -> bool:
        return self.request is not None


_STYLES = (
    Style("native", "Native Pi", "Pi's own prompt and format.", "pi"),
    Style("claude-code", "Claude Code-style", "A long account of the work so far.", "prompt"),
    Style("codex", "Codex-style", "A short note on progress and next steps.", "prompt"),
    Style("custom", "Saved prompt", "A Markdown file of your own.", "prompt", takes_prompt=True),
    Style("pith", "Pith checkpoint", "Notes, your words and files.", "notes", is_checkpoint=True),
    Style("extractive", "Extractive checkpoint", "No model is called.", None, is_checkpoint=True),
)
STYLES = {style.name: style for style in _STYLES}


class Threshold(NamedTuple):
    value: float
    unit: Literal["percent", "tokens"]

    @classmethod
    def parse(cls, text: str) -> "Threshold":
        if text.endswith("%"):
            return cls(parse_number(text[:-1]), "percent")
        return cls(parse_tokens(text), "tokens")

    def tokens(self, window: int) -> int:
        return round(window * self.value / 100 if self.unit == "percent" else self.value)

    def __str__(self) -> str:
        return f"{self.value:g}%" if self.unit == "percent" else f"{self.value:,} tokens"


class Source(NamedTuple):
    """Where a value was written."""

    path: Path
    model_key: str | None = None  # The key under `models`, for a per-model value.
    implied: bool = False  # The file does not state the value, but its format implies it.

    def __str__(self) -> str:
        place = f"{self.path}, models[{self.model_key}]" if self.model_key else str(self.path)
        return f"implied by {place}" if self.implied else place


class Layer(NamedTuple):
    """The values that one part of one file sets: its defaults, or its entry for a model."""

    scope: Scope
    source: Source
    values: Values


class SavedPrompt(NamedTuple):
    id: str  # "global/name" or "project/name"
    title: str
    description: str
    body: str


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The defaults are stock Pi. None stands for "as Pi or the conversation has it"."""

    style: StyleName = declare(
        default="native",
        key="style",
        accepts=Annotated[StyleName, one_of(StyleName)],
        label="Compaction style",
        help="The kind of summary that replaces the history.",
        options=tuple(Option(s.name, s.label, s.description) for s in STYLES.values()),
    )
    # A saved prompt is loaded only for a style that takes a prompt, and is otherwise just its id.
    # The editor has no row for this field, because the prompt is chosen together with the style.
    prompt: InlinePrompt | SavedPrompt | str | None = declare(
        default=None,
        key="prompt",
        accepts=PromptChoice,
        help="The prompt of the custom style.",
    )
    model: str = declare(
        default=CURRENT_MODEL,
        key="model",
        accepts=ModelChoice,
        label="Compaction model",
        help="The model that reads the history and writes the summary.",
        options=(Option(CURRENT_MODEL, "Use conversation model"),),
    )
    effort: Effort | None = declare(
        default=None,
        key="effort",
        accepts=ThinkingLevel,
        unset_text="the conversation's, or low for notes",
        label="Reasoning effort",
        help="The summarizer's thinking level, or the nearest that it has.",
        options=tuple(Option(level, level) for level in get_args(Effort)),
        unset_label="Use conversation effort",
    )
    enabled: bool = declare(
        default=True,
        key="auto.enabled",
        accepts=Switch,
        label="Automatic compaction",
        help="At the threshold and on overflow. If Pi's own switch is off, it wins.",
        options=(ON, OFF),
        unset_label="Use Pi setting",
    )
    threshold: Threshold | None = declare(
        default=None,
        key="auto.threshold",
        unset_text="Pi's",
        label="Context threshold",
        help="Compaction starts when the context reaches this size.",
        typed=TypedInput(
            "a share below 100%, such as 80%, or whole tokens, such as 100000, 100k or 1.5m",
            Threshold.parse,
        ),
        unset_label="Use Pi threshold",
    )
    background: Background = declare(
        default=False,
        key="auto.background",
        accepts=Annotated[Background, Meta(description='true, false or "auto"')],
        label="Background summary",
        help="Summarize while the agent works, so that it does not wait.",
        options=(OFF, ON, Option("auto", "Auto", "On, unless both models share one local server.")),
    )
    save_cost: bool = declare(
        default=False,
        key="auto.saveCost",
        accepts=Switch,
        label="Save cost",
        help="Compact from 100k tokens where that is cheaper, and after the cache has expired.",
        options=(OFF, ON),
    )
    cooldown_turns: int = declare(
        default=1,
        key="auto.cooldownTurns",
        accepts=Turns,
        label="Cooldown",
        help="The least number of turns between two automatic compactions.",
        typed=TypedInput("a whole number of turns, 0 or more", parse_number, "turns"),
        unset_label="1 turn",
    )
    continue_after_compact: bool = declare(
        default=True,
        key="auto.continueAfterCompact",
        accepts=Switch,
        label="After compaction",
        help="What a run does when a compaction falls in the middle of it.",
        options=(Option(True, "Continue the run"), Option(False, "End the run")),
    )
    continue_prompt: str = declare(
        default="",
        key="auto.continuePrompt",
        accepts=AnyText,
        label="Continue prompt",
        help="Sent to the agent when a run goes on after a compaction.",
        options=(Option("", "No message"),),
    )
    instructions: str = declare(
        default="",
        key="instructions",
        accepts=AnyText,
        label="Summary instructions",
        help="Sent with every summary request, ahead of those of /compact.",
        options=(Option("", "No additional instructions"),),
    )
    on_error: OnError = declare(
        default="cancel",
        key="onError",
        accepts=Annotated[OnError, one_of(OnError)],
        label="On failure",
        help="What happens when the summary cannot be made.",
        options=(
            Option("cancel", "Cancel compaction", "The history stays as it is."),
            Option("default", "Use Pi default", "Pi compacts, with the conversation model."),
            Option("extractive", "Extractive checkpoint", "Pith compacts without a model."),
        ),
    )
    summary_tokens: int | None = declare(
        default=None,
        key="summaryTokens",
        accepts=Annotated[
            int, Meta(ge=100, lt=2**53, description="a whole number of tokens, 100 or more")
        ],
        unset_text="20,000 (extractive: 12,000), or a tenth of the window",
        label="Checkpoint size",
        help="The cap on a Pith or extractive checkpoint. "
        "Automatic is 20k for Pith and 12k for extractive, less in a small window.",
        typed=TypedInput("100 tokens or more, such as 8000 or 8k", parse_tokens, "tokens"),
        unset_label="Automatic",
    )
    timeout_seconds: float | None = declare(
        default=None,
        key="timeoutSeconds",
        accepts=Seconds,
        label="Time limit",
        help="For one attempt at a summary, with all its requests.",
        typed=TypedInput("seconds, above 0 and up to 86400", parse_number, "seconds"),
        unset_label="No limit",
    )
    recall: Recall = declare(
        default=False,
        key="recall",
        accepts=Annotated[Recall, Meta(description='true, false or "project"')],
        label="Recall tool",
        help="Lets the agent search the dropped history.",
        options=(
            OFF,
            ON,
            Option("project", "Whole project", "Other sessions too, whichever provider they used."),
        ),
    )

    # The attributes below are not settings: they are worked out as the files are merged.

    # Whether an effort that the model lacks is an error. Otherwise it is clamped.
    exact_effort: bool = False
    # Where each field was set, by its name. A field that no file sets has no source.
    sources: dict[str, Source] = field(default_factory=dict, compare=False)


FIELDS = {
    declared.name: Field(name=declared.name, default=declared.default, **declared.metadata)
    for declared in fields(Policy)
    if declared.metadata
}
