"""The commands and their options. Each imports its modules when it runs, to start quickly."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from pith.cli import output
from pith.cli.locate import find_session
from pith.cli.settings import Settings
from pith.errors import PithError
from pith.masking import mask
from pith.policy.fields import Effort, OnError
from pith.policy.policy import StyleName

if TYPE_CHECKING:
    from pith.cli.setup import Report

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
    from pith.cli import compact

    settings = Settings(project=project)
    flags = {
        "style": style or ("custom" if prompt else None),
        "model": model,
        "effort": effort,
        "prompt": prompt,
        "summary_tokens": summary_tokens,
        "timeout_seconds": timeout,
        "on_error": on_error,
    }
    order = compact.Options(flags, instructions, keep_tokens, window, target, force)
    compact.run(find_session(session, settings), settings, order, as_json=as_json)


@app.command()
def inspect(session: SessionName = None, project: Project = False, as_json: Json = False) -> None:
    """Plot a session's context, what fills it, and its compactions."""
    from pith.cli import inspect

    inspect.run(find_session(session, Settings(project=project)), as_json=as_json)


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
    from pith.cli import advise

    options = advise.Options(window, prices, summary_seconds, table)
    advise.run(sessions or [], Settings(project=project), options, as_json=as_json)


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
        recall.open_entry(words or [], settings, entry_id, images, as_json=as_json)


@app.command()
def stats(
    days: Annotated[
        int | None, Option(min=1, max=36500, metavar="N", help="Only the last N days.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show what compactions inside Pi cost and saved, with their waits and failures."""
    from pith.cli import stats

    stats.run(Settings(project=False).places.log, days, as_json=as_json)


@config_app.command("show")
def config_show(
    model: Annotated[
        str | None, Option(metavar="PROVIDER/ID", help="The conversation's model.")
    ] = None,
    project: Project = False,
    as_json: Json = False,
) -> None:
    """Show each setting, and the file that it comes from."""
    from pith.cli import config

    config.show(Settings(project=project), model, as_json=as_json)


@config_app.command("check")
def config_check(project: Project = False, as_json: Json = False) -> None:
    """Check every config file, and every model's policy."""
    from pith.cli import config

    config.check(Settings(project=project), as_json=as_json)


@config_app.command("schema")
def config_schema(as_json: Json = True) -> None:
    """Print the JSON Schema of compaction.json."""
    from pith.policy.files import json_schema

    output.show_json(json_schema())


@app.command()
def install(
    stock: Annotated[bool, Option("--stock", help="Write no policy.")] = False,
    as_json: Json = False,
) -> None:
    """Add Pith to Pi, with the recommended policy if you have none."""
    from pith.cli import setup

    _report(setup.install(stock), as_json=as_json)


@app.command()
def uninstall(as_json: Json = False) -> None:
    """Remove Pith from Pi. Your config and log are kept."""
    from pith.cli import setup

    _report(setup.uninstall(), as_json=as_json)


@app.command()
def doctor(as_json: Json = False) -> None:
    """Check that Pi, Pith and the config work together."""
    from pith.cli import setup

    _report(setup.doctor(), as_json=as_json)


def _report(report: "Report", *, as_json: bool) -> None:
    if as_json:
        output.show_json(report.data)
    else:
        output.show("\n".join(report.lines))
    raise typer.Exit(0 if report.ok else 1)
