"""`pith config show` and `pith config check`."""

from typing import Any

import typer

from pith.cli import output
from pith.cli.settings import Settings
from pith.errors import ConfigError
from pith.policy.files import config_paths, describe, policy_errors, source_text
from pith.policy.policy import FIELDS, Policy, SavedPrompt, Threshold


def show(settings: Settings, model: str | None, *, as_json: bool) -> None:
    if model is not None and "/" not in model:
        raise ConfigError(f'--model is "{model}", but must be PROVIDER/ID')
    policy, others = settings.policy(model), settings.files.model_keys
    if as_json:
        fields = {
            field.key: {"value": _value(policy, name), "source": source_text(policy, name)}
            for name, field in FIELDS.items()
        }
        output.show_json({"model": model, "settings": fields, "models": others})
        return
    output.show("\n".join(describe(policy)))
    if others and model is None:
        output.note(f"These have settings of their own, which --model shows: {', '.join(others)}")


def check(settings: Settings, *, as_json: bool) -> None:
    """A warning fails the check too, because the user meant the ignored setting to apply."""
    files = settings.files  # The first use of `files` prints their warnings.
    errors = policy_errors(files)
    ok = not (errors or files.warnings)
    paths = [str(path) for path in config_paths(files.places) if path.exists()]
    for problem in errors:
        output.note(f"pith: {problem}")
    if as_json:
        output.show_json({"ok": ok, "files": paths, "errors": errors, "warnings": files.warnings})
    elif ok:
        none = f"There is no config in {settings.places.agent_dir}, so Pi compacts as usual."
        output.show("\n".join(f"ok {path}" for path in paths) or none)
    raise typer.Exit(0 if ok else 1)


def _value(policy: Policy, name: str) -> Any:
    match getattr(policy, name):
        case Threshold() as threshold:
            return {threshold.unit: threshold.value}
        case SavedPrompt() as prompt:
            return prompt.id
        case value:
            return value
