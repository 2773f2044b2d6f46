"""A run: a model with all that it needs to answer, in memory and as a folder."""

import platform
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import safetensors
import safetensors.torch
import torch
import yaml

from . import __version__
from .batch_norm import synchronize_batch_norm
from .devices import choose_device
from .errors import UsageError, shorten
from .files import PathLike, read_text, read_typed
from .manifests import read_manifest_json
from .models.inheriting import extended, take_weights
from .models.model import Model, Vocabularies
from .models.network import Network
from .options import construct
from .plugins import get_loaded_plugins, load_plugins
from .progress import note
from .provenance import changed_plugins, list_option_files, source_digests
from .recipe import Recipe
from .recipe_file import RUN_RECIPE, validate
from .registry import MODELS, UnregisteredError
from .seeding import seeded
from .syntax.tokens import tokenize
from .syntax.vocabulary import Vocabulary
from .tasks.examples import Examples
from .tasks.task import Task, make_task, read_source
from .training_record import TRAINING_RECORD, TrainingRecord, check_not_trained_on, restore_task
from .writing import write_durably, write_json, write_text
from .yaml_text import parse_yaml

FORMAT = 1
MANIFEST, RECIPE, VOCABULARIES = "run.json", RUN_RECIPE, "vocabularies.json"
WEIGHTS, METRICS = "weights.safetensors", "metrics.jsonl"
FILES = (MANIFEST, RECIPE, VOCABULARIES, WEIGHTS, METRICS, TRAINING_RECORD)

_FREE = ("beam", "dropout", "teacher", "min_count", "max_size")  # options that fine-tuning may change


class _Manifest(msgspec.Struct):
    seed: int
    sizes: dict[str, Any]
    data_digest: str
    source_digests: dict[str, str]
    summary: dict[str, Any] | None


def make_model(recipe: Recipe) -> Model:
    """The model that a recipe names, still without weights."""
    return construct(MODELS[recipe.model.name], recipe.model.options, "model", recipe=recipe)


@dataclass
class Run:
    """A model, the recipe and seed that it came from, and its task."""

    folder: Path
    recipe: Recipe
    task: Task
    model: Model
    vocabularies: Vocabularies
    sizes: dict[str, Any]
    seed: int
    data_digest: str
    source_digests: dict[str, str]
    device: torch.device
    summary: dict[str, Any] | None = field(default=None)  # of training, once it has finished
    training_record: TrainingRecord | None = None  # of a new run, for `save`

    def __post_init__(self) -> None:
        self.task.expect(self.sizes)
        with seeded(self.seed, "model"):
            self.model.build(self.vocabularies, self.sizes, self.seed)
        self.model.to(self.device).eval()
        self.batch_norm = synchronize_batch_norm(self.model)

    @staticmethod
    def start(
        folder: Path,
        recipe: Recipe,
        task: Task,
        train: Examples,
        seed: int,
        device: torch.device,
        narrow: Callable[[Examples], Examples] = lambda examples: examples,
    ) -> tuple[Run, Examples]:
        """An untrained run with vocabularies from `train`, and those examples prepared. Nothing is written yet.

        `narrow` takes from them what the run must not learn from.
        """
        if train.answers is None or not len(train):
            raise UsageError(f"{train.name} has no answers to train on; check that its files hold them")
        model = make_model(recipe)
        digests = (train.digest(), source_digests(recipe))
        record = TrainingRecord.from_examples(task, recipe, train)
        train = narrow(model.prepare(train))
        questions = Vocabulary.of(word for question in set(train.questions) for word in tokenize(question))
        answers = Vocabulary(task.labels(train.answers or []))
        vocabularies = {"questions": questions, "answers": answers}
        earlier = _to_fine_tune(recipe, device)
        if not (earlier and model.learns_from_gold and train.layouts is None):
            vocabularies |= model.survey(train, questions)
        if earlier is None:
            run = Run(
                folder, recipe, task, model, vocabularies, task.sizes(train), seed, *digests, device, None, record
            )
            model.load_pretrained()
            return run, train
        if task.sizes(train).get("extraction") != earlier.sizes.get("extraction"):
            raise UsageError(f"{earlier.folder} was trained on other features than these; give it the same kind")
        vocabularies = extended(earlier.vocabularies, vocabularies)
        run = Run(folder, recipe, task, model, vocabularies, earlier.sizes, seed, *digests, device, None, record)
        take_weights(model, earlier.model)
        return run, train

    @staticmethod
    def open(folder: PathLike, plugins: Sequence[PathLike] = (), device: str | None = None) -> Run:
        """Open a finished run. No code is run from it: give the files that define its own parts as `plugins`."""
        folder = Path(folder)
        load_plugins(plugins)
        manifest, recipe = read_manifest(folder)
        if manifest["summary"] is None:
            raise UsageError(f"{folder} has not finished training; run its command again with --resume")
        try:
            task, model = make_task(recipe.task, device), make_model(recipe)
        except UnregisteredError as error:
            if not recipe.plugins:
                raise
            flags = " ".join(f"--plugin {shlex.quote(str(path))}" for path in recipe.plugins)
            raise UsageError(f"{folder} needs {error.wanted}, from a plugin; if you trust it, add {flags}") from None
        for name in changed_plugins(plugins, manifest["source_digests"]):
            note(f"{name} has changed since {folder} was trained; the run uses it as it is now")
        restore_task(task, folder, manifest, recipe)
        listed = read_typed(folder / VOCABULARIES, dict[str, list[str]], "vocabularies")
        vocabularies = {name: Vocabulary(words) for name, words in listed.items()}
        facts = (manifest["sizes"], manifest["seed"], manifest["data_digest"], manifest["source_digests"])
        try:
            run = Run(folder, recipe, task, model, vocabularies, *facts, choose_device(device), manifest["summary"])
        except (KeyError, TypeError, ValueError) as error:
            raise UsageError(
                f"{folder}: its {VOCABULARIES} or {MANIFEST} doesn't fit its recipe ({error!r})"
            ) from error
        try:
            model.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
        except (OSError, safetensors.SafetensorError) as error:
            raise UsageError(f"{folder / WEIGHTS} is missing or cut short ({error}); copy the run again") from None
        except RuntimeError as error:
            reason = shorten(" ".join(str(error).split()), 500)
            raise UsageError(f"{folder / WEIGHTS} doesn't fit the modules as they are defined now: {reason}") from None
        return run

    def network(self, purpose: str = "this") -> Network:
        """The model, which must be one with layouts."""
        if not isinstance(self.model, Network):
            raise UsageError(
                f"{purpose} needs a module network, but the model {self.recipe.model.name} uses no layouts"
            )
        return self.model

    def read(self, split: str | None = None, data: PathLike | None = None, **files: PathLike | None) -> Examples:
        """A split of `data`, or of the data that the run was trained on; or files, named as `evaluate` names them."""
        if files.get("questions") is None:
            folder, name = self.locate(split, data)
        elif data or split:
            raise UsageError("give either --questions FILE or --data DIR --split NAME, not both")
        else:
            folder, name = None, ""
        examples = read_source(self.task, folder, name, **files)
        check_not_trained_on(self.task, self.recipe, self.folder, examples, is_file=not name)
        given_paths = [Path(path) for path in files.values() if path is not None]
        paths = [*given_paths, *examples.annotation_files, *self.list_protected_paths(split, data)]
        return replace(examples, protected_paths=[path.absolute() for path in paths])

    def list_protected_paths(self, split: str | None = None, data: PathLike | None = None) -> list[Path]:
        """Return what no output may replace: the run's files, its code, its training data and `data`."""
        recipe = self.recipe
        paths = [self.folder / name for name in FILES]
        paths += [Path(path) for path in (recipe.data, data) if path is not None]
        paths += [*recipe.plugins, *list_option_files(recipe), *list_option_files(recipe, split or recipe.split)]
        return paths + [
            file.path for plugin in get_loaded_plugins().values() for file in (plugin.file, *plugin.imports)
        ]

    def locate(self, split: str | None = None, data: PathLike | None = None) -> tuple[Path | None, str]:
        """The data's folder and the split's name, each the run's own unless given."""
        if data is None and "imported_from" in (self.summary or {}):
            raise UsageError(f"{self.folder} was imported, so it has no data of its own; give --data DIR")
        return self.recipe.data if data is None else Path(data), split or self.recipe.split

    def save(self) -> None:
        """Write the run, with its weights once it has finished."""
        if self.summary is not None:
            weights = {name: tensor.cpu().contiguous().clone() for name, tensor in self.model.state_dict().items()}
            write_durably(self.folder / WEIGHTS, safetensors.torch.save(weights))
        manifest = {
            "format": FORMAT,
            "versions": {"nmn": __version__, "torch": str(torch.__version__), "python": platform.python_version()},
            "seed": self.seed,
            "sizes": self.sizes,
            "data_digest": self.data_digest,
            "source_digests": self.source_digests,
            "summary": self.summary,
        }
        # The manifest comes first, to mark the folder as ours. Until the recipe follows, the run has not begun.
        write_json(self.folder / MANIFEST, manifest)
        write_json(self.folder / VOCABULARIES, {name: found.words for name, found in self.vocabularies.items()})
        if self.training_record:
            self.training_record.write(self.folder)
        write_text(self.folder / RECIPE, yaml.safe_dump(self.recipe.model_dump(mode="json"), sort_keys=False))


def _to_fine_tune(recipe: Recipe, device: torch.device) -> Run | None:
    """The run that `recipe` starts from, which must be made of the same parts."""
    if recipe.start_from is None:
        return None
    earlier = Run.open(recipe.start_from, device=str(device))
    for key, (before, now) in recipe.changes_from(earlier.recipe).items():
        if key.partition(".")[0] in ("model", "modules", "layouts") and not any(map(key.__contains__, _FREE)):
            raise UsageError(f"{key} is {now}, but {earlier.folder} has {before}; leave it as it was")
    return earlier


def read_manifest(folder: Path) -> tuple[dict[str, Any], Recipe]:
    """What a run's folder says of itself."""
    if not (folder / MANIFEST).is_file():
        inside = next(iter(sorted(folder.glob(f"*/seed-*/{MANIFEST}"))), None)
        fix = f"name one of its runs, such as {inside.parent}" if inside else "give the --out folder of 'nmn train'"
        raise UsageError(f"{folder} is not a run, as it has no {MANIFEST}; {fix}")
    manifest, place = read_run_json(folder), str(folder / RECIPE)
    return manifest, validate(parse_yaml(read_text(folder / RECIPE), place), place)


def read_run_json(directory: Path) -> dict[str, Any]:
    """Return the validated manifest in `directory`. Another program's file of that name is a UsageError."""
    manifest = read_manifest_json(directory / MANIFEST, FORMAT, "data_digest")
    try:
        msgspec.convert(manifest, _Manifest)
    except msgspec.ValidationError as error:
        raise UsageError(f"{directory / MANIFEST} is damaged: {error}") from None
    return manifest


def open_run(run: Run | PathLike, plugins: Sequence[PathLike] = (), device: str | None = None) -> Run:
    """Accept a run or its folder."""
    return run if isinstance(run, Run) else Run.open(run, plugins, device)
