"""The `nmn` command. Each subcommand is a thin call into a public function, imported only when it runs."""

import io
import sys
from collections.abc import Callable
from contextlib import redirect_stdout

import typer

from .. import ranks
from ..errors import ModuleError as ModuleError, UsageError as UsageError
from . import analyses, data, experiments, questions
from .shared import reporting_errors

app = typer.Typer(
    help="Neural module networks: typed modules, assembled for each question and run in batches.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "compare": experiments.compare,
    "train": experiments.train,
    "eval": experiments.evaluate,
    "score": experiments.score,
    "ask": questions.ask,
    "layout": questions.layout,
    "check": questions.check,
    "list": questions.list_registered,
    "features": data.features,
    "generate": data.generate,
    "import": data.import_checkpoint,
}
for _name, _command in _COMMANDS.items():
    app.command(_name)(_command)
_analyze = typer.Typer(help="Ask whether a network reasons as its layout says.", no_args_is_help=True)
for _command in analyses.COMMANDS:
    _analyze.command()(_command)
app.add_typer(_analyze, name="analyze")


def main(arguments: list[str] | None = None) -> None:
    """Run a command."""
    with reporting_errors(), redirect_stdout(io.StringIO() if ranks.rank() else sys.stdout):
        app(arguments, prog_name="nmn")
