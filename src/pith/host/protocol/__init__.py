"""The messages between bridge and engine.

`events` come from the bridge, `services` go to it, and `values` are the parts that they share.
`bridge/protocol.ts` is generated from these by `scripts/protocol`, and a test keeps it current.
"""

from functools import cache
from typing import Any, Generic, TypeVar, get_args, get_origin

from pith.session.messages import Record

VERSION = 4

R = TypeVar("R")
Json = dict[str, Any]  # An object in one of Pi's own formats.


class Message(Record, tag_field="method"):
    """It gets no answer, unless it is a `Call`. Its tag is the name of the JSON-RPC method."""


class Call(Message, Generic[R]):
    """A message that is answered with an `R`."""


@cache
def result_type(kind: type[Message]) -> Any:
    bases = getattr(kind, "__orig_bases__", ())
    return next(get_args(base)[0] for base in bases if get_origin(base) is Call)
