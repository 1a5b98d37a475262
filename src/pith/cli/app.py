"""The commands and their options. Each imports its modules when it runs, to start quickly."""

import math
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from pith.cli import output
from pith.cli.settings import Settings
from pith.display import dollars, duration, short_tokens
from pith.errors import ConfigError, PithError
from pith.masking import mask
from pith.policy import files
from pith.policy.places import COMPACTION
from pith.policy.policy import STYLES, Effort, OnError, StyleName

if TYPE_CHECKING:
    from pith.api import Compacted

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
config_app = typer.Typer(help="Show or check the compaction config, or print its JSON Schema.")
app.add_typer(config_app, name="config")

_SESSION = "A session's path or id. Default: the latest session of the current folder."
SessionName = Annotated[str | None, Argument(metavar="SESSION", help=_SESSION)]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Project = Annotated[bool, Option("--project", help="Trust the settings in this folder's .pi.")]
Window = Annotated[
    int | None, Option(min=1000, metavar="N", help="The conversation model's window, in tokens.")
]


def run(arguments: list[str]) -> int:
    """The exit code: 1 for a failure, 2 for wrong usage. Either is explained in one line."""
    if arguments in ([], ["config"]):
        arguments = [*arguments, "--help"]
    try:
        return int(app(arguments, "pith", standalone_mode=False) or 0)
    except typer.TyperException as error:
        output.note(f"pith: {error.format_message()} (--help lists the options)")
        return error.exit_code
    except PithError as error:
        output.note(f"pith: {mask(str(error))}")  # A provider may echo the key that it refused.
    except OSError as error:
        output.note(f"pith: {error.filename or 'error'}: {error.strerror}")
    return 1


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        output.show(f"pith {version('pi-pith')}")
        raise typer.Exit


@app.callback()
def pith(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Context compaction for the Pi coding agent."""


@app.command()
def compact(
    session: SessionName = None,
    style: Annotated[StyleName | None, Option(help="extractive needs no Pi and no model.")] = None,
    target: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write a compacted copy for Pi to resume."),
    ] = None,
    force: Annotated[bool, Option("--force", help="Let --output replace another file.")] = False,
    instructions: Annotated[str, Option(help="What the summary should focus on.")] = "",
    model: Annotated[str | None, Option(metavar="PROVIDER/ID", help="The summarizer.")] = None,
    effort: Annotated[Effort | None, Option(help="The summarizer's thinking level.")] = None,
    prompt: Annotated[
        str | None, Option(metavar="SCOPE/NAME", help="A saved prompt. Implies --style custom.")
    ] = None,
    summary_tokens: Annotated[
        int | None, Option(min=100, metavar="N", help="The cap on a pith or extractive checkpoint.")
    ] = None,
    keep_tokens: Annotated[
        int | None, Option(min=0, metavar="N", help="How much of the end to keep as it is.")
    ] = None,
    window: Window = None,
    timeout: Annotated[
        float | None, Option(min=0.001, max=86400, metavar="SECONDS", help="For one attempt.")
    ] = None,
    on_error: Annotated[OnError | None, Option(help="What to do if the summary fails.")] = None,
    project: Project = False,
    as_json: Json = False,
) -> None:
    """Compact a session and print the checkpoint.

    The session's file is never changed. Options that are left out come from your config and from
    Pi's settings. Models are reached through Pi, with its logins.
    """
    import asyncio

    from pith.analysis.timeline import conversation_model
    from pith.api.session import Session, check_target
    from pith.budgets import Limits

    settings = Settings(project=project)
    path = settings.find_session(session)
    if target:  # A bad target must be refused before a summary is paid for.
        check_target(target, path, overwrite=force, remedy="--force")
    loaded = Session.load(path)
    recorded = conversation_model(loaded.branch)
    flags = {"model": model, "effort": effort, "prompt": prompt, "summary_tokens": summary_tokens}
    style = style or ("custom" if prompt else None)
    policy = settings.policy(
        recorded, style=style, timeout_seconds=timeout, on_error=on_error, **flags
    )
    pi, limits = settings.pi(recorded), Limits(window) if window else None
    pi = pi if keep_tokens is None else pi._replace(keep_recent_tokens=keep_tokens)

    async def compacted() -> "Compacted":
        if not STYLES[policy.style].uses_model:
            return await loaded.compact_by(policy, limits or Limits(), pi)
        from pith.cli.headless import Models

        with output.Progress() as progress:
            models = Models(recorded, loaded.thinking_level, progress)
            try:
                known = limits or await models.limits() or Limits()
                return await loaded.compact_by(policy, known, pi, models, instructions)
            finally:
                await models.pi.close()

    result = asyncio.run(compacted())
    try:
        if target:
            loaded.save(target, overwrite=force)
    finally:  # A summary that was paid for is shown even if it cannot be saved.
        _show_compacted(result, as_json)
    if target:
        if not loaded.has_folder:
            output.note("The session's folder is not here, so the copy names the current one.")
        output.note(f"Resume the copy with: pi --session {shlex.quote(str(target.absolute()))}")


def _show_compacted(result: "Compacted", as_json: bool) -> None:
    if result.fallback_reason:
        output.note(f"The summary failed, so {result.style} was used: {result.fallback_reason}")
    if result.shortfall:
        output.note(f"Excerpts stand in for the summarizer's notes, because {result.shortfall}.")
    fields = {re.sub("_(.)", lambda m: m[1].upper(), key): v for key, v in vars(result).items()}
    _report([result.summary], fields, as_json)
    if not as_json:
        sizes = f"{short_tokens(result.tokens_before)} → {short_tokens(result.tokens_after)} tokens"
        cost = [dollars(result.cost)] if result.cost else []
        how = [result.style, result.model or "no model", *cost, duration(result.duration_ms)]
        output.note(" · ".join([f"Compacted {sizes}", *how]))


@app.command()
def inspect(session: SessionName = None, project: Project = False, as_json: Json = False) -> None:
    """Plot a session's context, what fills it, and its compactions."""
    from pith.cli import reports

    reports.inspect(Settings(project=project).find_session(session), as_json=as_json)


@app.command()
def advise(
    sessions: Annotated[
        list[str] | None,
        Argument(
            metavar="SESSION|FOLDER ...",
            help=f"{_SESSION} A folder means the sessions that ran in it, or the files under it.",
        ),
    ] = None,
    window: Window = None,
    prices: Annotated[
        str | None,
        Option(
            metavar="IN,OUT,READ,WRITE",
            help="Dollars for a million tokens: input, output, cache reads and cache writes. "
            "Default: Pi's, or else what each session recorded.",
        ),
    ] = None,
    summary_seconds: Annotated[
        int | None, Option(min=0, max=86400, metavar="N", help="How long a summary takes.")
    ] = None,
    table: Annotated[
        bool, Option("--table", help="Also compare other settings, and check the cost model.")
    ] = False,
    project: Project = False,
    as_json: Json = False,
) -> None:
    """Say what sessions cost, what they could have cost, and what to set.

    They are replayed at Pi's prices, and no model is called. Nothing is saved.
    """
    from pith.analysis import advice, replay
    from pith.cli import headless, reports
    from pith.loop.cost import Prices

    settings = Settings(project=project)
    given = None if prices is None else Prices(*_four_prices(prices))
    recordings = reports.recordings(sessions or [], settings)
    priced = headless.priced_sessions(recordings, settings, window, given)
    assumed = (
        replay.Assumptions() if summary_seconds is None else replay.Assumptions(summary_seconds)
    )
    found = advice.advise(priced, assumed, all_rows=table or as_json)
    if as_json:
        output.show_json(found)
        return
    reports.show_advice(found, settings.places.path(COMPACTION))
    if table:
        reports.show_comparison(found)


def _four_prices(text: str) -> tuple[float, float, float, float]:
    with suppress(ValueError):
        prompt, reply, cache_read, cache_write = rates = list(map(float, text.split(",")))
        if all(0 <= rate < math.inf for rate in rates):
            return prompt, reply, cache_read, cache_write
    raise typer.BadParameter("give four prices, such as 3,15,0.3,3.75", param_hint="--prices")


@app.command()
def recall(
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="[SESSION|FOLDER] QUERY",
            help=f"SESSION: {_SESSION} A folder means the sessions that ran in it, or the files "
            "under it.",
            show_default=False,
        ),
    ] = None,
    entry_id: Annotated[
        str | None, Option("--id", metavar="ID", help="Print this entry in full, with no query.")
    ] = None,
    images: Annotated[
        Path | None, Option(metavar="FOLDER", help="With --id, save the entry's images here.")
    ] = None,
    dropped: Annotated[
        bool, Option("--dropped", help="Search only what compaction dropped, as the agent does.")
    ] = False,
    limit: Annotated[int, Option(min=1, metavar="N", help="The most matches to show.")] = 8,
    project: Project = False,
    as_json: Json = False,
) -> None:
    """Search a session or all of a project's, or print one entry or a file's last text."""
    from pith.cli import recall

    settings = Settings(project=project)
    if entry_id is None:
        recall.search(words or [], settings, limit, everything=not dropped, as_json=as_json)
    else:
        recall.show_entry(words or [], settings, entry_id, images, as_json=as_json)


@app.command()
def stats(
    days: Annotated[
        int | None, Option(min=1, max=36500, metavar="N", help="Only the last N days.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show what compactions inside Pi cost and saved, with their waits and failures."""
    from pith.cli import reports
    from pith.host.log import rotated

    log = Settings(project=False).places.log
    reports.stats([rotated(log), log], days, as_json=as_json)


@config_app.command("show")
def config_show(
    model: Annotated[
        str | None, Option(metavar="PROVIDER/ID", help="The conversation's model.")
    ] = None,
    project: Project = False,
    as_json: Json = False,
) -> None:
    """Show each setting, and the file that it comes from."""
    if model is not None and "/" not in model:
        raise ConfigError(f'--model is "{model}", but must be PROVIDER/ID')
    settings = Settings(project=project)
    policy, others = settings.policy(model), settings.files.model_keys
    data = {"model": model, "settings": files.describe_as_json(policy), "models": others}
    _report(files.describe(policy), data, as_json)
    if others and model is None and not as_json:
        output.note(f"These have settings of their own, which --model shows: {', '.join(others)}")


@config_app.command("check")
def config_check(project: Project = False, as_json: Json = False) -> None:
    """Check every config file, and every model's policy."""
    found = Settings(project=project).files  # This prints their warnings.
    errors = files.policy_errors(found)
    for problem in errors:
        output.note(f"pith: {problem}")
    ok = not (errors or found.warnings)  # The user meant an ignored setting to apply.
    paths = [str(path) for path in files.config_paths(found.places) if path.exists()]
    none = f"There is no config in {found.places.agent_dir}, so Pi compacts as usual."
    lines = [f"ok {path}" for path in paths] or [none]
    data = {"ok": ok, "files": paths, "errors": errors, "warnings": found.warnings}
    _report(lines if ok else [], data, as_json)
    raise typer.Exit(0 if ok else 1)


@config_app.command("schema")
def config_schema(as_json: Json = True) -> None:
    """Print the JSON Schema of compaction.json."""
    output.show_json(files.json_schema())


@app.command()
def install(
    stock: Annotated[bool, Option("--stock", help="Write no policy.")] = False,
    as_json: Json = False,
) -> None:
    """Add Pith to Pi, with the recommended policy if you have none."""
    from pith.cli import setup

    _report(*setup.install(stock), as_json)


@app.command()
def uninstall(as_json: Json = False) -> None:
    """Remove Pith from Pi. Your config and log are kept."""
    from pith.cli import setup

    _report(*setup.uninstall(), as_json)


@app.command()
def doctor(as_json: Json = False) -> None:
    """Check that Pi, Pith and the config work together."""
    from pith.host.commands.doctor import diagnose

    checks = diagnose(Settings(project=False).places)
    ok = all(check.ok for check in checks)
    _report(list(map(str, checks)), {"ok": ok, "checks": [c._asdict() for c in checks]}, as_json)
    raise typer.Exit(0 if ok else 1)


def _report(lines: list[str], data: dict[str, Any], as_json: bool) -> None:
    if as_json:
        output.show_json(data)
    elif lines:
        output.show("\n".join(lines))
