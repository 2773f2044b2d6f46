"""The layouts that a set of signatures allows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from ..errors import LayoutError, UsageError, shorten, unknown_name
from ..registry import MODULES
from .column import Call, LayoutColumn, child_rows
from .layout import Layout
from .signature import Signature
from .types import Slot, ValueType
from .vocabulary import Vocabulary

UNREACHABLE = 1 << 20  # the size of a tree that can't be finished


class Grammar:
    """Signatures, numbered, and the types that may stand at the root. `translate` rewrites others' layouts."""

    def __init__(
        self,
        signatures: Iterable[Signature],
        roots: Sequence[ValueType],
        translate: Callable[[Layout], Layout] | None = None,
    ) -> None:
        self._translate = translate
        self.signatures = list(signatures)
        self.roots = list(roots)
        self.numbers = {signature.name: number for number, signature in enumerate(self.signatures)}
        self.arity = np.array([len(signature.inputs) for signature in self.signatures], dtype=np.int64)
        self.max_arity = int(self.arity.max(initial=0))
        self.max_literals = max((len(signature.literals) for signature in self.signatures), default=0)
        self.can_fail = any(signature.can_fail for signature in self.signatures)
        self.reads_text = np.array([signature.reads_text for signature in self.signatures], dtype=bool)
        # Every literal met so far. Its numbers belong to this process and are never stored.
        self.symbols = Vocabulary()
        self._encoded_calls: dict[Call, tuple[int, ...]] = {}
        self._check_type_names()

    def signature(self, module: str) -> Signature:
        """The signature of the module of that name."""
        return self.signatures[self.numbers[module]]

    def check(self, layout: Layout, whole: bool = True) -> ValueType:
        """The type that `layout` gives, or a LayoutError. A `whole` layout must give an answer."""
        try:
            given = self._type_of(layout)
            if whole and not self.answers_with(given):
                wanted = " or ".join(map(str, self.roots))
                raise LayoutError(f"the outermost module must give {wanted}, but {layout.module} gives {given}")
        except LayoutError as error:
            raise LayoutError(f"layout '{shorten(str(layout))}': {error}") from None
        return given

    def adopt(self, layout: Layout) -> Layout:
        """`layout` in these modules' terms, if it has others and the module set can translate those."""
        if self._translate is None or all(node.module in self.numbers for _, node in layout.walk()):
            return layout
        return self._translate(layout)

    def encode(self, column: LayoutColumn) -> np.ndarray:
        """[calls, 1 + max_literals]: the module's number, or -1 if the call doesn't fit one, and then its symbols."""
        table = np.full((len(column.calls), 1 + self.max_literals), -1)
        if tokens := column.used():
            table[tokens] = [self._encode_call(column.calls[token]) for token in tokens]
        return table

    def _encode_call(self, call: Call) -> tuple[int, ...]:
        if (row := self._encoded_calls.get(call)) is None:
            row = () if self.call_fault(call) else (self.numbers[call.module], *map(self.symbols.add, call.literals))
            row = self._encoded_calls[call] = row + (-1,) * (1 + self.max_literals - len(row))
        return row

    def faults(self, column: LayoutColumn, whole: bool = True) -> np.ndarray:
        """The indices of the layouts that are missing or that `check` would refuse."""
        modules = self.encode(column)[:, 0].take(column.tokens)
        wrong = modules < 0
        for argument, (parents, children) in enumerate(child_rows(self.arity[modules] * ~wrong, column.spans)):
            goals = self.child_goals[:, argument].take(modules.take(parents))
            fits = self.fills.take(goals * self.fills.shape[1] + modules.take(children) % self.fills.shape[1])
            wrong[parents[~fits]] = True
        faulty = column.sizes == 0
        if whole:
            root_modules = modules.take(column.starts[:-1][~faulty])
            faulty[~faulty] = ~self.fills[0].take(root_modules)
        faulty[np.searchsorted(column.starts, np.flatnonzero(wrong), side="right") - 1] = True
        return np.flatnonzero(faulty)

    def reasons(self, column: LayoutColumn) -> Iterator[tuple[int, LayoutError]]:
        """Each layout that is there but is ill typed, with what is wrong."""
        for row in self.faults(column).tolist() if column.calls else ():
            try:
                _ = column[row] and self.check(column[row])
            except LayoutError as error:
                yield row, error

    def answers_with(self, given: ValueType) -> bool:
        """Whether a value of this type can be an answer."""
        return any(given.fits(root) for root in self.roots)

    def call_fault(self, call: Call) -> str | None:
        """What is wrong with a call, if anything."""
        if call.module not in self.numbers:
            if call.module in MODULES.loaded:
                return f"module '{call.module}' is defined, but not in the recipe; list it under modules.add"
            return unknown_name("module", call.module, self.numbers)
        signature = self.signature(call.module)
        counts = (
            ("literal", len(signature.literals), len(call.literals)),
            ("argument", len(signature.inputs), call.arity),
        )
        for noun, wanted, given in counts:
            if wanted != given:
                return (
                    f"{call.module} takes {wanted} {noun}{'s' * (wanted != 1)} but has {given}; write it as {signature}"
                )
        for slot, literal in zip(signature.literals, call.literals, strict=True):
            if signature.words is not None and slot is Slot.WORD and literal not in signature.words:
                return f"{call.module}: {unknown_name('word', literal, signature.words)}"
        return None

    def _type_of(self, node: Layout) -> ValueType:
        if fault := self.call_fault(Call(node.module, node.literals, len(node.children))):
            raise LayoutError(fault)
        signature = self.signature(node.module)
        for position, (child, wanted_type) in enumerate(zip(node.children, signature.inputs, strict=True), 1):
            child_type = self._type_of(child)
            if not child_type.fits(wanted_type):
                raise LayoutError(
                    f"argument {position} of {node.module} must be {wanted_type}, but {child.module} gives {child_type}"
                )
        return signature.output

    def _check_type_names(self) -> None:
        seen: dict[str, ValueType] = {}
        for signature in self.signatures:
            for kind in (*signature.inputs, signature.output):
                if seen.setdefault(str(kind), kind) != kind:
                    raise UsageError(f"module '{signature.name}': two different types are named {kind}; rename one")

    # Tables for decoders. A goal is what an open place in a tree asks for: goal 0 is the root, the rest are types.

    @cached_property
    def _goals(self) -> list[ValueType]:
        return list(dict.fromkeys(kind for signature in self.signatures for kind in signature.inputs))

    @cached_property
    def fills(self) -> np.ndarray:
        """[goals, modules]: whether the module's output meets the goal."""
        root = [self.answers_with(signature.output) for signature in self.signatures]
        return np.array([root, *([s.output.fits(goal) for s in self.signatures] for goal in self._goals)], dtype=bool)

    @cached_property
    def child_goals(self) -> np.ndarray:
        """[modules, max_arity]: the goal of each argument, padded with 0."""
        table = np.zeros((len(self.signatures), self.max_arity), dtype=np.int64)
        for row, signature in zip(table, self.signatures, strict=True):
            row[: len(signature.inputs)] = [1 + self._goals.index(kind) for kind in signature.inputs]
        return table

    def smallest_trees(self, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The fewest nodes, all of `usable` modules, in a tree for each goal and in one headed by each module."""
        is_argument = np.arange(self.max_arity) < self.arity[:, None]
        for_goal = np.full(len(self.fills), UNREACHABLE)
        while True:
            for_module = np.where(usable, 1 + (for_goal[self.child_goals] * is_argument).sum(1), UNREACHABLE)
            smaller = np.where(self.fills, for_module, UNREACHABLE).min(1, initial=UNREACHABLE)
            if (smaller == for_goal).all():
                return for_goal, for_module
            for_goal = smaller
