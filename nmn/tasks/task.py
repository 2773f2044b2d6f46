"""What the framework asks of a dataset."""

import random
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from ..errors import UsageError
from ..files import PathLike, read_lines
from ..options import construct
from ..recipe import Choice
from ..registry import TASKS, registrar
from ..syntax.layout import Layout
from ..writing import write_text
from .auto_split import AutoSplit
from .edits import Edit
from .examples import Examples
from .splits import Split
from .world_hashing import hash_each_world

UNFINISHED = "unfinished.json"
WORLD_FILES = ("image", "scene", "table", "graph")


@dataclass(frozen=True)
class Files:
    """A split given file by file, in place of a data folder."""

    questions: Path
    scenes: Path | None = None
    images: Path | None = None
    features: Path | None = None
    annotations: Path | None = None
    graph: Path | None = None


class Truth(NamedTuple):
    """How to work out what each step of a layout ought to give."""

    modules: str  # the exact module set
    load_worlds: Callable[[np.ndarray], Any]  # the true ones
    boxes: Callable[[int], np.ndarray | None] = lambda _: None  # of a world's things: [things, 4], from 0 to 1
    sets: tuple[str, ...] = ()  # the types whose readable values number those things
    values_travel: bool = False  # whether a value from one world means something in another


class WorldKey(NamedTuple):
    """Identifies a world across splits. `name` distinguishes files that have the same `content`."""

    content: str
    name: str = ""


class Task:
    """Yields examples and scores answers. Only `read` must be written; the constructor's parameters are options."""

    # What examples share, and so what intervals resample.
    unit: ClassVar[Literal["question", "world"]] = "world"
    synonyms: ClassVar[Mapping[str, str]] = {}  # as in Examples, for questions that users type
    exact_modules: ClassVar[str | None] = None  # the module set that runs its layouts without error, on its own worlds
    companions: ClassVar[Collection[str]] = ("scenes", "images", "features", "annotations", "graph")  # among Files
    has_stand_in: ClassVar[bool] = False  # whether, given no data, it generates some in place of a benchmark
    device: str | None = None  # for any network that reading needs
    most_answers: int | None = None  # models choose among only so many of the commonest training answers
    auto_split: AutoSplit | None = None  # of a task that reads users' tables, which may have no split column

    def read(self, data: Path | None, split: str) -> Examples:
        """A split of the dataset in the folder `data`. The one named 'train' is trained on."""
        raise NotImplementedError

    def read_one(self, data: Path | None, split: str, row: int) -> Examples:
        """One example of a split, for tasks whose other worlds would be costly to get ready."""
        return self.read(data, split).take([row])

    def read_with(self, data: Path | None, split: str, features: Path) -> Examples:
        """A split, with features from another place than the recipe's."""
        raise UsageError("this run takes --features only with --questions FILE, if at all")

    def read_questions(self, data: Path | None, split: str) -> Examples:
        """The same split for scoring a submission, which needs no worlds."""
        return self.read(data, split)

    def get_world_keys(self, examples: Examples, world_ids: np.ndarray) -> list[WorldKey] | None:
        """Return a key for each of `world_ids`, to detect overlap between splits; or None if there are no keys.

        The default is `examples.name_world`, or without that a hash of the loaded world.
        """
        if len(world_ids) and examples.name_world(int(world_ids[0])):
            return [WorldKey(repr(examples.name_world(index))) for index in world_ids.tolist()]
        digests = hash_each_world(examples.load_worlds, world_ids)
        return None if digests is None else list(map(WorldKey, digests))

    def get_overlap_tolerance(self, scored: Examples) -> float:
        """Return the fraction of `scored` that may be in the training split, because the published splits overlap."""
        return 0.0

    def includes_training_data(self, split: str) -> bool:
        """Return whether the name `split` explicitly asks for training examples."""
        return split.partition("[")[0] == "all" or re.search("(?<![a-z])train", split.lower()) is not None

    def sizes(self, train: Examples) -> dict[str, Any]:
        """Plain values that constructors may ask for by name. They are stored with a run."""
        shape = getattr(train.load_worlds(train.world_ids[:1]), "shape", None)
        return {} if shape is None else {"world_shape": list(shape[1:])}

    def expect(self, sizes: Mapping[str, Any]) -> None:
        """Be told the sizes that a run was made with, so as to read later worlds alike."""

    def score(self, predicted: Sequence[Any], answers: Sequence[Any]) -> np.ndarray:
        """From 0 to 1 for each prediction. It is also the reward of a policy."""
        return np.array([guess == answer for guess, answer in zip(predicted, answers, strict=True)], dtype=float)

    def targets(self, answer: Any) -> Mapping[str, float]:
        """The words that a model should give for a true answer, with weights that add up to 1."""
        return {answer: 1.0} if isinstance(answer, str) else {}

    def labels(self, answers: Sequence[Any]) -> list[str]:
        """The words that models choose among, given the training answers."""
        weights: dict[str, float] = defaultdict(float)
        for answer in answers:
            for word, weight in self.targets(answer).items():
                weights[word] += weight
        return sorted(sorted(weights, key=lambda word: (-weights[word], word))[: self.most_answers])

    def best_scores(self, labels: Collection[str], answers: Sequence[Any]) -> np.ndarray:
        """The most that any of `labels` would score for each answer."""
        return np.array([isinstance(answer, str) and answer in labels for answer in answers], dtype=float)

    def counted(self, examples: Examples) -> np.ndarray:
        """The examples that the benchmark's accuracy is over."""
        return np.arange(len(examples))

    def figures(self, examples: Examples, predicted: Sequence[Any], scores: np.ndarray) -> dict[str, Any]:
        """The benchmark's further figures: 'metrics', by name, and any breakdowns, each under 'by_SOMETHING'."""
        return {}

    def read_files(self, files: Files) -> Examples:
        """Examples from files named one by one."""
        raise UsageError("this task reads whole folders; use --data DIR --split NAME")

    def world_files(self) -> list[str]:
        """The kinds of file that a world may come from."""
        return [kind for kind in WORLD_FILES if hasattr(self, f"read_{kind}")]

    def world_flags(self) -> str:
        """The ways to give `nmn ask` a world, for a message."""
        return "".join(f"--{kind} FILE or " for kind in self.world_files()) + "--example N"

    def read_world(self, kind: str, path: Path) -> Any:
        """A batch of one world from a user's file, by the task's `read_image`, `_scene`, `_table` or `_graph`."""
        if kind not in self.world_files():
            raise UsageError(f"this run reads no {kind} files; give {self.world_flags()}")
        return getattr(self, f"read_{kind}")(path)

    def only_world(self, data: Path | None) -> Any:
        """A batch of one world, if all the task's questions are about it; otherwise None."""
        return None

    def describe(self, world: Any) -> list[str]:
        """Lines that tell people what a batch of one world holds, where steps refer to its parts by number."""
        return []

    def pop_failure_reason(self, example: Examples) -> str | None:
        """Return and clear the fault in the world of one example that last made a layout fail, if there is one."""
        return None

    def truth(self, examples: Examples) -> Truth:
        """For analyses."""
        if self.exact_modules is None:
            raise UsageError("this task has no exact executor to compare with")
        return Truth(self.exact_modules, examples.load_worlds)

    def edits(self, layout: Layout, answer: Any, rng: random.Random) -> Iterable[Edit]:
        """Candidates for a contrast set, from a gold layout and its answer."""
        raise UsageError("this task has no perturbations; clevr and olympics do")

    def word(self, layout: Layout, rng: random.Random) -> str | None:
        """A question for an edited layout, if it can be said clearly."""
        return None

    def write_contrast(self, out: Path, new: Examples) -> Path:
        """Write new questions as a file in `out` that `read_files` takes."""
        raise NotImplementedError

    def write_predictions(self, path: Path, examples: Examples, predicted: Sequence[Any]) -> None:
        """Write the benchmark's submission file. A prediction is None where there was no answer."""
        write_text(path, "".join(f"{'-' if answer is None else answer}\n" for answer in predicted))

    def read_submission(self, path: Path, data: Path | None, split: str) -> tuple[Examples, list[Any]]:
        """The examples that a submission file answers, and its answers."""
        examples = read_part(self.read_questions, data, split)
        return examples, self.read_predictions(path, examples)

    def read_predictions(self, path: Path, examples: Examples) -> list[Any]:
        """The answers in a submission file, in the order of `examples`."""
        lines = read_lines(path)
        if len(lines) != len(examples):
            raise UsageError(
                f"{path} has {len(lines):,} lines, but {examples.name} has {len(examples):,} questions;"
                " write one answer a line, in the order of the questions"
            )
        return [None if line == "-" else line for line in lines]

    def generate(self, out: Path, seed: int) -> dict[str, int]:
        """Write a dataset of this kind into the folder `out`, and give the size of each split."""
        raise NotImplementedError


def task[T](name: str) -> Callable[[T], T]:
    """Register a Task under `name`."""
    return registrar(TASKS, name)


def make_task(choice: Choice, device: str | None = None) -> Task:
    """Build the task that a recipe names."""
    built = construct(TASKS[choice.name], choice.options, "task")
    built.device = device
    return built


def read_part(read: Callable[[Path | None, str], Examples], data: Path | None, split: str) -> Examples:
    """What one of a task's readers gives for a split, or for the share of one that its name asks for."""
    if data is not None and (data / UNFINISHED).exists():
        raise UsageError(f"{data} is only partly generated; run the same 'nmn generate' command again")
    part = Split.parse(split)
    return part.of(read(data, part.name))


def read_source(task: Task, data: Path | None, split: str, **files: PathLike | None) -> Examples:
    """A split of `data`, perhaps with other `features`; or the `questions` in a file, with the other Files."""
    given = {name: Path(path) for name, path in files.items() if path is not None}
    if "questions" in given:
        for name in sorted(given.keys() - {"questions", *task.companions}):
            raise UsageError(f"this task has no use for --{name}; leave it out")
        return task.read_files(Files(**given))
    if extra := [name for name in given if name != "features"]:
        raise UsageError(f"--{extra[0]} goes with --questions FILE")
    return read_part(partial(task.read_with, features=given["features"]) if given else task.read, data, split)
