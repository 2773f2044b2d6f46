"""Single questions: the answer with every step, or the layout alone."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..devices import without_tf32
from ..errors import LayoutError, UsageError
from ..execution.library import grammar_of
from ..execution.trace import Step
from ..files import PathLike
from ..models.model import Batch, Prediction
from ..models.network import Network
from ..models.strategy import FunctionStrategy, Strategy, fixed_strategy
from ..plugins import load_plugins
from ..recipe import Modules
from ..registry import MODULES
from ..run import Run, open_run
from ..syntax.layout import Layout
from ..syntax.tokens import FILLERS, check_question, tokenize
from ..syntax.types import Slot
from ..tasks.examples import Examples
from ..tasks.mentions import linked
from ..tasks.splits import Split
from ..tasks.task import WORLD_FILES
from ..vision.images import read_image
from .evaluate import using_layouts

_FOR_NEW_QUESTIONS = "parse"


@dataclass
class Answer:
    """What a run made of one question."""

    question: str
    answer: Any  # None if the layout failed on this world
    probability: float | None = None
    layout: Layout | None = None
    layout_source: str | None = None
    steps: list[Step] = field(default_factory=list)
    unknown_words: list[str] = field(default_factory=list)
    truth: Any = None  # where the question is an example's own
    picture: np.ndarray | None = field(default=None, repr=False)
    legend: list[str] = field(default_factory=list)  # what the world holds, where steps refer to it by number
    files: Sequence[Path] = field(default=(), repr=False)  # that the example came from
    labels: Sequence[str] = field(default=(), repr=False)  # the answers that a Label's logits stand for


def ask(
    run: Run | PathLike,
    question: str | None = None,
    *,
    image: PathLike | None = None,
    scene: PathLike | None = None,
    table: PathLike | None = None,
    graph: PathLike | None = None,
    example: int | None = None,
    data: PathLike | None = None,
    split: str | None = None,
    layout: Layout | str | None = None,
    plugins: Sequence[PathLike] = (),
    device: str | None = None,
) -> Answer:
    """Ask about an `image`, `scene`, `table` or `graph` file, or the world of `example` N, whose own question is the
    default. A task that has only one world needs none of these.

    `layout` overrides the run's strategy. A run on gold or file layouts has none for a new question, and parses it.
    """
    if question is not None:
        check_question(question)
    files = {kind: Path(path) for kind, path in zip(WORLD_FILES, (image, scene, table, graph), strict=True) if path}
    run = open_run(run, plugins, device)
    what_to_look_at = f"say what to look at, with {run.task.world_flags()}"
    if len(files) + (example is not None) > 1:
        raise UsageError(f"{what_to_look_at}, and only one of them")
    if example is None:
        world = run.task.read_world(*files.popitem()) if files else _only_world(run, data)
        if world is None or question is None:
            raise UsageError(what_to_look_at if world is None else "give a question to ask")
        picture = None if image is None else read_image(Path(image))
        return _ask_new(run, _examples_of([question], run, world, picture), layout)
    folder, name = run.locate(split, data)
    part = Split.parse(name)
    whole = run.task.read_questions(folder, part.name)
    examples = part.of(whole)
    if not 0 <= example < len(examples):
        raise UsageError(f"--example {example}: {examples.name} has examples 0 to {len(examples) - 1}")
    chosen = replace(run.task.read_one(folder, part.name, int(part.rows(whole)[example])), name=examples.name)
    if question is not None and tokenize(question) != tokenize(chosen.questions[0]):
        return _ask_new(run, replace(chosen, questions=[question], answers=None, layouts=None), layout)
    if layout is None:
        prepare_for(run, examples)
    return _explain_or_raise(run, chosen, layout)


def _explain_or_raise(run: Run, example: Examples, layout: Layout | str | None) -> Answer:
    """As `explain`, but raise a UsageError if the layout fails because of a fault in the world's file."""
    run.task.pop_failure_reason(example)  # discards that of an earlier question
    answer = explain(run, example, layout)
    reason = run.task.pop_failure_reason(example)
    if answer.answer is None and reason:
        raise UsageError(reason)
    return answer


def prepare_for(run: Run, examples: Examples) -> None:
    """Get ready to explain a few of `examples`. Only a strategy that looks its layouts up needs the whole split."""
    if _stand_in(run):
        run.model.prepare(examples)


def _ask_new(run: Run, example: Examples, layout: Layout | str | None) -> Answer:
    stand_in = _stand_in(run) if layout is None else None
    with using_layouts(run, stand_in):
        answer = _explain_or_raise(run, example, layout)
    return replace(answer, layout_source=stand_in) if stand_in else answer


@torch.no_grad()
@without_tf32()
def explain(run: Run, example: Examples, layout: Layout | str | None = None) -> Answer:
    """Answer one prepared example, keeping every step. An invalid layout is an error."""
    given = None if layout is None else FunctionStrategy(run.network().grammar, lambda _: layout)
    with using_layouts(run, given):
        prediction: Prediction = run.model.eval()(Batch(example, run.device).blind(run.model.reads_gold))
    if prediction.proposal is not None and prediction.proposal.reasons:
        fix = "" if given else "; give a layout with --layout TEXT"
        raise LayoutError(prediction.proposal.reasons[0] + fix)
    labels = run.vocabularies["answers"]
    answer = Answer(
        example.questions[0],
        next(iter(prediction.answers(labels)), None),
        float(prediction.output[0].softmax(0).max()) if isinstance(prediction.output, torch.Tensor) else None,
        truth=example.answers and example.answers[0],
        picture=example.load_picture(example.world_ids[0]),
        legend=run.task.describe(example.load_worlds(example.world_ids)),
        files=example.files,
        labels=labels.words,
    )
    if prediction.execution is not None:
        modules, seen = prediction.execution.library.set, prediction.execution.worlds
        answer.legend += modules.describe(seen)
        answer.steps = prediction.execution.readable_trace(0, seen)
        answer.layout = answer.steps[0].node
        answer.layout_source = "given" if given else run.recipe.layouts.name
    answer.unknown_words = _unknown_words(run, answer, example)
    answer.steps = prediction.steps or answer.steps
    return answer


def layout(
    questions: str | Sequence[str],
    run: Run | PathLike | None = None,
    *,
    strategy: str | None = None,
    plugins: Sequence[PathLike] = (),
    device: str | None = None,
) -> list[Layout | None]:
    """The layout of each question, or None: from the parse heuristic, a fixed `strategy` by name, or a run's own."""
    texts = [questions] if isinstance(questions, str) else list(questions)
    for number, text in enumerate(texts, 1):
        check_question(text, "the question" if len(texts) == 1 else f"question {number}")
    load_plugins(plugins)
    if run is None:
        users = [name for name in MODULES.all() if "." not in name]
        chosen: Strategy = fixed_strategy(strategy or _FOR_NEW_QUESTIONS, grammar_of(Modules(add=users)))
        return _propose(chosen, _examples_of(texts, None), torch.device("cpu"))
    run = open_run(run, device=device)
    with using_layouts(run, strategy or _stand_in(run)):
        chosen = run.network().strategy.eval()
        world = _only_world(run, None) if chosen.reads_worlds else None
        if chosen.reads_worlds and world is None:
            raise UsageError(f"{run.folder} looks at the world as it writes a layout; use 'nmn ask'")
        return _propose(chosen, _examples_of(texts, run, world), run.device)


def _only_world(run: Run, data: PathLike | None) -> Any:
    return run.task.only_world(run.recipe.data if data is None else Path(data))


@torch.no_grad()
def _propose(strategy: Strategy, examples: Examples, device: torch.device) -> list[Layout | None]:
    if not strategy.answers_new_questions:
        strategy.prepare(examples)
    with strategy.answering(examples):
        return [tree for part in examples.in_parts(1024) for tree in strategy(Batch(part, device)).first_layouts()]


def _examples_of(questions: list[str], run: Run | None, world: Any = None, picture: Any = None) -> Examples:
    ids, worlds = [str(number) for number in range(len(questions))], np.zeros(len(questions), dtype=np.int64)
    synonyms = run.task.synonyms if run else {}
    return Examples(
        "the input", ids, questions, worlds, lambda _: world, load_picture=lambda _: picture, synonyms=synonyms
    )


def _stand_in(run: Run) -> str | None:
    return None if run.model.answers_new_questions else _FOR_NEW_QUESTIONS


def _unknown_words(run: Run, answer: Answer, example: Examples) -> list[str]:
    """Words that the layout's modules, or the model that read the question, never met in training."""
    unknown = []
    if not isinstance(run.model, Network) or (
        answer.layout_source != "given" and list(run.network().strategy.parameters())
    ):
        unknown += [word for word in linked(example)[0].words if word not in run.vocabularies["questions"]]
        unknown = [word for word in unknown if word not in FILLERS and not word.startswith("_")]
    for step in answer.steps:
        library = run.network().library
        known = library.words[library.grammar.numbers[step.node.module]]
        slots = library.grammar.signature(step.node.module).literals
        unknown += [
            w for w, slot in zip(step.node.literals, slots, strict=True) if slot is Slot.WORD and w not in known
        ]
    return list(dict.fromkeys(unknown))
