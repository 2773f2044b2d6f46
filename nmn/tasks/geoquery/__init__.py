"""GeoQuery (Zelle and Mooney, 1996), with FunQL programs in the splits of Herzig and Berant (2021)."""

from pathlib import Path
from typing import Any, Literal

import numpy as np

from ...errors import LayoutError, UsageError, unknown_name
from ...spreadsheets import read_json_rows
from ...syntax.tokens import check_question
from ..examples import Examples
from ..name_sets import SetTask
from ..task import Files, WorldKey, task
from .funql import run
from .geobase import Geobase
from .programs import layout_of

_DATABASE = "geobase.pl"


@task("geoquery")
class GeoQuery(SetTask):
    """Questions on United States geography. The true answer is what the gold program gives."""

    companions = ("graph",)
    unit = "question"
    exact_modules = "funql"

    def __init__(self, division: Literal["random", "template", "len"] = "random") -> None:
        self.suffix = "" if division == "random" else f"_{division}"

    def read(self, data: Path | None, split: str) -> Examples:
        """Splits may be joined, as in 'train+dev'."""
        [base], paths = self.only_world(data), []
        for name in split.split("+"):
            if (name := "dev" if name == "val" else name) not in ("train", "dev", "test"):
                raise UsageError(unknown_name("split", name, ["train", "dev", "test", "train+dev"]))
            paths.append(Path(data or "", f"{name}{self.suffix}.json"))
        return _examples(split, paths, base)

    def read_files(self, files: Files) -> Examples:
        [base] = self.read_graph(files.graph or files.questions.with_name(_DATABASE))
        return _examples(files.questions.stem, [files.questions], base)

    def get_world_keys(self, examples: Examples, world_ids: np.ndarray) -> list[WorldKey]:
        return [WorldKey(examples.worlds_digest)]

    def get_overlap_tolerance(self, scored: Examples) -> float:
        return 0.05  # 3 of the random split's 280 test questions are repeats, and 2 of the template split's 60 in dev

    def read_graph(self, path: Path) -> list[Geobase]:
        """A batch of one world."""
        return [Geobase(path)]

    def only_world(self, data: Path | None) -> Any:
        if data is None or not data.is_dir():
            raise UsageError(f"name the folder that has {_DATABASE} with --data DIR")
        return self.read_graph(data / _DATABASE)


def _examples(name: str, paths: list[Path], base: Geobase) -> Examples:
    ids, questions, layouts = [], [], []
    for path in paths:
        for line, row in read_json_rows(path, "question").items():
            ids.append(f"{path.stem}:{line}")
            questions.append(check_question(row["question"], f"{path}, line {line}: the question"))
            try:
                layouts.append(layout_of(row["program"], base) if row.get("program") else None)
            except LayoutError as error:
                raise UsageError(f"{path}, line {line}: {error}") from None
    if any(layouts) and None in layouts:
        raise UsageError(
            f"{paths[0].parent}: {ids[layouts.index(None)]} has no program; give one for every question, or for none"
        )
    answers = [run(layout, base).answer() for layout in layouts if layout]
    worlds, files = np.zeros(len(ids), dtype=np.int64), [*paths, paths[0].with_name(_DATABASE)]
    return Examples(
        name,
        ids,
        questions,
        worlds,
        lambda _: [base],
        answers or None,
        layouts if answers else None,
        worlds_digest=base.digest,
        files=files,
    )
