"""Progress bars and notes. They go to stderr, so that stdout holds results alone."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from . import ranks

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, quiet=ranks.rank() > 0)
_SECONDS_BETWEEN_LOG_LINES = 20


def note(message: str) -> None:
    """Tell the user something that is not a result."""
    _console.print(message, soft_wrap=True)


@contextmanager
def progress_bar(label: str, total: int, done: int = 0) -> Iterator[Callable[[int, str], None]]:
    """Give a function of (done, status) that moves a bar or, in a log file, prints a line now and then."""
    if not (_console.is_terminal or _console.is_jupyter):
        last = time.monotonic()

        def log(done: int, status: str) -> None:
            nonlocal last
            if time.monotonic() - last > _SECONDS_BETWEEN_LOG_LINES:
                last = time.monotonic()
                note(f"{label}: {done}/{total} {status}")

        yield log
        return
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[status]}", markup=False),
        console=_console,
        transient=True,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task(label, total=total, completed=done, status="")
        yield lambda done, status: bar.update(task, completed=done, status=status)
