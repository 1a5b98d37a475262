"""The editor's question when an older extension's file overrides what the user has just set."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from pith.display import counted
from pith.errors import ConfigError
from pith.host.editor.draft import Draft, Target, Withdrawal
from pith.host.editor.editor import (
    BACK,
    DELETE_KEY,
    DISCARD,
    INHERIT,
    MODEL,
    SAVE,
    SAVE_KEY,
    STYLE,
    Editor,
    Selection,
    row_text,
    starred,
    takes_prompt,
    typed_text,
)
from pith.host.editor.prompts import pick_prompt
from pith.host.protocol.screens import CANCEL, Answer, Entry, Menu, Row
from pith.policy.compat import AUTO_COMPACT, CPT
from pith.policy.fields import Field, Option, TypedInput
from pith.policy.files import merge
from pith.policy.places import COMPACTION, Scope
from pith.policy.policy import FIELDS, Policy, Source, Threshold
from pith.policy.reading import read_bytes


async def offer_withdrawals(editor: Editor, selection: Selection, field: Field) -> None:
    """Ask about one file at a time, because withdrawing from one can uncover the next."""
    declined: set[Source] = set()
    while found := [pair for pair in _overrides(selection, field.name) if pair[0] not in declined]:
        source, policy = found[0]
        file, value = selection.source_name(source), row_text(field, getattr(policy, field.name))
        removal = _removal_row(source, file)
        menu = Menu(
            title=f"{file} overrides this",
            text=f"{field.label} stays {value} for as long as that file sets it.",
            rows=[removal, Row("keep", f"Keep {file} as it is")],
            cancel="keep",
        )
        if await editor.choose(menu) == removal.id:
            _withdraw(selection.draft, source, field.name)
        else:
            declined.add(source)


def _overrides(selection: Selection, name: str) -> Iterator[tuple[Source, Policy]]:
    """Each older file that decides the field for a selected policy, with the result."""
    draft = selection.draft
    for files in (draft.files(with_project=selection.scope == "project"), draft.files()):
        for target in selection.targets:
            if (
                not selection.is_global_defaults
                and name not in draft.policies[selection.scope][target]
            ):
                continue  # The user chose to inherit the field, from whichever file sets it.
            policy = merge(files, target)
            source = policy.sources.get(name)
            if source and source.path.name != COMPACTION and not source.implied:
                yield source, policy


def _removal_row(source: Source, file: str) -> Row:
    if source.path.name == AUTO_COMPACT:
        return Row("remove", f"Remove it from {file}", detail="Its other keys stay.")
    detail = "It cannot do without a model. What else it decides moves into the global defaults"
    ending = ", but its status format goes." if source.path.name == CPT else "."
    return Row("remove", f"Remove {file}", detail=detail + ending)


def _withdraw(draft: Draft, source: Source, name: str) -> None:
    """If the whole file goes, the other fields that it decided move into the global defaults."""
    before = merge(draft.files(with_project=False), None)
    withdrawal = Withdrawal(source, name, read_bytes(source.path))
    draft.withdrawals.append(withdrawal)
    if not withdrawal.removes_file or "global" in draft.invalid_files:
        return
    after = merge(draft.files(with_project=False), None)
    for other, origin in before.sources.items():
        is_edited = other == name or other in draft.changed_names("global", None)
        is_lost = getattr(before, other) != getattr(after, other)
        if origin.path == source.path and is_lost and not is_edited:
            draft.set("global", None, other, getattr(before, other))


# The screens that edit one policy, or several together.

RECOMMEND = Row(
    "/recommend",
    "Recommended policy",
    detail="Pith checkpoints, prepared in the background, with recall, earlier where that "
    "is cheaper, and made without a model if the summarizer fails.",
)
_REMOVE = Row("/remove", "Remove policies", detail="The models stay in Pi's catalogue.")
_INLINE = Option("custom", "Inline prompt", "The one that is written in compaction.json.")
_WRITE = Row("/write", "Edit text")


async def edit_policies(editor: Editor, selection: Selection, at: str = "") -> None:
    has_models = selection.targets != [None]
    actions = [RECOMMEND, _REMOVE] if has_models else [RECOMMEND]
    while chosen := await editor.choose(
        Menu(
            title=selection.title,
            text=_model_names(selection),
            rows=[*selection.rows(), *actions, SAVE, DISCARD, BACK],
            at=at,
            keys={DELETE_KEY: "remove"} if has_models else {},
        )
    ):
        if chosen in (_REMOVE.id, DELETE_KEY):
            selection.draft.remove(selection.scope, selection.targets)
            return
        if chosen == RECOMMEND.id:
            selection.recommend()
            at = SAVE.id
            continue
        at, field = chosen, FIELDS[chosen]
        try:
            if await _FieldScreens(editor, selection, field).edit():
                await offer_withdrawals(editor, selection, field)
        except ConfigError as error:
            editor.problem = str(error)


def _model_names(selection: Selection) -> str:
    """The first few models. A single one needs no list, because the title names it."""
    names = [target for target in selection.targets if target]
    if len(names) > 4:
        return ", ".join([*names[:4], "…"])
    return ", ".join(names) if len(names) > 1 else ""


class _FieldScreens:
    """The screens that edit one field. Each way to edit returns whether the user gave a value."""

    def __init__(self, editor: Editor, selection: Selection, field: Field) -> None:
        self._editor, self._selection, self._field = editor, selection, field
        self._title = f"{field.label} · {selection.title}"
        written = selection.values(field.name)
        self._is_mixed = len(written) > 1
        self._value = None if self._is_mixed else written[0]
        self._unset = field.unset_option if selection.is_global_defaults else Option(None, INHERIT)
        self._options = list(field.options)
        if self._unset not in self._options:
            self._options.insert(0, self._unset)

    async def edit(self) -> bool:
        if self._field.typed:
            return await self._type(self._field.typed)
        if self._field is STYLE:
            return await self._choose_style()
        if self._field is MODEL:
            return await self._choose_model()
        if self._field.is_free_text:
            return await self._write()
        return self._set_option(await self._choose())

    async def _choose(self, more: list[Row] | None = None, current: str = "") -> str | None:
        """The label of an option, or the id of one of the other rows."""
        value = self._value
        if value is None:
            current = "" if self._is_mixed else self._unset.label
        current = current or next((o.label for o in self._options if o.value == value), "")
        rows = [Row(option.label, option.label, detail=option.detail) for option in self._options]
        return await self._editor.choose(
            Menu(
                title=self._title,
                text=self._field.help,
                rows=rows + (more or []),
                at=current,
                checked=[current] if current else [],
                query="" if self._field is MODEL else None,
            )
        )

    def _option(self, label: str | None) -> Option | None:
        return next((option for option in self._options if option.label == label), None)

    def _set_option(self, label: str | None) -> bool:
        if option := self._option(label):
            self._selection.choose(self._field, option.value)
        return option is not None

    async def _type(self, typed: TypedInput) -> bool:
        def accept(text: str) -> None:
            try:
                value: Any = typed.parse(text.strip()) if text.strip() else None
                self._selection.set(self._field.name, value)
            except (ValueError, ConfigError):
                raise ConfigError(f'"{text:.40}" is not valid here.') from None

        entry = Entry(
            title=self._title,
            text=f"Enter {typed.hint}.\nBlank: {self._unset.label}.",
            value=typed_text(self._value),
        )
        if not await self._editor.enter(entry, accept):
            return False
        await self._offer_percent()
        return True

    async def _offer_percent(self) -> None:
        """A threshold of under 100 tokens is almost surely a percentage without its sign."""
        value = self._selection.values(self._field.name)[0]
        if isinstance(value, Threshold) and value.unit == "tokens" and value.value < 100:
            share = Threshold(value.value, "percent")
            rows = [Row("share", f"Yes, {share} of the window"), Row("tokens", f"No, {value}")]
            menu = Menu(title=f"Did you mean {share}?", rows=rows, cancel="keep tokens")
            if await self._editor.choose(menu) == "share":
                self._selection.set(self._field.name, share)

    async def _write(self) -> bool:
        def accept(text: str) -> None:
            self._selection.choose(self._field, text if text.strip() else self._unset.value)

        entry = Entry(
            title=self._title,
            text=f"{self._field.help}\nBlank: {self._unset.label}.",
            value=self._value or "",
            multiline=True,
        )
        chosen = await self._choose([_WRITE], _WRITE.id if self._value else "")
        if chosen == _WRITE.id:
            return await self._editor.enter(entry, accept)
        return self._set_option(chosen)

    async def _choose_style(self) -> bool:
        selection, draft = self._selection, self._selection.draft
        originals = [draft.original(selection.scope, t, "prompt") for t in selection.targets]
        if all(isinstance(prompt, dict) for prompt in originals):
            self._options.append(_INLINE)
        prompt, *others = selection.values("prompt")
        is_inline = takes_prompt(self._value) and isinstance(prompt, dict)
        highlighted = _INLINE.label if is_inline else ""
        while option := self._option(await self._choose(current=highlighted)):
            if not takes_prompt(option.value) or option is _INLINE:
                selection.choose_style(option.value)
                return True
            current = prompt if isinstance(prompt, str) and not others else ""
            if prompt_id := await pick_prompt(self._editor, selection.scope, current):
                selection.choose_style(option.value, prompt_id)
                return True
        return False

    async def _choose_model(self) -> bool:
        """Ask for the provider first, and then for one of its models."""
        catalogue, style = self._editor.catalogue, self._selection.effective_policies()[0].style
        counts = Counter(f"{catalogue.models[key].provider}/" for key in catalogue.available)
        providers = [
            Row(prefix, prefix[:-1], counted(count, "model"))
            for prefix, count in sorted(counts.items())
        ]
        key = self._value or ""
        current = next((prefix for prefix in counts if key.startswith(prefix)), "")
        while (chosen := await self._choose(providers, current)) and chosen in counts:
            keys = [key for key in catalogue.available if key.startswith(chosen)]
            menu = Menu(
                title=f"{self._field.label} · {chosen[:-1]}",
                text=catalogue.legend(style),
                rows=[replace(row, tag="") for row in catalogue.rows(keys, style)],
                at=key,
                checked=[key] if key in keys else [],
                query="",
            )
            if model := await self._editor.choose(menu):
                self._selection.set(self._field.name, model)
                return True
        return self._set_option(chosen)


# Policies by conversation model: the pickers that add, edit and remove them.

TITLE = "Policies by conversation model"
_ADD = Row("add", "Add models", detail="Give one or more models a policy of their own.")
_EDIT = Row("edit", "Edit models", detail="Change or remove policies, several at once if you like.")


def count_text(count: int) -> str:
    return f"{count} added" if count else "none"


async def edit_models(editor: Editor, scope: Scope) -> None:
    draft, at = editor.draft, ""
    while chosen := await editor.choose(
        Menu(
            title=f"{TITLE} · {scope}",
            text="A policy applies while you converse with its model.",
            rows=[
                _ADD,
                replace(_EDIT, value=count_text(len(draft.models(scope)))),
                SAVE,
                DISCARD,
                BACK,
            ],
            at=at,
        )
    ):
        at = chosen
        if targets := await _pick(editor, scope, adding=chosen == _ADD.id):
            try:
                draft.add(scope, targets)
            except ConfigError as error:
                editor.problem = str(error)
            else:
                await edit_policies(editor, Selection(draft, scope, targets))


async def _pick(editor: Editor, scope: Scope, *, adding: bool) -> list[Target]:
    answer = Answer(CANCEL)
    while True:
        menu = _picker(editor, scope, answer, adding=adding)
        answer = await editor.ask(menu)
        if answer.key == CANCEL:
            return []
        # Ctrl+S may be meant to save earlier changes, so it does not add the highlighted model.
        highlighted = [answer.value] if answer.value and answer.key != SAVE_KEY else []
        targets: list[Target] = [*(answer.checked or highlighted)]
        if answer.key != DELETE_KEY:
            return targets
        editor.draft.remove(scope, targets)
        shown = menu.views.get(answer.view, [])
        if answer.value in targets and answer.value in shown and answer.view == "Added models":
            place = shown.index(answer.value)
            neighbours = [*shown[place:], *reversed(shown[:place])]
            answer.value = next((key for key in neighbours if key not in targets), "")


def _picker(editor: Editor, scope: Scope, last: Answer, *, adding: bool) -> Menu:
    draft, catalogue = editor.draft, editor.catalogue
    added, changed = draft.models(scope), set(draft.changed_targets(scope))
    everything = list(
        dict.fromkeys([*catalogue.scoped, *catalogue.available, *added, *catalogue.models])
    )
    views = {"Scoped models": catalogue.scoped, "All models": everything}
    style = merge(draft.files(), None).style
    rows = catalogue.rows(everything, style)
    marked = changed.union(added)
    for place, row in enumerate(rows):
        if row.id in marked:
            state = " added" if row.id in draft.policies[scope] else " removed"
            rows[place] = replace(row, tag=starred(row.tag + state, row.id in changed))
    return Menu(
        title=f"{(_ADD if adding else _EDIT).label} · {scope}",
        text=catalogue.legend(style),
        rows=rows,
        views=views if adding else {"Added models": added, **views},
        multiple=True,
        keys={} if adding else {DELETE_KEY: "remove"},
        at=last.value,
        query=last.query,
        view=last.view,
    )
