"""The computer that a programmer writes for. It runs each expression as it is written, and says what may come next.

An expression is a call whose arguments are variables: the given ones, from the question, or earlier results. Results
are used once, last first, so a program has no idle expression, and each layout is just one program.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from nmn import Grammar, Layout, Vocabulary
from nmn.execution.library import Library
from nmn.execution.values import concat, select
from nmn.syntax.types import Slot, ValueType

RESULT = -1  # an argument that is the latest unused result
_MOST_UNUSED = 3
Owed = tuple[int, ...]  # for each given variable: the mention, from 1, that must still be used; or 0


def paid(owed: Owed, arguments: Iterable[int]) -> Owed:
    """What is still owed after a call with these arguments."""
    used = {owed[number] for number in arguments if number != RESULT}
    return tuple(0 if mention in used else mention for mention in owed)


class Variable(NamedTuple):
    """A value, as a batch of one row, with its layout and the slot of its key in the programmer's memory."""

    layout: Layout
    kind: int  # the module that gave it
    slot: int
    value: Any


class Move(NamedTuple):
    """A module with its arguments, each RESULT or the number of a given variable."""

    module: int
    arguments: tuple[int, ...]


@dataclass(eq=False, slots=True)
class Program:
    """A program so far. One that has not `ended` and has no options is stuck."""

    world: int
    given: tuple[Variable, ...]
    owed: Owed
    unused: tuple[Variable, ...] = ()
    length: int = 0
    ended: bool = False
    guide: tuple[str, ...] | None = None  # the literals that it may still use, in order
    options: list[tuple[int, Sequence[int], list[Variable]]] | None = None  # module, literals and arguments
    following: dict[int, Program] = field(default_factory=dict)  # by option

    @property
    def layout(self) -> Layout | None:
        """Once it has ended."""
        return self.unused[0].layout if self.ended else None

    def option(self, number: int) -> tuple[int, int, list[Variable]] | None:
        """An option's module, literal and arguments. Each literal of each module is one option."""
        for module, literals, arguments in self.options or ():
            if number < len(literals):
                return module, literals[number], arguments
            number -= len(literals)
        return None

    def number_of(self, module: int, literal: int, layouts: Sequence[Layout]) -> int | None:
        """The inverse of `option`."""
        first = 0
        for own, literals, arguments in self.options or ():
            if own == module and literal in literals and [x.layout for x in arguments] == list(layouts):
                return first + literals.index(literal)
            first += len(literals)
        return None


class Moves:
    """What the types allow, for programs of at most `limit` expressions."""

    def __init__(self, grammar: Grammar, limit: int) -> None:
        self.grammar, self.limit, self.end = grammar, limit, len(grammar.signatures)
        leaves = [(n, s) for n, s in enumerate(grammar.signatures) if not s.inputs]
        self.constants = [Layout(s.name) for _, s in leaves if not s.literals]
        self.given = {n for n, s in leaves if s.literals in ((), (Slot.RAW,))}
        self._outputs = [signature.output for signature in grammar.signatures]
        self.of, self._can_end = functools.cache(self._of), functools.cache(self._ends)

    def _of(self, given: tuple[int, ...], unused: tuple[int, ...], owed: Owed, length: int) -> list[Move]:
        """The moves after which the program can still end. Variables are known by the modules that gave them."""
        kinds, results = (tuple(self._outputs[module] for module in own) for own in (given, unused))
        moves = [
            move
            for move, left in self._typed(kinds, results)
            if self._can_end(kinds, left, paid(owed, move.arguments), length + 1)
        ]
        return moves + [Move(self.end, ())] * self._is_whole(results, owed)

    def _is_whole(self, unused: tuple[ValueType, ...], owed: Owed) -> bool:
        return len(unused) == 1 and self.grammar.answers_with(unused[0]) and not any(owed)

    def _ends(self, given: tuple[ValueType, ...], unused: tuple[ValueType, ...], owed: Owed, length: int) -> bool:
        if length > self.limit or len(unused) > _MOST_UNUSED:
            return False
        return self._is_whole(unused, owed) or any(
            self._can_end(given, left, paid(owed, move.arguments), length + 1)
            for move, left in self._typed(given, unused)
        )

    def _typed(
        self, given: tuple[ValueType, ...], unused: tuple[ValueType, ...]
    ) -> Iterable[tuple[Move, tuple[ValueType, ...]]]:
        for module, signature in enumerate(self.grammar.signatures):
            fitting = [[RESULT, *(n for n, own in enumerate(given) if own.fits(kind))] for kind in signature.inputs]
            for arguments in () if module in self.given else itertools.product(*fitting):
                wanted = [kind for kind, own in zip(signature.inputs, arguments, strict=True) if own == RESULT]
                kept = len(unused) - len(wanted)
                repeats = len(set(arguments) - {RESULT}) + len(wanted) < len(arguments)
                if kept >= 0 and not repeats and all(map(ValueType.fits, unused[kept:], wanted, strict=False)):
                    yield Move(module, arguments), (*unused[:kept], signature.output)


class Computer:
    """Runs the programs of one batch, each module's calls together. `literals` numbers those that it has offered."""

    def __init__(self, library: Library, moves: Moves, worlds: Any) -> None:
        self.library, self.moves, self.worlds, self.grammar = library, moves, worlds, library.grammar
        self.literals = Vocabulary([""])  # 0 is for a module that takes none
        self._numbered = functools.cache(lambda words: tuple(map(self.literals.add, words)))
        self._offered: dict[Hashable, Any] = {}  # programs that differ often make the same call
        self._values: dict[Hashable, Any] = {}

    def start(
        self, worlds: Sequence[int], calls: Sequence[Sequence[tuple[Layout, int]]], guides: Sequence[Any]
    ) -> list[Program]:
        """An empty program on each world. It is given those of its `calls` that don't fail, each with what it owes."""
        values = iter(
            self._run([(world, call, []) for world, own in zip(worlds, calls, strict=True) for call, _ in own])
        )
        programs = []
        for world, own, guide in zip(worlds, calls, guides, strict=True):
            given = [
                (Variable(call, self.grammar.numbers[call.module], slot, value), owed)
                for slot, ((call, owed), value) in enumerate(zip(own, values, strict=False), self.moves.limit)
                if value is not None
            ]
            programs.append(Program(world, tuple(x for x, _ in given), tuple(owed for _, owed in given), guide=guide))
        return programs

    def assist(self, programs: Iterable[Program]) -> None:
        """Work out the options of these programs."""
        asked = defaultdict(list)
        for program in (program for program in programs if program.options is None):
            program.options, given, unused = [], program.given, program.unused
            for module, places in self.moves.of(
                *(tuple(x.kind for x in own) for own in (given, unused)), program.owed, program.length
            ):
                results = iter(unused[len(unused) - places.count(RESULT) :])
                asked[module].append((program, [next(results) if n == RESULT else given[n] for n in places]))
        for module, jobs in sorted(asked.items()):
            keys = [(module, program.world, *map(_identity, arguments)) for program, arguments in jobs]
            offers = _recalled(self._offered, keys, jobs, functools.partial(self._offers, module))
            for (program, arguments), words in zip(jobs, offers, strict=True):
                if program.guide is not None:
                    words = [word for word in words if not word or word in program.guide]
                if words and program.options is not None:
                    program.options.append((module, self._numbered(tuple(words)), arguments))

    def advance(self, programs: Sequence[Program], choices: Sequence[int]) -> list[Program]:
        """Each program after its option of that number."""
        jobs, waiting = [], []
        for program, choice in zip(programs, choices, strict=True):
            if choice in program.following:
                continue
            module, literal, arguments = program.option(choice) or (None, 0, [])
            ended = program.ended or module == self.moves.end
            after = program.following[choice] = Program(
                program.world, program.given, program.owed, program.unused, ended=ended, options=[]
            )
            if module is not None and not ended:
                word = self.literals.words[literal]
                layout = Layout(
                    self.grammar.signatures[module].name, (word,) * bool(literal), tuple(x.layout for x in arguments)
                )
                jobs.append((program.world, layout, arguments))
                waiting.append((program, after, module, word))
        keys = [(world, call.module, call.literals, *map(_identity, arguments)) for world, call, arguments in jobs]
        values = _recalled(self._values, keys, jobs, self._run)
        for (_, layout, arguments), (before, after, module, word), value in zip(jobs, waiting, values, strict=True):
            if value is not None:
                kept = len(before.unused) - sum(x.slot < self.moves.limit for x in arguments)
                after.unused = (*before.unused[:kept], Variable(layout, module, before.length, value))
                if any(before.owed):
                    after.owed = paid(
                        before.owed, [n for n, x in enumerate(before.given) if any(x is own for own in arguments)]
                    )
                after.length, after.options = before.length + 1, None
                after.guide = before.guide and before.guide[before.guide.index(word) if word else 0 :]
        return [program.following[choice] for program, choice in zip(programs, choices, strict=True)]

    def _offers(self, module: int, jobs: list[tuple[Program, list[Variable]]]) -> Sequence[Sequence[str]]:
        if module == self.moves.end:
            return [[""]] * len(jobs)
        built, signature = self.library.instance(module), self.grammar.signatures[module]
        if not hasattr(built, "offer"):
            words = self.library.words[module].words[0 if signature.words else 1 :]
            return [words if signature.literals else [""]] * len(jobs)
        world, inputs = self._inputs(module, built, [(program.world, arguments) for program, arguments in jobs])
        given = iter(inputs)
        roles = [role for role in signature.roles if not isinstance(role, Slot)]
        return built.offer(*(next(given) if isinstance(role, ValueType) else world for role in roles))  # type: ignore[operator]

    def _inputs(self, module: int, built: Any, jobs: list[tuple[int, list[Variable]]]) -> tuple[Any, list[Any]]:
        worlds, arguments = zip(*jobs, strict=True)
        reads = self.grammar.signatures[module].reads_world
        inputs = [concat(*(x.value for x in column)) for column in zip(*arguments, strict=True)]
        return built.prepare(select(self.worlds, np.array(worlds))) if reads else None, inputs

    def _run(self, jobs: Sequence[tuple[int, Layout, list[Variable]]]) -> list[Any]:
        """The value of each call, or None if it fails."""
        library, groups = self.library, defaultdict(list)
        found: list[Any] = [None] * len(jobs)
        for row, (_, call, _) in enumerate(jobs):
            module = self.grammar.numbers[call.module]
            groups[module, call.literals if library.one_per_word[module] else ()].append(row)
        for (module, _), rows in groups.items():
            symbols = np.array(
                [list(map(self.grammar.symbols.add, jobs[row][1].literals)) for row in rows], dtype=np.int64
            )
            [instance] = library.find_instances(np.array([module]), symbols[:1])
            built = library.instances[instance]
            world, inputs = self._inputs(module, built, [jobs[row][::2] for row in rows])
            literals = library.literal_arguments(module, symbols)
            values, failed = library.invoke(module, built, len(rows), world, literals, None, inputs)
            for n in range(len(rows)) if failed is None else np.flatnonzero(~failed).tolist():
                found[rows[n]] = values[n : n + 1] if isinstance(values, list) else select(values, np.array([n]))
        return found


def _identity(variable: Variable) -> int:
    return id(variable.value)


def _recalled(
    known: dict[Hashable, Any], keys: Sequence[Hashable], jobs: Sequence[Any], work: Callable[..., Any]
) -> list[Any]:
    """The result of each job, where `work` does together those whose keys are not yet `known`."""
    if new := {key: job for key, job in zip(keys, jobs, strict=True) if key not in known}:
        # Each job is kept too, so that no other value takes the identity of its arguments.
        known.update(zip(new, zip(work(list(new.values())), new.values(), strict=True), strict=True))
    return [known[key][0] for key in keys]
