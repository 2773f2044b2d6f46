"""What every instrument gives."""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from .. import __version__
from ..files import PathLike, read_json
from ..report.pages import Case, findings_page
from ..report.tables import Table
from ..report.terminal import as_text
from ..writing import to_json, write_json, write_text, writing_to

MARKER = ".nmn-analysis"


@dataclass(frozen=True, repr=False)
class Findings:
    """An instrument's `results`, as its JSON file has them. Printing it gives the tables."""

    name: str
    results: dict[str, Any]
    tables: list[Table]
    cases: list[Case] = field(default_factory=list)
    charts: list[str] = field(default_factory=list)  # as data addresses

    def write(self, out: PathLike, replace: bool = False) -> list[Path]:
        """Write NAME.json and NAME.html into the folder `out`. If other findings have those names, NAME-2 is next."""
        names = itertools.chain([self.name], (f"{self.name}-{number}" for number in itertools.count(2)))
        results = json.loads(to_json(self.results))
        taken = (Path(out, f"{name}.json") for name in names)
        free = next(path for path in taken if _is_available(path, results, replace))
        paths = [free, free.with_suffix(".html")]
        page = findings_page(self.name, self.tables, self.cases, self.charts)
        with findings_folder(Path(out)):
            write_json(paths[0], self.results)
            write_text(paths[1], page)
        return paths

    def __repr__(self) -> str:
        return as_text(self.tables)


def _is_available(path: Path, results: Any, replace: bool) -> bool:
    """Return whether findings may be written to `path` and to its page. A page without JSON is not an analysis's."""
    if not path.exists():
        return not path.with_suffix(".html").exists()
    return replace or read_json(path) == results


@contextmanager
def findings_folder(folder: Path) -> Iterator[None]:
    """Hold a folder that is new, or has only what analyses wrote."""
    with writing_to(folder, MARKER):
        write_json(folder / MARKER, {"nmn": __version__})
        yield


def table_of(title: str, label: str, rows: Mapping[str, Mapping[str, Any]], caption: str = "") -> Table:
    """A row for each entry, and a column for each of their figures."""
    keys = list(dict.fromkeys(key for figures in rows.values() for key in figures))
    body = [[name, *(_spelled(figures.get(key)) for key in keys)] for name, figures in rows.items()]
    return Table(title, [label, *(key.replace("_", " ") for key in keys)], body, caption=caption)


def percent(flags: Sequence[Any] | Any) -> float | None:
    """Their mean, or None if there are none."""
    return 100 * float(np.mean(flags)) if len(flags) else None


def _spelled(figure: Any) -> str:
    if isinstance(figure, list):
        return ", ".join(map(_spelled, figure)) or "-"
    if isinstance(figure, float):
        return f"{figure:,.{3 if 0 < abs(figure) < 1 else 1}f}"
    return "-" if figure is None else f"{figure:,}" if isinstance(figure, int) else str(figure)
