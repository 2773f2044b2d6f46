"""The modules that a recipe asks for: their grammar, and the built network of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import ConstructorError, UsageError, unknown_name
from ..options import construct
from ..recipe import Modules
from ..registry import MODULE_SETS, MODULES
from ..seeding import seeded
from ..syntax.grammar import Grammar
from ..syntax.signature import Fallible
from ..syntax.types import Slot, ValueType
from ..syntax.vocabulary import Vocabulary
from .maps import Maps
from .module import Module
from .module_set import ModuleSet
from .transfer import send
from .values import row_count

_DROPOUT = (nn.Dropout, nn.Dropout1d, nn.Dropout2d, nn.Dropout3d, nn.AlphaDropout, nn.FeatureAlphaDropout)


def chosen_modules(choice: Modules) -> dict[str, type[Module]]:
    """The module classes that a recipe asks for, by their names in layouts."""
    MODULE_SETS[choice.set]
    scope = f"{choice.set}."
    classes = {name.removeprefix(scope): cls for name, cls in MODULES.all().items() if name.startswith(scope)}
    classes |= {name.rpartition(".")[2]: MODULES[name] for name in choice.add}
    for key, names in (("remove", choice.remove), ("options", choice.options)):
        for name in names:
            if name not in classes:
                raise UsageError(f"modules.{key}: {unknown_name('module', name, classes)}")
    return {name: cls for name, cls in classes.items() if name not in choice.remove}


def grammar_of(choice: Modules) -> Grammar:
    """The grammar of the modules that a recipe asks for."""
    roots = [ValueType.of(root) for root in MODULE_SETS[choice.set].roots]
    if None in roots:
        raise UsageError(f"module set '{choice.set}': roots must list types, such as (nmn.Label,)")
    signatures = [cls.signature(name) for name, cls in chosen_modules(choice).items()]
    return Grammar(signatures, [root for root in roots if root], MODULE_SETS[choice.set].translate)


class Library(nn.Module):
    """A module set with its modules built: everything that layouts can call.

    `sizes` are offered to every constructor, and with `labels` their number as `answers`.
    `words` has each module's vocabulary.
    """

    def __init__(
        self, choice: Modules, grammar: Grammar, words: Mapping[str, Vocabulary], seed: int = 0, **sizes: Any
    ) -> None:
        super().__init__()
        self.grammar, sizes = grammar, {"answers": len(sizes["labels"]), **sizes} if "labels" in sizes else sizes
        self.words = [
            Vocabulary(signature.words) if signature.words else words.get(signature.name) or Vocabulary.of([])
            for signature in grammar.signatures
        ]
        with seeded(seed, "module set"):
            self.set: ModuleSet = construct(MODULE_SETS[choice.set], choice.set_options, "modules", **sizes)
        self.calls = nn.ModuleDict()  # keys end in brackets, because a module may be named 'values' or 'train'
        self._copies: list[list[Module]] = []
        classes = chosen_modules(choice)
        for signature, vocabulary in zip(grammar.signatures, self.words, strict=True):
            name, cls = signature.name, classes[signature.name]
            offered = {**sizes, **self.set.offers, "words": vocabulary}
            self._copies.append([])
            for number, word in enumerate(vocabulary if cls.one_per_word else [None]):
                with seeded(seed, "module", name, word):
                    built = _build(name, cls, choice.options.get(name, {}), offered)
                if signature.world_holder is Maps and cls.prepare is Module.prepare:
                    vars(built).setdefault("prepare", Maps)
                self.calls[f"{name}[{'' if word is None else number}]"] = built
                self._copies[-1].append(built)
        self._refuse_stray_weights()
        self._eval_layers = [layer for layer in self.modules() if not layer.training]  # as their constructors left them
        self.one_per_word = np.array([copies[0].one_per_word for copies in self._copies], dtype=bool)
        self._stochastic = np.array([copies[0].stochastic for copies in self._copies], dtype=bool)
        self._drops = np.array(
            [any(isinstance(m, _DROPOUT) and m.training for m in c[0].modules()) for c in self._copies], dtype=bool
        )
        self.instances = [instance for copies in self._copies for instance in copies]
        instance_counts = [len(copies) for copies in self._copies]
        self.module_of_instance = np.repeat(np.arange(len(instance_counts)), instance_counts)
        self._first_instance = np.cumsum([0, *instance_counts])
        self._word_slot = np.array(
            [(*signature.literals, Slot.WORD).index(Slot.WORD) for signature in grammar.signatures]
        )
        self._word_index = _WordIndex(grammar.symbols, self.words)
        has_penalty = any(type(instance).penalty is not Module.penalty for instance in self.instances)
        self.uses_arrays_only = not has_penalty and all(signature.uses_arrays_only for signature in grammar.signatures)
        self._anchor: Tensor
        self.register_buffer("_anchor", torch.empty(0), persistent=False)  # a symbolic set has no other tensor

    def _refuse_stray_weights(self) -> None:
        """PyTorch neither trains nor saves a layer that is only in a plain list or dict."""
        registered = set(map(id, self.parameters()))
        for signature, (built, *_) in zip(self.grammar.signatures, self._copies, strict=True):
            for name, held in vars(built).items():
                items = held.values() if isinstance(held, dict) else held if isinstance(held, list | tuple) else ()
                weights = (w for x in items for w in (x.parameters() if isinstance(x, nn.Module) else [x]))
                if any(isinstance(w, nn.Parameter) and w.requires_grad and id(w) not in registered for w in weights):
                    raise UsageError(
                        f"module '{signature.name}' keeps weights in the plain {type(held).__name__} '{name}', where"
                        " they would not be trained; use nn.ModuleList, nn.ModuleDict or nn.ParameterList"
                    )

    def train(self, mode: bool = True) -> Self:
        """Set the mode of all layers but those that a constructor put in eval mode."""
        super().train(mode)
        for layer in self._eval_layers:
            layer.training = False
        return self

    @property
    def device(self) -> torch.device:
        """Where the modules run."""
        return self._anchor.device

    @property
    def stochastic(self) -> np.ndarray:
        """[modules]: whether equal calls may give different values just now."""
        return self._stochastic | (self._drops & self.training)

    def instance(self, module: int, word: int = 0) -> Module:
        """The built module with that number in the grammar, for that word if it has a copy for each."""
        return self._copies[module][word if self.one_per_word[module] else 0]

    def word_numbers(self, modules: int | np.ndarray, symbols: np.ndarray) -> np.ndarray:
        """Translate numbers in `grammar.symbols` to each row's module's vocabulary, where 0 is the unknown word."""
        return self._word_index.get_table()[modules, symbols]

    def find_words(self, modules: np.ndarray, literals: np.ndarray) -> np.ndarray:
        """[slots, rows]: `word_numbers` of all `literals` [rows, slots], with 0 for padding."""
        symbols = literals.T
        if symbols.max(initial=-1) < 0:
            return np.zeros_like(symbols)
        return self.word_numbers(modules, symbols) * (symbols >= 0)

    def find_instances(self, modules: np.ndarray, literals: np.ndarray) -> np.ndarray:
        """[rows]: the index in `instances` that serves each row of `modules` [rows] and `literals` [rows, slots]."""
        indices = self._first_instance.take(modules)
        rows = np.flatnonzero(self.one_per_word.take(modules))
        if len(rows):
            slots = self._word_slot.take(modules[rows])
            indices[rows] += self.word_numbers(modules[rows], literals[rows, slots])
        return indices

    def literal_arguments(self, modules: int | np.ndarray, literals: np.ndarray) -> list[Any]:
        """From [rows, slots] of numbers in `grammar.symbols` to each slot's word numbers or strings.

        `modules` is one module, or [rows] of modules with the same slots.
        """
        spellings = self.grammar.symbols.words
        signature = self.grammar.signatures[modules[0] if isinstance(modules, np.ndarray) else modules]
        return [
            self.word_numbers(modules, symbols) if slot is Slot.WORD else [spellings[n] for n in symbols.tolist()]
            for slot, symbols in zip(signature.literals, literals.T, strict=False)
        ]

    def invoke(
        self,
        module: int,
        built: Callable[..., Any],
        rows: int,
        world: Any,
        literals: list[Any],
        text: Any,
        inputs: Sequence[Any],
    ) -> tuple[Any, np.ndarray | None]:
        """Call a module by its signature on `rows` rows. Gives their values and, if it reports any, their failures.

        `world` is already prepared, and `literals` come from `literal_arguments`.
        """
        signature = self.grammar.signatures[module]
        if literals and not signature.host_words:
            slots = zip(signature.literals, literals, strict=True)
            literals = [send(literal, self.device) if slot is Slot.WORD else literal for slot, literal in slots]
        sources = (world, text, *literals, *inputs)
        values, failed = built(*[sources[index] for index in signature.argument_order]), None
        if isinstance(values, Fallible):
            if not signature.can_fail:
                raise TypeError(f"it gave a Fallible, so annotate its result as nmn.Fallible[{signature.output}]")
            flags = values.failed.cpu() if isinstance(values.failed, Tensor) else values.failed
            values, failed = values.values, np.asarray(flags, dtype=bool)
            if failed.shape != (rows,):
                raise ValueError(f"it must flag each of {rows} rows as failed or not, but gave {list(failed.shape)}")
        if not isinstance(values, signature.output.holder):
            holder = signature.output.holder.__name__
            raise TypeError(f"{signature.output} is held in a {holder}, but it gave a {type(values).__name__}")
        # For arrays, the dispatch of `row_count` would cost as much as the module.
        if (len(values) if isinstance(values, np.ndarray) else row_count(values)) != rows:
            raise ValueError(f"it was given {rows} rows, but gave {row_count(values)}")
        return values, failed


class _WordIndex:
    """Each symbol's index in each of `vocabularies`. It grows with `symbols`."""

    def __init__(self, symbols: Vocabulary, vocabularies: Sequence[Vocabulary]) -> None:
        self._symbols, self._vocabularies = symbols, vocabularies
        self._table = np.empty((len(vocabularies), 0), dtype=np.int64)

    def get_table(self) -> np.ndarray:
        """[vocabularies, symbols]."""
        if new_symbols := self._symbols.words[self._table.shape[1] :]:
            columns = np.stack([vocabulary.encode(new_symbols, 0) for vocabulary in self._vocabularies])
            self._table = np.concatenate([self._table, columns], 1)
        return self._table


def _build(name: str, cls: type[Module], options: Mapping[str, Any], offered: Mapping[str, Any]) -> Module:
    try:
        built = construct(cls, options, f"modules.options.{name}", **offered)
        layers = list(built.modules())  # which fails without super().__init__()
    except UsageError:
        raise
    except Exception as error:
        raise ConstructorError(name, error) from error
    if any(isinstance(layer, nn.modules.batchnorm._BatchNorm) and layer.training for layer in layers):
        raise UsageError(
            f"module '{name}' uses batch normalisation, so its results would depend on which calls run together;"
            " use GroupNorm or LayerNorm, or call eval() on a pretrained network in the constructor"
        )
    return built
