"""Questions about a knowledge graph: a file of triples, and one of questions whose answers are sets of entities."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...cache import stamp_of
from ...errors import UsageError, unknown_name
from ..auto_split import AutoSplit
from ..examples import Examples
from ..name_sets import Names, SetTask
from ..question_files import DEFAULT_VAL_SHARE, ValShare, examples_of, read_questions, read_split_of, split_name
from ..task import Files, WorldKey, task
from . import triples
from .graph import KnowledgeGraph
from .pathquestion import read_pairs

_GRAPH_NAMES = ("kb", "graph", "triples")


@task("graph")
class GraphQuestions(SetTask):
    """Your own knowledge graph and questions, or PathQuestion's. An answer scores its F1."""

    unit = "question"
    exact_modules = "graph"
    companions = ("graph",)

    def __init__(self, inverse: bool = True, val_share: ValShare = DEFAULT_VAL_SHARE) -> None:
        self.inverse = inverse
        self.auto_split: AutoSplit = AutoSplit(None, val_share)
        self._graphs: dict[tuple[Path, str], KnowledgeGraph] = {}

    def read(self, data: Path | None, split: str) -> Examples:
        return self._about(self.read_questions(data, split), _graph_file(data))

    def read_questions(self, data: Path | None, split: str) -> Examples:
        graph = _graph_file(data)
        paired = {p.stem[3:]: p for p in sorted(graph.parent.glob("qa_*.txt")) if not p.stem.endswith("_qtype")}
        if data != graph.parent or not paired:
            return _with_sets(self._listed(data or graph, split, graph))
        for name in (name for name in paired if split_name(name) == split_name(split)):
            return _with_sets(read_pairs(paired[name], split))
        raise UsageError(f"{data}: {unknown_name('split', split, paired)}")

    def read_files(self, files: Files) -> Examples:
        path = files.questions
        return self._about(_with_sets(_read_file(path, path.stem)), files.graph or _graph_file(path))

    def get_world_keys(self, examples: Examples, world_ids: np.ndarray) -> list[WorldKey]:
        return [WorldKey(examples.worlds_digest or self.only_world(examples.files[0])[0].digest)]

    def get_overlap_tolerance(self, scored: Examples) -> float:
        return (
            0.01 if scored.files[0].suffix == ".txt" else 0.0
        )  # the format of benchmarks, of which MetaQA repeats some

    def read_graph(self, path: Path) -> list[KnowledgeGraph]:
        """A batch of one world."""
        if (key := (path, stamp_of([path]))) not in self._graphs:
            self._graphs = {key: triples.read_graph(path, self.inverse)}
        return [self._graphs[key]]

    def only_world(self, data: Path | None) -> Any:
        return self.read_graph(_graph_file(data))

    def pop_failure_reason(self, example: Examples) -> str | None:
        [world] = example.load_worlds(example.world_ids)
        reason, world.comparison_error = world.comparison_error, None
        return reason and f"can't compare {reason}"

    def agreement(self, shared: int, given: int, wanted: int) -> float:
        return 2 * shared / (given + wanted) if given + wanted else 1.0

    def _listed(self, data: Path, split: str, graph: Path) -> Examples:
        if data.suffix == ".txt":
            raise UsageError(
                f"{data} names no split; name such files qa_train.txt and qa_dev.txt, and give their folder"
            )
        return examples_of(split, *read_split_of(data, split, self.auto_split, others=[graph]), None)[0]

    def _about(self, examples: Examples, path: Path) -> Examples:
        worlds = self.read_graph(path)
        return replace(
            examples, load_worlds=lambda _: worlds, worlds_digest=worlds[0].digest, files=[*examples.files, path]
        )


def _read_file(path: Path, name: str) -> Examples:
    return (
        read_pairs(path, name)
        if path.suffix == ".txt"
        else examples_of(name, path, read_questions(path, None), None)[0]
    )


def _with_sets(examples: Examples) -> Examples:
    return replace(examples, answers=examples.answers and list(map(Names.parse, examples.answers)))


def _graph_file(data: Path | None) -> Path:
    """The graph in a folder, or beside a file of questions."""
    if data is None or not data.exists():
        raise UsageError(
            f"{data or 'the data'} is missing; name the graph's folder with --data DIR, or give --graph FILE"
        )
    folder = data if data.is_dir() else data.parent
    found = [path for path in sorted(folder.iterdir()) if path.name.partition(".")[0].lower() in _GRAPH_NAMES]
    if len(found) != 1:
        raise UsageError(
            f"{folder} must hold one file of triples, named kb, graph or triples (such as kb.txt or graph.csv),"
            f" but it has {len(found)}"
        )
    return found[0]
