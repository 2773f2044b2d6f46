"""Reading and replacing the output of a named submodule of any torch model."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from ..errors import UsageError, shorten, unknown_name


@dataclass(frozen=True)
class Site:
    """The output of `model`'s submodule `name`, or its first tensor if it gives several.

    With `positions` [rows], it is only that place along axis 1 in each row: one token's vector, say.
    """

    model: nn.Module
    name: str
    positions: Any = None

    def __post_init__(self) -> None:
        if self.name not in (known := dict(self.model.named_modules())):
            raise UsageError(shorten(unknown_name("submodule", self.name, filter(None, known)), 1500))

    @contextmanager
    def recording(self) -> Iterator[list[Tensor]]:
        """Give a list that gets the site's value each time it is computed."""
        values: list[Tensor] = []

        def record(_: nn.Module, __: Any, output: Any) -> None:
            values.append(self._tensor_of(output)[self._index].detach().clone())

        with self.model.get_submodule(self.name).register_forward_hook(record):
            yield values

    @contextmanager
    def replacing(self, values: Tensor | float) -> Iterator[None]:
        """Put `values` in the site's place. 0 zeroes it."""

        def put(_: nn.Module, __: Any, output: Any) -> Any:
            old = self._tensor_of(output)
            new = old.clone()
            new[self._index] = values.to(new.dtype) if isinstance(values, Tensor) else values
            if isinstance(output, Tensor):
                return new
            return getattr(type(output), "_make", type(output))([new if own is old else own for own in output])

        with self.model.get_submodule(self.name).register_forward_hook(put):
            yield

    @contextmanager
    def reusing(self, call: Callable[[], Any]) -> Iterator[None]:
        """While `call` is made again and again, skip each submodule that has finished by the time the site has."""
        with ExitStack() as undo:
            outputs: dict[nn.Module, list[Any]] = {part: [] for part in self._upstream(call)}
            with ExitStack() as hooks:
                for part in outputs:
                    hooks.enter_context(part.register_forward_hook(lambda own, _, x: outputs[own].append(_copied(x))))
                call()
            for part, own in outputs.items():
                part.forward = functools.partial(_replay, own)
                undo.callback(delattr, part, "forward")
            yield

    @property
    def _index(self) -> Any:
        return ... if self.positions is None else (torch.arange(len(self.positions)), torch.as_tensor(self.positions))

    def _tensor_of(self, output: Any) -> Tensor:
        found = [own for own in (output if isinstance(output, tuple | list) else [output]) if isinstance(own, Tensor)]
        if not found:
            raise UsageError(f"submodule '{self.name}' gives a {type(output).__name__}; name one that gives a tensor")
        if self.positions is not None and (found[0].ndim < 2 or max(self.positions) >= found[0].shape[1]):
            raise UsageError(f"submodule '{self.name}' gives {list(found[0].shape)}, which has no such position")
        if self.positions is not None and len(self.positions) != len(found[0]):
            raise UsageError(f"submodule '{self.name}' doesn't give one row for each example; name another")
        return found[0]

    def _upstream(self, call: Callable[[], Any]) -> list[nn.Module]:
        """The outermost submodules whose last call ends no later than the site's first."""
        ended: list[nn.Module] = []
        with ExitStack() as hooks:
            for part in self.model.modules():
                hooks.enter_context(part.register_forward_hook(lambda own, *_: ended.append(own)))
            call()
        if (site := self.model.get_submodule(self.name)) not in ended:
            raise UsageError(f"submodule '{self.name}' is never called; name another")
        end = ended.index(site) + 1
        early = set(ended[:end]) - set(ended[end:])
        inner = {inside for part in early for inside in list(part.modules())[1:]}
        return [part for part in early - inner if "forward" not in vars(part)]


def _copied(output: Any) -> Any:
    """Later layers may work in place."""
    return tree_map_only(Tensor, Tensor.clone, output)


def _replay(outputs: list[Any], *_: Any, **__: Any) -> Any:
    outputs.append(outputs.pop(0))
    return _copied(outputs[-1])
