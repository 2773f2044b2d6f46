"""Tables as terminal text."""

import io
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from .tables import Table

_FILE_WIDTH = 160


def show(tables: Iterable[Table], console: Console | None = None) -> None:
    """Print tables. Nothing in a cell is read as markup, and nothing is cut short."""
    console = console or Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _FILE_WIDTH
    for number, table in enumerate(tables):
        drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        narrow = sum(map(len, table.header)) + 4 * len(table.header) > min(console.width, 100)
        for column, heading in enumerate(table.header):
            numeric = column >= table.labels
            heading = heading.replace(" ", "\n", 1) if narrow else heading
            drawn.add_column(heading, justify="right" if numeric else "left", no_wrap=numeric, overflow="fold")
        for row in table.rows:
            drawn.add_row(*row)
        if number:
            console.print()
        if table.title:
            console.print(table.title, style="bold")
        console.print(drawn)
        if table.caption:
            console.print(table.caption, style="dim")


def as_text(tables: Iterable[Table]) -> str:
    """The same tables as a plain string."""
    text = io.StringIO()
    show(tables, Console(file=text, markup=False, highlight=False, emoji=False, force_jupyter=False))
    return text.getvalue()
