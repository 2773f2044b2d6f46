"""Trying a user's modules before any training: shapes, gradients, and the independence of a batch's rows."""

import copy
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..devices import choose_device
from ..errors import ConstructorError, ModuleError, UsageError
from ..execution.batched import Execution
from ..execution.library import Library, grammar_of
from ..execution.values import select, tensors_in
from ..files import PathLike
from ..models.model import Batch
from ..recipe import Modules
from ..recipe_file import RecipeFile, RecipeSource
from ..registry import MODULES
from ..seeding import seeded
from ..syntax.grammar import UNREACHABLE
from ..syntax.layout import Layout
from ..syntax.packed import Packed
from ..syntax.types import ValueType
from ..syntax.vocabulary import Vocabulary
from ..tasks.task import make_task, read_part

_ROWS = 7  # unlike any likely size, so that a mixed-up axis can't broadcast by luck
_TEXT_SIZE = 12
_WORDS = ("one", "two", "three")


@dataclass(frozen=True)
class Finding:
    """What trying one module showed. It is sound if there are no problems."""

    signature: str
    problems: list[str] = field(default_factory=list)


def check(
    file: PathLike,
    recipe: RecipeSource = "shapes",
    data: PathLike | None = None,
    plugins: Sequence[PathLike] = (),
    device: str | None = None,
) -> dict[str, Finding]:
    """Try each module that `file` defines, on the worlds of `recipe` and with inputs from its other modules."""
    chosen = RecipeFile.load(recipe, data=data, plugins=[*plugins, file]).arm()
    path = str(Path(file).resolve())
    names = [n for n, cls in MODULES.all().items() if getattr(sys.modules[cls.__module__], "__file__", None) == path]
    if not names:
        raise UsageError(f'{file} defines no module; mark each class with @nmn.module("its-name")')
    scope = next((name.rpartition(".")[0] for name in names if "." in name), chosen.modules.set)
    choice = chosen.modules if scope == chosen.modules.set else Modules(set=scope)
    choice = choice.model_copy(update={"add": list(dict.fromkeys([*choice.add, *names]))})

    task = make_task(chosen.task, device)
    train = read_part(task.read, chosen.data, chosen.train_split)
    labels = Vocabulary(task.labels(train.answers or []))
    calls = [name.rpartition(".")[2] for name in names]
    signatures = {call: str(MODULES[name].signature(call)) for call, name in zip(calls, names, strict=True)}
    library, unbuilt = _built_without_faults(choice, calls, labels=labels, text_size=_TEXT_SIZE, **task.sizes(train))
    library.to(choose_device(device)).eval()
    firsts = np.unique(train.world_ids, return_index=True)[1]
    worlds, world_of = Batch(train.take(np.resize(firsts, _ROWS)), library.device).worlds
    with seeded("check"):
        trial = _Trial(library, library.set.stem(worlds), world_of, len(labels))
        return {call: Finding(signatures[call], unbuilt.get(call) or trial.problems(call)) for call in calls}


def _built_without_faults(choice: Modules, tried: list[str], **sizes: Any) -> tuple[Library, dict[str, list[str]]]:
    """The library without those of the `tried` modules whose constructors raise, and the problem of each."""
    grammar = grammar_of(choice)
    try:
        return Library(choice, grammar, dict.fromkeys(grammar.numbers, Vocabulary.of(_WORDS)), **sizes), {}
    except ConstructorError as error:
        if error.module not in tried:
            raise
        fewer = choice.model_copy(update={"remove": [*choice.remove, error.module]})
        library, unbuilt = _built_without_faults(fewer, tried, **sizes)
        return library, unbuilt | {error.module: [error.problem]}


class _Trial:
    def __init__(self, library: Library, worlds: Any, world_of: np.ndarray, answers: int) -> None:
        self.library, self.grammar = library, library.grammar
        self.worlds, self.world_of, self.answers = _detached(worlds), world_of, answers
        self.text = torch.randn(_ROWS, _TEXT_SIZE).to(library.device)
        self.tree_sizes = self.grammar.smallest_trees(np.ones(len(self.grammar.signatures), dtype=bool))[1]

    def problems(self, name: str) -> list[str]:
        signature = self.grammar.signature(name)
        missing = [kind for kind in signature.inputs if self._giver(kind) is None]
        if missing:
            return [f"no module gives {missing[0]}, so no layout can use this one; add one that does"]
        try:
            inputs = [self._values(kind, position) for position, kind in enumerate(signature.inputs)]
        except (ModuleError, UsageError) as error:
            return [f"its inputs could not be made: {error}"]
        try:
            return list(self._faults(self.grammar.numbers[name], inputs))
        except Exception as error:
            shapes = ", ".join(str(list(tensor.shape)) for tensor in tensors_in(inputs))
            return [f"it raised {type(error).__name__}: {error}" + f" (input shapes: {shapes})" * bool(shapes)]

    def _faults(self, module: int, inputs: list[Any]) -> Iterator[str]:
        every = np.arange(_ROWS)
        given = _detached(inputs)
        with torch.no_grad():
            first, failed = self._call(module, given, every)
        if not all(map(torch.equal, tensors_in(given), tensors_in(inputs), strict=True)):
            yield "it changes an input in place, but inputs are shared between calls; write x = x * y, not x *= y"
            return
        rows = every if failed is None else np.flatnonzero(~failed)
        if not len(rows):
            return
        yield from self._shape_faults(module, first)
        if not all(tensor.isfinite().all() for tensor in tensors_in(select(first, rows))):
            yield "its output holds NaN or infinity"
            return
        if not self.library.stochastic[module]:
            with torch.no_grad():
                alone = [self._call(module, inputs, rows[n : n + 1])[0] for n in range(len(rows))]
            if not all(_close(select(first, rows[n : n + 1]), one) for n, one in enumerate(alone)):
                yield (
                    "a row's result depends on the other rows of its batch; reduce over the other axes only, as in"
                    " x.sum((2, 3), keepdim=True), or set stochastic = True if it is meant to be random"
                )
        yield from self._gradient_faults(module, inputs, rows)

    def _shape_faults(self, module: int, output: Any) -> Iterator[str]:
        kind = self.grammar.signatures[module].output
        if not isinstance(output, Tensor):
            return
        wanted = list(output.shape[1:])
        if kind.lineage[0] == "Label":
            wanted = [self.answers]
        elif (other := self._giver(kind, but=module)) is not None and other < module:
            wanted = list(self._values(kind, 0, other).shape[1:])
        if list(output.shape[1:]) != wanted:
            yield f"it gives {kind} the shape {['rows', *output.shape[1:]]}, not {['rows', *wanted]}".replace("'", "")

    def _gradient_faults(self, module: int, inputs: list[Any], rows: np.ndarray) -> Iterator[str]:
        inputs = _detached(inputs)
        sources = {
            f"input {position}": tensor.requires_grad_()
            for position, batch in enumerate(inputs, 1)
            for tensor in tensors_in(batch)
            if tensor.is_floating_point()
        }
        weights = self._built(module).named_parameters()
        sources |= {f"the weight '{name}'": weight for name, weight in weights if weight.requires_grad}
        outputs = [t for t in tensors_in(self._call(module, inputs, rows)[0]) if t.is_floating_point()]
        if not outputs or not sources:
            return
        loss = torch.stack([(output * torch.randn_like(output)).sum() for output in outputs]).sum()
        gradients: Any = [None] * len(sources)
        if loss.requires_grad:
            gradients = torch.autograd.grad(loss, list(sources.values()), allow_unused=True)
        for source, gradient in zip(sources, gradients, strict=True):
            if gradient is None:
                yield f"no gradient reaches {source}: it is unused, or cut off by detach, a comparison or argmax"
            elif not gradient.isfinite().all():
                yield f"the gradient of {source} holds NaN or infinity; look for sqrt, log or a division at 0"

    def _built(self, module: int) -> Any:
        return self.library.instance(module, -1)

    def _call(self, module: int, inputs: list[Any], rows: np.ndarray) -> tuple[Any, np.ndarray | None]:
        slots = len(self.grammar.signatures[module].literals)
        symbols = np.array([self.grammar.symbols.add(word) for word in self.grammar.signatures[module].words or _WORDS])
        literals = np.repeat(symbols[rows % len(symbols), None], slots, axis=1)
        built = self._built(module)
        world = built.prepare(select(self.worlds, self.world_of[rows]))
        given = inputs if len(rows) == _ROWS else [select(batch, rows) for batch in inputs]
        return self.library.invoke(
            module,
            built,
            len(rows),
            world,
            self.library.literal_arguments(module, literals),
            select(self.text, rows),
            given,
        )

    def _giver(self, kind: ValueType, but: int | None = None) -> int | None:
        """The module that heads the smallest tree of this type."""
        fitting = [n for n, s in enumerate(self.grammar.signatures) if s.output.fits(kind) and n != but]
        return min((n for n in fitting if self.tree_sizes[n] < UNREACHABLE), key=self.tree_sizes.item, default=None)

    def _tree(self, module: int | None, word: str) -> Layout:
        assert module is not None
        signature = self.grammar.signatures[module]
        children = tuple(self._tree(self._giver(kind), word) for kind in signature.inputs)
        word = signature.words[_WORDS.index(word) % len(signature.words)] if signature.words else word
        return Layout(signature.name, (word,) * len(signature.literals), children)

    @torch.no_grad()
    def _values(self, kind: ValueType, position: int, module: int | None = None) -> Any:
        """A value for each row, from small trees with different words."""
        head = self._giver(kind) if module is None else module
        layouts = Packed.of(self.grammar, [self._tree(head, _WORDS[(row + position) % 3]) for row in range(_ROWS)])
        rows = np.where(self.grammar.reads_text[layouts.modules], np.repeat(np.arange(_ROWS), layouts.sizes), -1)
        execution = Execution(self.library, self.worlds, layouts.with_text_rows(rows), self.world_of, self.text)
        return execution.values(np.resize(np.flatnonzero(~execution.failed), _ROWS))


def _detached(batch: Any) -> Any:
    """A copy that shares nothing with `batch`."""
    return copy.deepcopy(batch, {id(tensor): tensor.detach().clone() for tensor in tensors_in(batch)})


def _close(ours: Any, theirs: Any) -> bool:
    pairs = list(zip(tensors_in(ours), tensors_in(theirs), strict=True))
    if not pairs:
        return bool(ours == theirs)
    return all(a.shape == b.shape and torch.allclose(a.double(), b.double(), 1e-3, 1e-5) for a, b in pairs)
