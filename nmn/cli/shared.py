"""Options and output that commands have in common."""

import io
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..errors import ModuleError, UsageError

RecipeName = Annotated[str, Argument(metavar="RECIPE", help="A name from 'nmn list recipes', or a YAML file.")]
Data = Annotated[Path | None, Option(metavar="DIR", help="The dataset's folder, as downloaded, or your own table.")]
Device = Annotated[str | None, Option(metavar="NAME", help="cpu, cuda or cuda:N. The default is CUDA if present.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Plugins = Annotated[list[Path] | None, Option("--plugin", metavar="FILE", help="A Python file of your own parts.")]
Settings = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; may repeat.")]


def parse_settings(settings: list[str] | None) -> dict[str, Any]:
    """Read `--set` options, whose values are YAML."""
    from ..yaml_text import parse_yaml

    parsed = {}
    for setting in settings or []:
        key, equals, value = setting.partition("=")
        if not (key.strip() and equals):
            raise UsageError(f"--set {setting}: write KEY=VALUE, as in --set train.steps=500")
        parsed[key.strip()] = parse_yaml(value, f"--set {key}")
    return parsed


def task_options(settings: list[str] | None) -> dict[str, Any]:
    """Read `--set` options that can only be a task's."""
    return {key.removeprefix("task."): value for key, value in parse_settings(settings).items()}


def split_commas(values: Iterable[str]) -> list[str]:
    """The distinct names in options that may repeat or hold commas."""
    return list(dict.fromkeys(name.strip() for value in values for name in value.split(",") if name.strip()))


@contextmanager
def reporting_errors() -> Iterator[None]:
    """A user's mistake exits with status 2; a bug in a module shows its traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
    except UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except ModuleError as error:
        traceback.print_exception(error.__cause__)
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)


def results_only() -> AbstractContextManager[Any]:
    """Send what users' own code prints to stderr."""
    return redirect_stdout(sys.stderr)


def print_json(value: dict[str, Any]) -> None:
    """Print the one object of a `--json` command."""
    from ..writing import to_json

    print(to_json(value, ascii_only=True))  # whatever the terminal's encoding
