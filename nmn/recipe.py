"""What a recipe may say. Unknown keys are errors."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from .errors import unknown_name

Share = Annotated[float, Field(ge=0, lt=1)]
Even = Annotated[int, Field(gt=0, multiple_of=2)]
ExecutorMode = Literal["auto", "per-word", "stacked", "static"]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            unknown = [unknown_name("key", str(key), cls.model_fields) for key in given if key not in cls.model_fields]
            if unknown:
                raise ValueError("\n".join(unknown))
        return given


def spell_out(choice: Any) -> Any:
    """Expand a choice's short forms: 'parse' is {name: parse}, and 'file:x.tsv' is {name: file, path: x.tsv}."""
    if not isinstance(choice, str):
        return choice
    name, colon, _ = choice.partition(":")
    return {"name": name, "path": choice[len(name) + 1 :]} if colon else {"name": name}


class Choice(BaseModel):
    """A registered name with that part's own options, which its constructor's annotations check."""

    model_config = ConfigDict(extra="allow")
    name: str

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, given: Any) -> Any:
        return spell_out(given)

    @property
    def options(self) -> dict[str, Any]:
        """Everything but the name."""
        return dict(self.model_extra or {})


class Layouts(Choice):
    """A strategy. With `placeholders`, it never sees the names that the world finds in a question."""

    placeholders: bool = False


class Modules(BaseModel):
    """A module set, and changes to it. Further keys are the set's own options."""

    model_config = ConfigDict(extra="allow")
    set: str = "classic"
    add: list[str] = []
    remove: list[str] = []
    options: dict[str, dict[str, Any]] = {}  # by module
    min_count: PositiveInt = 1  # words that training layouts give a module less often share the unknown word's weights

    @property
    def set_options(self) -> dict[str, Any]:
        """The options of the set itself."""
        return dict(self.model_extra or {})


class Phase(_Section):
    """A stretch of training under one objective."""

    objective: Choice | None = None  # the model's usual one
    share: PositiveFloat = 1.0  # of the steps, relative to the other phases
    rate: PositiveFloat = 1.0  # multiplies the learning rates
    examples: PositiveInt | None = None  # train on only this many, chosen by the seed
    without: list[str] = []  # leave out examples whose gold layouts use these modules; * matches any text
    longest: PositiveInt | None = None  # leave out questions of more words
    freeze: list[Literal["modules", "strategy"]] = []


class Train(_Section):
    """The budget and the optimiser."""

    steps: Annotated[int, Field(ge=0)] = 1000
    batch_size: PositiveInt = 64
    per_question: PositiveInt = 1  # examples of one question that are kept together in a batch
    per_world: PositiveInt = 1  # the same for examples about one world, which share the stem's work
    optimizer: Literal["adam", "adadelta", "sgd"] = "adam"
    precision: Literal["auto", "fp32", "bf16", "fastest"] = "auto"  # of layers; weights stay in float32
    learning_rate: PositiveFloat = 0.003  # layers in general
    module_learning_rate: PositiveFloat | None = None  # modules' own layers, which see a part of each batch
    word_learning_rate: PositiveFloat | None = None  # WordTables
    strategy_learning_rate: PositiveFloat | None = None
    decay: Annotated[float, Field(ge=0, le=1)] = 0.3  # the last share of a phase, over which rates fall to 0
    weight_decay: NonNegativeFloat = 0.0
    clip: PositiveFloat = 10.0  # gradient norm
    holdout: Share = 0.1  # share of training worlds that choose the checkpoint
    holdout_limit: PositiveInt = 5000  # examples
    gold_per_family: PositiveInt | None = None  # keep only so many gold layouts of each family of questions
    checks: PositiveInt = 20  # held-out scorings and checkpoints in a run

    @model_validator(mode="after")
    def _one_grouping(self) -> Train:
        if min(self.per_question, self.per_world) > 1:
            raise ValueError("batches are grouped by question or by world; set per_question or per_world to 1")
        return self


class Recipe(_Section):
    """Everything that decides a run, but for the seed."""

    description: str = ""
    task: Choice
    data: Path | None = None
    train_split: str = "train"
    split: str = "val"  # the one that is reported
    plugins: list[Path] = []
    start_from: Path | None = None  # a run to fine-tune
    model: Choice = Choice(name="network")
    modules: Modules = Modules()
    layouts: Layouts = Layouts(name="parse")
    phases: Annotated[list[Phase], Field(min_length=1)] = [Phase()]
    train: Train = Train()
    executor: ExecutorMode = "auto"
    eval_batch_size: PositiveInt | None = None  # by default, chosen for the device
    workers: Annotated[int, Field(ge=0, le=64)] | None = None  # threads that read worlds ahead
    analyses: list[Choice] = []  # for 'nmn analyze study'

    def settings(self) -> dict[str, Any]:
        """What affects the trained weights, apart from the data, by dotted key."""
        incidental = {"description", "data", "split", "plugins", "executor", "eval_batch_size", "analyses", "workers"}
        return _flatten(self.model_dump(mode="json", exclude=incidental))

    def changes_from(self, earlier: Recipe) -> dict[str, tuple[Any, Any]]:
        """The settings that differ, each with its earlier value and its present one."""
        before, now = earlier.settings(), self.settings()
        if self.train.precision == "auto":  # a run continues at the precision that it was started with
            now["train.precision"] = before["train.precision"]
        return {key: (before.get(key), now.get(key)) for key in before | now if before.get(key) != now.get(key)}


def _flatten(value: Any, key: str = "") -> dict[str, Any]:
    if isinstance(value, list) and any(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {key: value}
    return {k: v for name, item in value.items() for k, v in _flatten(item, f"{key}.{name}".lstrip(".")).items()}
