"""CLEVR's neural module sets, run one question at a time as the published programs run them."""

import copy
import functools
from collections.abc import Sequence

import h5py
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nmn import Examples, Layout, Run
from nmn.tasks.clevr.functions import FUNCTIONS

from .runs import on_features
from .timing import Bench

BATCH, SHAPE = 128, (1024, 14, 14)


def run_baseline(bench: Bench, rows: np.ndarray, train: bool) -> np.ndarray:
    """The logits of those val questions. It gets a process of its own, with the allocator's usual settings.

    The weights come from the seed, so they equal the other process's.
    """
    model, examples = _built(bench)
    return torch.cat(model.run(examples.take(rows), train)).cpu().numpy()


@functools.cache
def _built(bench: Bench) -> tuple[OneAtATime, Examples]:
    run, examples = on_features(bench, "clevr-tbd", SHAPE)
    return OneAtATime(run), examples


class OneAtATime:
    """The stem and the classifier are batched, and each module is called on one example, in the default layout."""

    def __init__(self, run: Run) -> None:
        self.path, self.device = str(run.task.features / "val_features.h5"), run.device  # type: ignore[attr-defined]
        self.library = copy.deepcopy(run.network().library).to(memory_format=torch.contiguous_format)
        self.answers = run.vocabularies["answers"]
        self._word_indices = torch.arange(max(map(len, self.library.words)), device=self.device).split(1)
        self._set_name = run.recipe.modules.set
        self._run_node = self._run_tbd_node if self._set_name == "tbd" else self._run_module

    def run(self, examples: Examples, train: bool) -> list[Tensor]:
        """The logits of each batch."""
        found = []
        for part in examples.in_parts(BATCH):
            with torch.set_grad_enabled(train):
                logits = self.compute_logits(part.world_ids, [[layout] for layout in part.layouts or [] if layout])
            if train:
                F.cross_entropy(
                    logits, torch.from_numpy(self.answers.encode(part.answers or [])).to(self.device)
                ).backward()
            found.append(logits.detach())
        return found

    def compute_logits(self, world_ids: np.ndarray, layouts: Sequence[Sequence[Layout]]) -> Tensor:
        """[layouts, answers], for one or more `layouts` on each image."""
        with h5py.File(self.path) as file:
            rows = file["features"]
            maps = torch.from_numpy(np.stack([rows[index] for index in world_ids])).to(self.device)
        for layer in self.library.set.get_submodule("trunk.layers").children():
            maps = self._apply(layer, maps).relu()
        roots = [self._run_node(layout, maps[row : row + 1]) for row, own in enumerate(layouts) for layout in own]
        if self._set_name == "vector":
            return self.library.set.head(torch.cat(roots), "")
        project, hidden, answer = map(self.library.set.get_submodule, ("project", "hidden", "answer"))
        pooled = F.max_pool2d(self._apply(project, torch.cat(roots)).relu(), 2).flatten(1)
        return self._apply(answer, self._apply(hidden, pooled).relu())

    def _run_module(self, node: Layout, image: Tensor) -> Tensor:
        """IEP and Vector-NMN: the module's own `forward`, whose arguments are the image, the word and the inputs."""
        function, module = FUNCTIONS[node.module], self.library.grammar.numbers[node.module]
        word = function.words.index(node.literals[0]) if function.words else 0
        arguments = [image] if self.library.grammar.signatures[module].reads_world else []
        arguments += [self._word_indices[word]] if function.words else []
        return self.library.instance(module, word).forward(
            *arguments, *(self._run_module(child, image) for child in node.children)
        )

    def _run_tbd_node(self, node: Layout, image: Tensor) -> Tensor:
        function, inputs = FUNCTIONS[node.module], [self._run_tbd_node(child, image) for child in node.children]
        if function.kind in ("scene", "unique"):
            return inputs[0] if inputs else torch.ones_like(image[:, :1])
        if function.kind in ("intersect", "union"):
            return torch.minimum(*inputs) if function.kind == "intersect" else torch.maximum(*inputs)
        word = function.words.index(node.literals[0]) if function.words else 0
        own = dict(self.library.instance(self.library.grammar.numbers[node.module], word).named_children())
        if function.kind == "same":
            chosen = image.flatten(2)[:, :, inputs[0].argmax(), None, None]
            return self._apply(own["to_mask"], torch.cat([image * chosen, inputs[0]], 1)).sigmoid()
        x = self._apply(own["projection"], torch.cat(inputs, 1)).relu() if inputs[1:] else image * inputs[0]
        for layer in own["layers"].children():
            x = self._apply(layer, x).relu()
        return self._apply(own["to_mask"], x).sigmoid() if function.words else x

    def _apply(self, layer: nn.Module, x: Tensor) -> Tensor:
        weight, bias = layer.parameters()
        if isinstance(layer, nn.Conv2d):
            return F.conv2d(x, weight, bias, padding=layer.padding, dilation=layer.dilation)
        return F.linear(x, weight, bias)
