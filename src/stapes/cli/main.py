"""The `stapes` program: its table of commands, and how it ends."""

import io
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pkgutil import resolve_name
from typing import Annotated, NoReturn

import typer

from stapes.cli.common.output import complain
from stapes.errors import SettingError, StapesError
from stapes.util.progress import showing_progress

# One line a command: a function, or a `typer.Typer` for a command that has commands of its own.
# `--help` imports every one of these modules, so they import heavy libraries inside their functions.
COMMANDS = {
    "encode": "stapes.cli.commands.coding:encode",
    "decode": "stapes.cli.commands.coding:decode",
    "info": "stapes.cli.commands.coding:info",
    "fit": "stapes.cli.commands.fit:app",
    "learn": "stapes.cli.commands.detect:learn",
    "check": "stapes.cli.commands.detect:check",
    "watch": "stapes.cli.commands.watch:watch",
    "demo": "stapes.cli.commands.demo:demo",
    "listen": "stapes.cli.commands.listen:listen",
    "train": "stapes.cli.commands.classify:train",
    "classify": "stapes.cli.commands.classify:classify",
    "serve": "stapes.cli.server.serve:serve",
    "sensor": "stapes.cli.server.sensor:sensor",
    "access": "stapes.cli.server.access:access",
    "phone": "stapes.cli.server.phone:app",
    "export": "stapes.cli.server.export:export",
    "noise": "stapes.cli.server.noise:noise",
    "map": "stapes.cli.server.survey:write_map",
    "air": "stapes.cli.server.survey:air",
    "storage": "stapes.cli.server.storage:app",
    "bench": "stapes.cli.bench:app",
    "plan": "stapes.cli.commands.plan:plan",
    "sense": "stapes.cli.commands.sense:sense",
}

_INTERRUPTED = 130


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"stapes {version('stapes')}")
        raise typer.Exit


def _program(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Audio coding for machines: find faults and name sounds from tens of bytes a clip."""


def _app(arguments: Sequence[str]) -> typer.Typer:
    """The program, with only the command that is called if one is."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_program)
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        command = resolve_name(COMMANDS[name])
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    try:
        try:
            with showing_progress() if sys.stderr.isatty() else nullcontext():
                _app(arguments)(list(arguments), prog_name="stapes")
        finally:
            sys.stdout.flush()
    except SystemExit as ending:
        return int(ending.code or 0)
    except StapesError as error:
        complain(error)
        return 2 if isinstance(error, SettingError) else 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except MemoryError:
        complain("out of memory")
        return 1
    except OSError as error:
        if not isinstance(error, BrokenPipeError):  # A reader such as `head` has simply seen enough.
            complain(error)
        return 1
    return 0


def main() -> NoReturn:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Before NumPy loads, and starts threads that spin.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:  # Python would try again at exit, and print the error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)
