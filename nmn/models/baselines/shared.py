"""What the models without layouts have in common."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...errors import UsageError
from ...execution.transfer import send
from ...execution.values import select
from ...syntax.tokens import words_of
from ...syntax.vocabulary import Vocabulary, distinct
from ..model import Batch, Model, Prediction
from ..question_encoder import pad_numbers


class EndToEnd(Model):
    """Write `read`, for distinct questions; `look`, for distinct worlds; and `answer`, for examples."""

    def read(self, questions: Sequence[Sequence[str]]) -> Any:
        """A batch of whatever `answer` needs of the questions."""
        raise NotImplementedError

    def look(self, worlds: Any) -> Any:
        """The same of the worlds."""
        raise NotImplementedError

    def answer(self, question: Any, world: Any) -> Tensor:
        """[examples, answers]: logits."""
        raise NotImplementedError

    def forward(self, batch: Batch) -> Prediction:
        questions, places = distinct(map(words_of, batch.examples.questions))
        worlds, rows = batch.worlds
        logits = self.answer(select(self.read(questions), places), select(self.look(worlds), rows))
        return Prediction.of(logits)


class LastState(nn.Module):
    """A recurrent network's state after a question's last word."""

    def __init__(self, words: Vocabulary, network: nn.RNNBase) -> None:
        super().__init__()
        self.words, self.embed, self.network = (
            words,
            nn.Embedding(len(words), network.input_size, padding_idx=0),
            network,
        )

    def forward(self, questions: Sequence[Sequence[str]]) -> Tensor:
        numbers = send(pad_numbers([self.words.encode(words) for words in questions], 0), self.embed.weight.device)
        states = self.network(self.embed(numbers.T))[0]  # [words, questions, hidden]
        lasts = np.array([len(words) - 1 for words in questions]) * len(questions) + np.arange(len(questions))
        return select(states.flatten(0, 1), lasts)


def grid_shape(sizes: Mapping[str, Any]) -> list[int]:
    """The height, width and depth of the task's worlds, which must be grids."""
    if len(sizes.get("world_shape") or ()) != 3:
        raise UsageError("this model looks at images; set task.world to pixels or features")
    return sizes["world_shape"]


class Retina(nn.Module):
    """From worlds [n, height, width, depth] to maps. Pixels pass one convolution, with batch normalisation, for each
    of `strides`; one larger than 2 cuts the image into cells. Features stay as they are."""

    def __init__(self, sizes: Mapping[str, Any], channels: int, strides: Sequence[int]) -> None:
        super().__init__()
        self.layers, (*sides, self.depth) = nn.Sequential(), grid_shape(sizes)
        side = min(sides)
        for stride in strides if self.depth == 3 else ():
            if not (side := side // stride if stride > 2 else -(-side // stride)):
                raise UsageError(f"the strides {list(strides)} are too large for images of {sides}")
            layer = nn.Conv2d(self.depth, channels, max(stride, 3), stride, int(stride <= 2), bias=False)
            self.layers.extend([layer, nn.BatchNorm2d(channels), nn.ReLU(True)])
            self.depth = channels
        self.to(memory_format=torch.channels_last)

    def forward(self, worlds: Tensor) -> Tensor:
        return self.layers((worlds / 255 if worlds.dtype == torch.uint8 else worlds.float()).permute(0, 3, 1, 2))


def with_coordinates(maps: Tensor) -> Tensor:
    """Two more channels, from -1 to 1 down and across."""
    axes = [torch.linspace(-1, 1, size, device=maps.device, dtype=maps.dtype) for size in maps.shape[2:]]
    coordinates = torch.stack(torch.meshgrid(axes, indexing="ij"), 2).expand(len(maps), -1, -1, -1)
    return torch.cat([maps.permute(0, 2, 3, 1), coordinates], 3).permute(0, 3, 1, 2)


def attend(scores: Tensor, vectors: Tensor) -> Tensor:
    """[n, width]: the mean of `vectors` [n, places, width] under the softmax of `scores` [n, places]."""
    return (scores.softmax(1)[:, None].to(vectors.dtype) @ vectors)[:, 0]
