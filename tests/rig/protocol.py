"""The bridge's types, generated from the engine's. `scripts/protocol` writes them."""

import json
from typing import get_args

from msgspec import inspect

from pith.host.protocol import Call, Message, events, result_type, services

HEADER = """/** Generated from `host/protocol` by `scripts/protocol`. Do not edit. */
import type { Api, Model as PiModel, Usage } from "@earendil-works/pi-ai";
"""
# Pi's own formats keep Pi's types, and the bridge never looks into the engine's memory.
GIVEN = {
    "Usage": "Usage",
    "Prices": 'PiModel<Api>["cost"]',
    "Compat": 'PiModel<Api>["compat"]',
    "EngineMemory": "unknown",
}
SCALARS = {
    inspect.StrType: "string",
    inspect.IntType: "number",
    inspect.FloatType: "number",
    inspect.BoolType: "boolean",
    inspect.NoneType: "null",
    inspect.AnyType: "any",
}


class Generator:
    """The engine writes every field. The bridge may leave out those that have a default."""

    def __init__(self):
        self.declared = {}

    def type(self, info, from_engine):
        match info:
            case inspect.LiteralType():
                return " | ".join(map(json.dumps, info.values))
            case inspect.UnionType():
                return " | ".join(self.type(member, from_engine) for member in info.types)
            case inspect.ListType() | inspect.VarTupleType():
                return f"Array<{self.type(info.item_type, from_engine)}>"
            case inspect.DictType(value_type=inspect.AnyType()):
                return "any"  # One of Pi's own objects, which Pi's types describe.
            case inspect.DictType():
                return f"Partial<Record<string, {self.type(info.value_type, from_engine)}>>"
            case inspect.TupleType():
                return f"[{', '.join(self.type(item, from_engine) for item in info.item_types)}]"
            case inspect.NamedTupleType():
                items = (f"{one.name}: {self.type(one.type, from_engine)}" for one in info.fields)
                return f"[{', '.join(items)}]"
            case inspect.StructType(cls=cls) if cls.__name__ in GIVEN:
                return GIVEN[cls.__name__]
            case inspect.StructType(fields=()):
                return "{}"
            case inspect.StructType():
                return self.declare(info, from_engine)
        return SCALARS[type(info)]

    def declare(self, info, from_engine):
        """A type that goes both ways is declared as the engine writes it."""
        name = info.cls.__name__
        if from_engine or name not in self.declared:
            self.declared[name] = self.body(info, from_engine)
        return name

    def body(self, info, from_engine):
        if info.array_like:
            return f"[{', '.join(self.type(field.type, from_engine) for field in info.fields)}]"
        lines = [f"type: {json.dumps(info.tag)}"] if info.tag_field == "type" else []
        omits_defaults = info.cls.__struct_config__.omit_defaults
        for field in info.fields:
            kind = self.type(field.type, from_engine)
            if omits_defaults and not field.required:
                kind = kind.removesuffix(" | null")
            is_optional = not field.required and (omits_defaults or not from_engine)
            lines.append(f"{field.encode_name}{'?' if is_optional else ''}: {kind}")
        return "{\n" + "".join(f"\t{line};\n" for line in lines) + "}"

    def table(self, name, kinds, from_engine, has_results=True):
        rows = []
        for kind in kinds:
            row = self.type(inspect.type_info(kind), from_engine)
            if has_results:
                is_call = issubclass(kind, Call)
                result = result_type(kind) if is_call else events.LOOP_EVENTS.get(kind)
                answer = self.type(inspect.type_info(result), not from_engine)
                row = f"{{ params: {row}; result: {answer} }}"
            rows.append(f"\t{kind.__struct_config__.tag}: {row};\n")
        return f"export interface {name} {{\n{''.join(rows)}}}\n"


def typescript():
    generator = Generator()
    offered = [
        kind
        for kind in vars(services).values()
        if isinstance(kind, type) and issubclass(kind, Message) and kind not in (Message, Call)
    ]
    tables = [
        generator.table("Events", events.CALLS.values(), from_engine=False),
        generator.table("Reports", get_args(events.Report), from_engine=False, has_results=False),
        generator.table("Services", offered, from_engine=True),
    ]
    types = [f"export type {name} = {body};\n" for name, body in sorted(generator.declared.items())]
    return "\n".join([HEADER, *tables, *types])


if __name__ == "__main__":
    print(typescript(), end="")
