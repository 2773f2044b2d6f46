"""GQA (Hudson and Manning, 2019)."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from ...errors import UsageError, unknown_name
from ...files import read_typed
from ...vision.gqa_chunks import find_index
from ...writing import to_json, write_text
from ..examples import Examples
from ..photographs import Listing, PhotoTask, json_files
from ..splits import Split as Split
from ..submissions import NO_ANSWER, by_id, require
from ..task import Files, read_part, task
from .concepts import concepts_in
from .graphs import Graph, read_graphs
from .metrics import balanced_rows, official_figures
from .questions import read_questions

_QUESTION_FILE = re.compile(r"(.+)_questions(?:_\d+)?\.json")


class _Submitted(msgspec.Struct, gc=False):
    questionId: str | int
    prediction: str


@task("gqa")
class Gqa(PhotoTask):
    """Compositional questions about photographs, asked of scene graphs, object or grid features, or images."""

    companions = ("scenes", "images", "features")

    def __init__(
        self, world: Literal["graphs", "objects", "spatial", "images", "none"] = "graphs", **options: Any
    ) -> None:
        super().__init__(**options)
        self.world = "images" if self.features else world
        self._has_graphs = self.world in ("graphs", "none")

    def list_split(self, data: Path, split: str) -> Listing:
        splits = _splits(data)
        name = next((name for name in (split, f"{split}_balanced", f"{split}_all") if name in splits), None)
        if name is None:
            raise UsageError(f"{data}: {unknown_name('split', split, splits)}")
        examples, images = read_questions(split, splits[name])
        return Listing(examples, [f"{image}.jpg" for image in images], data)

    def list_files(self, files: Files) -> Listing:
        examples, images = read_questions(files.questions.name.partition(".")[0], [files.questions])
        return Listing(examples, [f"{image}.jpg" for image in images], None)

    def read_files(self, files: Files) -> Examples:
        if not self._has_graphs:
            return super().read_files(files)
        if self.world == "graphs" and files.scenes is None:
            raise UsageError("this run reads scene graphs; add --scenes FILE")
        return self._with_graphs(replace(self.list_files(files), folder=files.images), files.scenes)

    def with_worlds(self, listing: Listing, path: Path | None) -> Examples:
        data = listing.folder
        if self._has_graphs and data:
            if path is not None:
                raise UsageError("this run reads scene graphs, not features; leave out --features")
            wanted = f"{_tier(listing.examples)}_sceneGraphs.json"
            if self.world == "graphs" and wanted not in json_files(data):
                raise UsageError(f"{data} has no {wanted}; GQA has scene graphs for train and val only")
            return self._with_graphs(listing, json_files(data).get(wanted))
        if path is None and self.world != "images" and data:
            places = [data / self.world, data / f"gqa_{self.world}_info.json", data / f"gqa_{self.world}.h5"]
            path = next((place for place in places if place.exists() and find_index(place)), None)
            if path is None:
                raise UsageError(
                    f"{data} has no {self.world}/gqa_{self.world}_info.json; name features with --set"
                    " task.features=PATH, or extract them from the images with --set task.world=images"
                )
        return super().with_worlds(listing, path)

    def sizes(self, train: Examples) -> dict[str, Any]:
        return {"concepts": concepts_in(train)} if self._has_graphs else super().sizes(train)

    def expect(self, sizes: Mapping[str, Any]) -> None:
        if not self._has_graphs:
            super().expect(sizes)

    def world_files(self) -> list[str]:
        return ["scene" if self._has_graphs else "image"]

    def read_scene(self, path: Path) -> Any:
        """A batch of one world."""
        alone = "objects" in read_typed(path, dict[str, msgspec.Raw], "scene graphs")
        graphs = [read_typed(path, Graph, "a scene graph")] if alone else list(read_graphs(path).values())
        if len(graphs) != 1:
            raise UsageError(f"{path} holds {len(graphs):,} scene graphs; give a file with one, or use --example N")
        return graphs

    def describe(self, world: Any) -> list[str]:
        return world[0].describe() if self._has_graphs else []

    def counted(self, examples: Examples) -> np.ndarray:
        if not len(rows := balanced_rows(examples)):
            raise UsageError(f"{examples.name} has no balanced questions, and GQA scores only those")
        return rows

    def figures(self, examples: Examples, predicted: Sequence[Any], scores: np.ndarray) -> dict[str, Any]:
        name, folder = f"{_tier(examples)}_choices.json", examples.files[0].parent
        places = [folder, folder / "eval", folder.parent / "eval", folder.parent]
        choices = (place / f"{name}{suffix}" for place in places for suffix in ("", ".gz"))
        return official_figures(examples, predicted, scores, next(filter(Path.is_file, choices), None))

    def write_predictions(self, path: Path, examples: Examples, predicted: Sequence[Any]) -> None:
        pairs = zip(examples.ids, predicted, strict=True)
        records = [{"questionId": id_, "prediction": NO_ANSWER if x is None else str(x)} for id_, x in pairs]
        write_text(path, to_json(records, ascii_only=True) + "\n")

    def read_submission(self, path: Path, data: Path | None, split: str) -> tuple[Examples, list[Any]]:
        """Further ids are ignored, as by the server; the split's unbalanced ones give consistency."""
        records = read_typed(path, list[_Submitted], 'objects with "questionId" and "prediction"')
        found = by_id(path, ((str(r.questionId), r.prediction) for r in records))
        examples = read_part(self.read_questions, data, split)
        needed = examples if examples.answers is None else examples.take(self.counted(examples))
        require(path, found, needed.ids, split)
        if data and len(found) > len(examples) and f"{split.removesuffix('_balanced')}_all" in _splits(data):
            whole = self.read_questions(data, f"{split.removesuffix('_balanced')}_all")
            if {whole.ids[row] for row in balanced_rows(whole)} == set(needed.ids):
                examples = replace(whole, name=split)
        examples = examples if found.keys() >= set(examples.ids) else needed
        return examples, [found[id_] for id_ in examples.ids]

    def _with_graphs(self, listing: Listing, path: Path | None) -> Examples:
        graphs = [Graph({})] * len(listing.images)
        if self.world == "graphs" and path:
            known, images = read_graphs(path), [name.removesuffix(".jpg") for name in listing.images]
            listing.require([image in known for image in images], f"has no scene graph in {path}")
            graphs = [known[image] for image in images]
        digest = hashlib.sha256(msgspec.json.encode(graphs)).hexdigest()
        return listing.with_worlds(lambda numbers: [graphs[n] for n in numbers.tolist()], digest, path)


def _splits(data: Path) -> dict[str, list[Path]]:
    """The files of each split. train_all comes in ten parts."""
    files = json_files(data)
    for folder in data.glob("*/train_all_questions"):
        files |= json_files(folder)
    splits: dict[str, list[Path]] = {}
    for name in filter(None, map(_QUESTION_FILE.fullmatch, sorted(files))):
        splits.setdefault(name[1], []).append(files[name[0]])
    if not splits:
        raise UsageError(f"{data} holds no GQA questions, such as val_balanced_questions.json")
    return splits


def _tier(examples: Examples) -> str:
    """The 'val' of val_balanced_questions.json."""
    return examples.files[0].name.partition("_")[0]
