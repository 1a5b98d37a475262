"""What the declaration of a policy field consists of. The declarations are in `policy.py`."""

import dataclasses
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, Literal, TypeVar

from msgspec import Struct

T = TypeVar("T")

_NUMBER = r"([0-9]{1,3}(?:,[0-9]{3})+|[0-9]*\.?[0-9]+)"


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


class UnitKey(Struct, frozen=True):
    """One of the keys of a field that compaction.json spells differently for each unit."""

    unit: Literal["percent", "tokens"]
    key: str
    accepts: Any
    title: str


class Field(Struct, frozen=True, kw_only=True):
    name: str  # The attribute of `Policy`.
    default: Any

    # In compaction.json and its schema

    key: str  # Such as "recall", or "auto.enabled" for a key inside the "auto" object.
    accepts: Any = None  # The type and its limits, as in `values.py`.
    title: str = ""  # What the field is for.
    unit_keys: tuple[UnitKey, ...] = ()  # If there are any, the file has these in place of `key`.

    # In `pith config show` and `/compaction-settings show`

    unset_text: str = ""  # Shown for a value that is None or empty.

    # In the editor

    label: str = ""  # A field without a label has no row.
    help: str = ""
    options: tuple[Option, ...] = ()
    typed: TypedInput | None = None
    is_free_text: bool = False  # Any text can be written, besides the options.
    unset_label: str = ""  # Needed unless the default is shown as one of the options.

    @property
    def group(self) -> str:
        """The object inside a policy that holds the key. It is empty for the policy itself."""
        return self.key.rpartition(".")[0]

    @property
    def key_in_group(self) -> str:
        return self.key.rpartition(".")[2]

    @property
    def unset_option(self) -> Option:
        """The option that stands for the field when no file sets it."""
        if self.unset_label:
            return Option(None, self.unset_label)
        return next(option for option in self.options if option.value == self.default)


def declare(*, default: T, **attributes: Any) -> T:
    """Declare a field in the body of `Policy`. The arguments are the attributes of `Field`."""
    return dataclasses.field(default=default, metadata=attributes)


def declared_fields(policy_class: Any) -> dict[str, Field]:
    return {
        attribute.name: Field(name=attribute.name, default=attribute.default, **attribute.metadata)
        for attribute in dataclasses.fields(policy_class)
        if attribute.metadata
    }


def parse_tokens(text: str) -> float:
    if not (match := re.fullmatch(r"(.*?)\s*([km]?)\s*(?:tokens?)?", text.lower())):
        raise ValueError(text)
    return parse_number(match[1], {"": 1, "k": 1000, "m": 10**6}[match[2]])


def parse_number(text: str, factor: int = 1) -> float:
    if not re.fullmatch(_NUMBER, text.strip()):
        raise ValueError(text)
    # With floats, 1.1k would come out near 1100 and be refused as a fraction.
    number = Decimal(text.replace(",", "")) * factor
    return int(number) if number == int(number) else float(number)
