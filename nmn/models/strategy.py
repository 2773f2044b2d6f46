"""Layout strategies: from questions to layouts."""

import functools
import inspect
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import LayoutError, UsageError, shorten
from ..execution.library import Library
from ..execution.values import select
from ..options import check_options, construct, parameters
from ..progress import note
from ..recipe import Choice
from ..registry import STRATEGIES, registrar
from ..syntax.column import LayoutColumn
from ..syntax.grammar import Grammar
from ..syntax.layout import MAX_TEXT, Layout, as_layout, not_a_layout
from ..syntax.packed import Packed
from ..syntax.vocabulary import Vocabulary, distinct
from ..tasks.examples import Examples
from .model import Batch, Vocabularies

INVALID = -1
_NO_LAYOUT = "the strategy gave no layout"
Written = Layout | str | LayoutError | None  # what a fixed strategy may give for a question


@dataclass(frozen=True)
class Proposal:
    """What every strategy returns. Examples with the same question may share layouts."""

    layouts: Packed
    choices: np.ndarray  # [examples, samples]: indices into layouts, or INVALID
    reasons: Mapping[int, str] = field(default_factory=dict)  # by example, for each INVALID
    log_prob: Tensor | None = None  # [layouts]
    entropy: Tensor | None = None  # [layouts], summed over the steps that made each
    text: Tensor | None = None  # [text rows, text_size]

    @staticmethod
    def of(grammar: Grammar, column: LayoutColumn, reasons: Mapping[int, str]) -> Proposal:
        """One well-typed layout for each example, or None and the reason."""
        valid = column.sizes > 0
        packed = Packed.of_checked(grammar, column.take(np.flatnonzero(valid)) if reasons else column)
        return Proposal(packed, places_of(valid)[:, None], reasons)

    def log_prob_of(self, choices: np.ndarray, otherwise: Tensor) -> Tensor:
        """The log-probability of each of these choices, and `otherwise` [1] for one that is INVALID."""
        table = otherwise if self.log_prob is None else torch.cat([self.log_prob, otherwise])
        return select(table, choices.ravel() % len(table)).view(choices.shape)

    def first_layouts(self) -> LayoutColumn:
        """The first layout of each example, or None."""
        return self.layouts.to_column().take(self.choices[:, 0])


class Strategy(nn.Module):
    """The base of all strategies. The constructor may ask for `grammar`; its other parameters are options."""

    objective = "answers"  # the usual way to train with it
    reads_gold = False  # whether it needs gold layouts to answer
    learns_from_gold = False  # whether it needs them to train
    answers_new_questions = True
    text_size: int | None = None  # of the text vectors that it gives
    gives_probabilities = True  # from `score`, and not merely losses
    reads_worlds = False  # whether its layouts depend on the world
    max_size = MAX_TEXT  # nodes in a layout that it can write
    beam = 1  # where its layout fails on the world, the first of so many from `search` that doesn't is taken
    min_count = 1  # how often a word must occur in training layouts to be in its module's vocabulary

    def __init__(self, grammar: Grammar) -> None:
        super().__init__()
        self.grammar = grammar

    def prepare(self, examples: Examples) -> None:
        """Look over a whole split before its batches come."""

    def survey(self, train: Examples, questions: Vocabulary) -> Vocabularies:
        """The words that each module will be given, under 'words/MODULE', and any vocabularies of its own."""
        raise NotImplementedError

    def build(self, vocabularies: Vocabularies) -> None:
        """Make the weights, if there are any."""

    def attach(self, library: Library) -> None:
        """Be shown the built modules, so as to run layouts while writing them."""

    def load_pretrained(self) -> None:
        """Fetch the weights that a new run starts from, if there are any."""

    def forward(self, batch: Batch, samples: int | None = None) -> Proposal:
        """The best layout for each example or, given `samples`, that many drawn at random."""
        raise NotImplementedError

    def search(self, batch: Batch, width: int) -> Proposal:
        """Up to `width` likely layouts for each example, all different, with the likeliest first."""
        raise UsageError("a search for layouts needs a strategy that learns, such as generator, aligner or ranker")

    def score(self, examples: Examples, layouts: LayoutColumn) -> Proposal:
        """The given layout of each example, with its log-probability under this strategy."""
        raise UsageError("this objective needs a strategy that learns, such as generator, aligner or ranker")

    def answering(self, examples: Examples) -> AbstractContextManager[None]:
        """A context for answering these examples with weights that don't change, in which work may be reused."""
        return nullcontext()

    def following(self, other: FixedStrategy) -> Strategy:
        """What stands in for this strategy when layouts come from `other`. Modules may still need its text vectors."""
        return _Following(self, other) if self.text_size and self.grammar.reads_text.any() else other

    def written_by(self, other: FixedStrategy, examples: Examples) -> Proposal:
        """The layouts of `other`, as this strategy would write them."""
        layouts, reasons = other.layouts(examples)
        return replace(self.score(examples, layouts), reasons=reasons)

    def imitate(self, batch: Batch) -> Proposal:
        """A teacher's layouts, with their log-probabilities under this strategy."""
        raise UsageError("the objective 'clone' needs a strategy that learns from a teacher, such as generator")


class FixedStrategy(Strategy):
    """A strategy that learns nothing. Write `write`; reading, checking and packing the layouts is done here."""

    def __init__(self, grammar: Grammar) -> None:
        super().__init__(grammar)
        self._checked = functools.lru_cache(1 << 16)(self.checked)

    def write(self, examples: Examples) -> Sequence[Written]:
        """For each example a layout or its text; or, where there is none, None or a LayoutError that says why."""
        raise NotImplementedError

    def candidates(self, examples: Examples) -> Sequence[Sequence[Written]]:
        """For each example, the layouts for a ranker to choose among, best guess first."""
        return [[layout] for layout in self.write(examples)]

    def layouts(self, examples: Examples) -> tuple[LayoutColumn, dict[int, str]]:
        """For each example a well-typed layout or None; and by example, the reason for each None."""
        written = self.write(examples)
        if len(written) != len(examples):
            raise UsageError(
                f"{type(self).__name__}.write gave {len(written):,} layouts for {len(examples):,} questions"
            )
        if isinstance(written, LayoutColumn) and not written.sizes[faults := self.grammar.faults(written)].any():
            return written, dict.fromkeys(faults.tolist(), _NO_LAYOUT)
        found, places = distinct(x if isinstance(x, Written) else not_a_layout(x) for x in written)
        checked = [self._checked(layout) for layout in found]
        column = LayoutColumn.of(layout if isinstance(layout, Layout) else None for layout in checked).take(places)
        return column, {row: str(checked[places[row]]) for row in np.flatnonzero(column.sizes == 0).tolist()}

    def checked(self, written: Written) -> Layout | LayoutError:
        """Read and type-check one layout, and translate it if it is written for other modules."""
        if written is None or isinstance(written, LayoutError):
            return written or LayoutError(_NO_LAYOUT)
        try:
            layout = self.grammar.adopt(as_layout(written))
            self.grammar.check(layout)
        except LayoutError as error:
            return error
        return layout

    def prepare(self, examples: Examples) -> None:
        reasons = self.layouts(examples)[1]
        if not reasons:
            return
        first = f"'{shorten(examples.questions[min(reasons)], 80)}': {reasons[min(reasons)]}"
        if len(reasons) == len(examples):
            raise LayoutError(f"no valid layout for {'any question, such as ' * (len(examples) > 1)}{first}")
        note(
            f"{examples.name}: {len(reasons):,} of {len(examples):,} questions have no valid layout, so they count as"
            f" wrong and teach nothing. The first is {first}"
        )

    def survey(self, train: Examples, questions: Vocabulary) -> Vocabularies:
        return module_words(self.layouts(train)[0], self.min_count)

    def forward(self, batch: Batch, samples: int | None = None) -> Proposal:
        """Each example's one layout. There is nothing to sample."""
        return Proposal.of(self.grammar, *self.layouts(batch.examples))


class _Following(Strategy):
    """A fixed strategy's layouts, with the text vectors that a decoder gives as it writes them."""

    def __init__(self, reader: Strategy, writer: FixedStrategy) -> None:
        super().__init__(reader.grammar)
        self.reader, self.writer = reader, writer
        self.reads_gold, self.answers_new_questions = writer.reads_gold, writer.answers_new_questions

    def prepare(self, examples: Examples) -> None:
        self.writer.prepare(examples)

    def forward(self, batch: Batch, samples: int | None = None) -> Proposal:
        return self.reader.written_by(self.writer, batch.examples)

    def score(self, examples: Examples, layouts: LayoutColumn) -> Proposal:
        return self.reader.score(examples, layouts)

    def following(self, other: FixedStrategy) -> Strategy:
        return _Following(self.reader, other)


class FunctionStrategy(FixedStrategy):
    """A fixed strategy made from a function of one question, which is called once for each distinct question."""

    def __init__(self, grammar: Grammar, function: Callable[[str], Written]) -> None:
        super().__init__(grammar)
        self._function = functools.cache(function)

    def write(self, examples: Examples) -> Sequence[Written]:
        return list(map(self._write_one, examples.questions))

    def _write_one(self, question: str) -> Written:
        try:
            return self._function(question)
        except Exception as error:
            error.add_note(f"The question was '{shorten(question)}'.")
            raise


def numbered(counts: Sequence[int], width: int = 1) -> np.ndarray:
    """The choices of examples that have so many layouts each, one after another."""
    return places_of(np.arange(max(width, *counts)) < np.array(counts)[:, None])


def places_of(present: np.ndarray) -> np.ndarray:
    """Number the true entries in row order. The others are INVALID."""
    return np.where(present, present.cumsum().reshape(present.shape) - 1, INVALID)


def module_words(layouts: LayoutColumn, min_count: int = 1) -> Vocabularies:
    """The literals that each module has at least `min_count` times in `layouts`, named as `survey` returns them."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for call, count in zip(layouts.calls, np.bincount(layouts.tokens).tolist(), strict=False):
        for word in call.literals if count else ():
            counts[call.module][word] += count
    common = {module: [word for word, n in own.items() if n >= min_count] for module, own in counts.items()}
    return {f"words/{module}": Vocabulary.of(words) for module, words in sorted(common.items())}


def strategy[T](name: str) -> Callable[[T], T]:
    """Register a Strategy, or a function from a question to its layout. Further parameters are recipe options."""
    return registrar(STRATEGIES, name)


def make_strategy(choice: Choice, grammar: Grammar, place: str = "layouts") -> Strategy:
    """Build the strategy that a recipe names."""
    factory: Any = STRATEGIES[choice.name]
    if not inspect.isfunction(factory):
        return construct(factory, choice.options, place, grammar=grammar)
    options = check_options(factory, choice.options, place, offered=list(parameters(factory))[:1])
    return FunctionStrategy(grammar, functools.partial(factory, **options))


def fixed_strategy(choice: Choice | str, grammar: Grammar, place: str = "layouts") -> FixedStrategy:
    """Build a strategy that must work without training."""
    choice = Choice.model_validate(choice)
    if choice.name not in STRATEGIES and Path(choice.name).is_file():
        raise UsageError(f"{place}: a file of layouts is named as file:{choice.name}")
    built = make_strategy(choice, grammar, place)
    if not isinstance(built, FixedStrategy):
        raise UsageError(
            f"{place}: '{choice.name}' works only in a run that trained it; name a fixed one, such as parse"
        )
    return built
