"""The screens that edit one policy, or several together: a row for each field, and its editing."""

from typing import Any

from msgspec.structs import replace

from pith.errors import ConfigError
from pith.host.editor.catalogue import LEGEND
from pith.host.editor.draft import Draft, Selection, starred
from pith.host.editor.editor import BACK, DISCARD, SAVE, Editor
from pith.host.editor.prompts import CREATE, edit_prompt, prompt_rows
from pith.host.protocol.screens import Entry, Menu, Row
from pith.policy import policy
from pith.policy.compat import command_that_changes
from pith.policy.files import Target
from pith.policy.places import COMPACTION
from pith.policy.policy import FIELDS, STYLES, Field, Option, Policy, Source, Threshold
from pith.policy.prompts import parse_prompt

DELETE_KEY = "delete"
STYLE, MODEL = FIELDS["style"], FIELDS["model"]
# The most used rows come first. Any other field follows, in the order in which it is declared.
_FIRST_ROWS = ("style", "model", "effort", "enabled", "threshold", "instructions", "on_error")
EDITABLE = [FIELDS[name] for name in dict.fromkeys([*_FIRST_ROWS, *FIELDS]) if FIELDS[name].label]

_REMOVE = Row("/remove", "Remove policies", detail="The models stay in Pi's catalogue.")
_WRITE = Row("/write", "Edit text")
_INHERIT = Option(None, "Inherit")
_CUSTOM = STYLES["custom"]
_INLINE = Option(_CUSTOM.name, "Inline prompt", "The one that is written in compaction.json.")


async def edit_policies(editor: Editor, selection: Selection, at: str = "") -> None:
    models = [target for target in selection.targets if target]
    names = ", ".join([*models[:4], "…"] if models[4:] else models)
    while chosen := await editor.choose(
        Menu(
            title=selection.title,
            text=names if models[1:] else "",  # The title names a single one.
            rows=[*_rows(selection), *([_REMOVE] if models else []), SAVE, DISCARD, BACK],
            at=at,
            keys={DELETE_KEY: "remove"} if models else {},
        )
    ):
        if chosen in (_REMOVE.id, DELETE_KEY):
            selection.remove()
            return
        at = chosen
        try:
            await _FieldScreens(editor, selection, FIELDS[chosen]).edit()
            editor.problem = _overrides(selection, FIELDS[chosen].name)
        except ConfigError as error:
            editor.problem = str(error)


def _overrides(selection: Selection, name: str) -> str:
    """Which older extensions' files override what is set here, and how to change them."""
    draft, lines = selection.draft, []
    for target in selection.targets:
        source = draft.effective(target).sources.get(name)
        is_chosen = selection.is_global_defaults or name in draft.policies[target]
        if is_chosen and source and source.path.name != COMPACTION and not source.implied:
            command = command_that_changes(draft.places, source, name)
            advice = f"{command} changes it." if command else f"Change it in {source.path}."
            lines.append(f"{_source_name(draft, source)} overrides this value. {advice}")
    return "\n".join(dict.fromkeys(lines))


def _rows(selection: Selection) -> list[Row]:
    draft, targets = selection
    changed = {name for target in targets for name in draft.changed_names(target)}
    if "prompt" in changed:  # The prompt is shown in the row of the style.
        changed.add("style")
    policies, rows = {target: draft.effective(target) for target in targets}, []
    for field in EDITABLE:
        cells = [_cell(selection, field, target, merged) for target, merged in policies.items()]
        values, effects = map(set, zip(*cells, strict=True))
        row = Row(field.name, starred(field.label, field.name in changed), detail=field.help)
        if len(values) > 1 or len(selection.values(field.name)) > 1:
            row = replace(row, value="Mixed")
        elif effects == {""}:
            row = replace(row, value=values.pop())
        else:
            effect = effects.pop() if len(effects) == 1 else "differs by model"
            detail = f"In effect: {effect}\n{field.help}"
            row = replace(row, value=values.pop(), note=f"→ {effect}", detail=detail)
        rows.append(row)
    return rows


def _cell(selection: Selection, field: Field, target: Target, merged: Policy) -> tuple[str, str]:
    """What one policy holds, and what applies and where it comes from, if that is not the same."""
    draft, inherits = selection.draft, not selection.is_global_defaults
    values, source = draft.policies[target], merged.sources.get(field.name)
    written = _text(draft, field, values.get(field.name), values.get("prompt", merged.prompt))
    if inherits and field.name not in values:
        written = _INHERIT.label
    if source is None:
        return written, f"{field.built_in_label} · built in" if inherits else ""
    if source == Source(draft.path, target):
        return written, ""
    text = _text(draft, field, getattr(merged, field.name), merged.prompt)
    return written, f"{text if len(text) < 40 else text[:30] + '…'} · {_source_name(draft, source)}"


def _text(draft: Draft, field: Field, value: Any, prompt: Any) -> str:
    if value is None:
        return field.built_in_label
    if field is STYLE and STYLES[value].takes_prompt:
        if not isinstance(prompt, str):
            return _INLINE.label if prompt else "Saved prompt: none chosen"
        if prompt not in draft.prompts:
            return f"Saved prompt: {prompt} (missing)"
        return f"Saved prompt: {parse_prompt(prompt, draft.prompts[prompt]).title}"
    if label := next((option.label for option in field.options if option.value == value), None):
        return label
    if field.typed and field.typed.unit:
        return f"{value:,} {field.typed.unit.removesuffix('s' if value == 1 else '')}"
    return " ".join(str(value).split())[:200]


def _source_name(draft: Draft, source: Source) -> str:
    is_global = source.path.parent == draft.places.agent_dir
    if source.path.name == COMPACTION:
        kind = "policy" if source.model_key else "defaults"
        return f"{'global' if is_global else 'project'} {kind}"
    return source.path.name if is_global else f".pi/{source.path.name}"


class _FieldScreens:
    """The screens that edit one field."""

    def __init__(self, editor: Editor, selection: Selection, field: Field) -> None:
        self._editor, self._selection, self._field = editor, selection, field
        self._title = f"{field.label} · {selection.title}"
        written = selection.values(field.name)
        self._is_mixed = len(written) > 1
        self._value = None if self._is_mixed else written[0]
        built_in = Option(None, field.unset_label or "Default")
        self._unset = built_in if selection.is_global_defaults else _INHERIT
        self._options = {option.label: option for option in (self._unset, *field.options)}

    async def edit(self) -> None:
        if self._field.typed:
            await self._type(self._field.typed)
        elif self._field is STYLE:
            await self._choose_style()
        elif self._field is MODEL:
            await self._choose_model()
        elif self._field.accepts is policy.AnyText:
            await self._write()
        else:
            self._set_option(await self._choose())

    async def _choose(self, *more: Row, current: str = "", text: str = "") -> str:
        """The label of an option, or the id of one of the other rows. It is empty for none."""
        options, value = self._options.values(), self._value
        if value is None:
            current = "" if self._is_mixed else self._unset.label
        current = current or next((o.label for o in options if o.value == value), "")
        menu = Menu(
            title=self._title,
            text=text or self._field.help,
            rows=[*(Row(o.label, o.label, detail=o.detail) for o in options), *more],
            at=current,
            checked=[current] if current else [],
            query="" if self._field is MODEL else None,
        )
        return await self._editor.choose(menu) or ""

    def _set(self, value: Any) -> None:
        self._selection.set(**{self._field.name: value})

    def _set_option(self, label: str) -> None:
        if option := self._options.get(label):
            self._set(option.value)

    async def _type(self, typed: policy.TypedInput) -> None:
        def accept(text: str) -> None:
            try:
                self._set(typed.parse(text.strip()) if text.strip() else None)
            except (ValueError, ConfigError):
                raise ConfigError(f'"{text:.40}" is not valid here.') from None

        value = "" if self._value is None else self._value
        if isinstance(value, Threshold):
            value = f"{value.value}%" if value.unit == "percent" else value.value
        text = f"Enter {typed.hint}.\nBlank: {self._unset.label}."
        await self._editor.enter(Entry(title=self._title, text=text, value=str(value)), accept)

    async def _write(self) -> None:
        def accept(text: str) -> None:
            self._set(text if text.strip() else None)

        chosen = await self._choose(_WRITE, current=_WRITE.id if self._value else "")
        if chosen == _WRITE.id:
            text = f"{self._field.help}\nBlank: {self._unset.label}."
            entry = Entry(title=self._title, text=text, value=self._value or "", multiline=True)
            await self._editor.enter(entry, accept)
        else:
            self._set_option(chosen)

    async def _choose_style(self) -> None:
        """The custom style is offered as each of its prompts."""
        draft, targets = self._selection
        del self._options[_CUSTOM.label]
        if all(isinstance(draft.original(t).get("prompt"), policy.InlinePrompt) for t in targets):
            self._options[_INLINE.label] = _INLINE
        prompt, *others = self._selection.values("prompt")
        is_saved = self._value == _CUSTOM.name and isinstance(prompt, str) and not others
        chosen = await self._choose(*prompt_rows(draft), CREATE, current=prompt if is_saved else "")
        if chosen == CREATE.id:
            chosen = await edit_prompt(self._editor, None) or ""
        if chosen in draft.prompts:
            self._selection.choose_style(_CUSTOM.name, chosen)
        elif option := self._options.get(chosen):
            self._selection.choose_style(option.value)

    async def _choose_model(self) -> None:
        catalogue = self._editor.catalogue
        rows = catalogue.rows(catalogue.available)
        current = next((row.id for row in rows if row.id == self._value), "")
        chosen = await self._choose(*rows, current=current, text=LEGEND)
        if chosen in catalogue.available:
            self._set(chosen)
        else:
            self._set_option(chosen)
