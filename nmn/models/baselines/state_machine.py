"""Hudson and Manning, "Learning by Abstraction: The Neural State Machine" (2019).

Concepts and words share one table of embeddings, learned from scratch where the paper starts from GloVe.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from ...errors import UsageError
from ...execution.transfer import send
from ...recipe import Share
from ...syntax.vocabulary import Vocabulary
from ...tasks.concept_graphs import ConceptGraphs
from ...tasks.examples import Examples
from ..model import BARRED, Vocabularies, model
from ..question_encoder import pad_numbers
from .shared import EndToEnd, attend

_PROPERTIES = "state-machine/properties"
_CONCEPTS = "state-machine/concepts"
_WORDS = "state-machine/words"
_SURVEYED_AT_ONCE = 256  # worlds


@model("state-machine")
@dataclass(eq=False, repr=False)
class StateMachine(EndToEnd):
    """The Neural State Machine: the question becomes instructions that move attention over a scene graph."""

    hidden: PositiveInt = 300
    steps: PositiveInt = 8
    dropout: Share = 0.15

    def survey(self, train: Examples, questions: Vocabulary) -> Vocabularies:
        worlds, concepts, properties = np.unique(train.world_ids), set[str](), list[str]()
        for start in range(0, len(worlds), _SURVEYED_AT_ONCE):
            graphs = _as_graphs(train.load_worlds(worlds[start : start + _SURVEYED_AT_ONCE]))
            concepts.update(graphs.concepts)
            properties = list(graphs.properties)
        names = [*properties, "relation"]
        every = Vocabulary([*questions, *sorted(concepts), *names])
        return {_CONCEPTS: Vocabulary(sorted(concepts)), _PROPERTIES: Vocabulary(names), _WORDS: every}

    def build(self, vocabularies: Vocabularies, sizes: Mapping[str, Any], seed: int) -> None:
        width, concepts, properties = self.hidden, vocabularies[_CONCEPTS], vocabularies[_PROPERTIES]
        self.words = vocabularies[_WORDS]
        self._concepts, self._properties = self.words.encode(concepts), self.words.encode(properties)
        self.embed = nn.Embedding(len(self.words), width, padding_idx=0)
        self.embed.weight.data *= (8 / width) ** 0.5  # a word's product with itself is then about 8
        self.snap, self.no_concept = nn.Parameter(torch.eye(width)), nn.Parameter(torch.zeros(1, width))
        self.encoder, self.decoder = nn.LSTM(width, width, batch_first=True), nn.RNN(width, width, batch_first=True)
        self.views = nn.Parameter(torch.eye(width).repeat(len(properties), 1, 1))
        self.node_score, self.edge_score = (nn.Parameter(torch.ones(width)) for _ in range(2))
        self.drop, answers = nn.Dropout(self.dropout), len(vocabularies["answers"])
        self.head = nn.Sequential(
            self.drop, nn.Linear(2 * width, 2 * width), nn.ELU(), self.drop, nn.Linear(2 * width, answers)
        )

    def read(self, questions: Sequence[Sequence[str]]) -> tuple[Tensor, Tensor, Tensor]:
        """The question's vector, its instructions [questions, steps + 1, hidden], and their shares of each property."""
        device = self.snap.device
        numbers = send(pad_numbers([self.words.encode(words) for words in questions], -1), device)
        words, concepts = self.embed(numbers.clamp(min=0)), self.embed(send(self._concepts, device))
        shares = (words @ self.snap @ torch.cat([concepts, self.no_concept]).T).softmax(2)
        words = shares[..., :-1] @ concepts + shares[..., -1:] * words
        states = self.encoder(self.drop(words))[0]
        summary = states[torch.arange(len(states), device=device), (numbers >= 0).sum(1) - 1]
        queries = self.decoder(summary[:, None].expand(-1, self.steps + 1, -1))[0]
        instructions = (queries @ words.transpose(1, 2)).masked_fill(numbers[:, None] < 0, BARRED).softmax(2) @ words
        return summary, instructions, (instructions @ self.embed(send(self._properties, device)).T).softmax(2)

    def look(self, worlds: Any) -> tuple[Tensor, ...]:
        graphs, device = _as_graphs(worlds), self.snap.device
        concepts = F.pad(self.embed(send(self.words.encode(graphs.concepts), device)), (0, 0, 0, 1))  # -1 is none

        def mean(numbers: np.ndarray) -> Tensor:
            counts = np.maximum((numbers >= 0).sum(-1, keepdims=True), 1).astype(np.float32)
            return F.embedding(send(numbers % len(concepts), device), concepts).sum(-2) / send(counts, device)

        nodes = mean(graphs.nodes)  # [worlds, nodes, properties, hidden]
        edges = mean(graphs.relations[..., None]) @ self.views[-1]  # [worlds, edges, hidden]
        present = send(graphs.nodes.max((2, 3)) >= 0, device)
        return nodes, torch.einsum("wnph,phk->wnpk", nodes, self.views[:-1]), edges, send(graphs.ends, device), present

    def answer(self, question: tuple[Tensor, Tensor, Tensor], world: tuple[Tensor, ...]) -> Tensor:
        (summary, instructions, shares), (nodes, viewed, edges, ends, present) = question, world

        def normalised(scores: Tensor) -> Tensor:
            return scores.float().masked_fill(~present, BARRED).softmax(1)

        attention = normalised(torch.zeros_like(present))
        for instruction, share in zip(instructions.unbind(1)[:-1], shares.unbind(1), strict=False):
            matches = (
                F.elu(instruction[:, None] * torch.einsum("wp,wnph->wnh", share[:, :-1], viewed)) @ self.node_score
            )
            flows = (F.elu(instruction[:, None] * edges) @ self.edge_score) * attention.gather(1, ends[..., 0])
            arrived = torch.zeros_like(attention).scatter_add(1, ends[..., 1], flows)
            attention = torch.lerp(normalised(matches), normalised(arrived), share[:, -1:].float())
        found = attend((attention + 1e-9).log(), torch.einsum("wp,wnph->wnh", shares[:, -1, :-1], nodes))
        return self.head(torch.cat([found, summary], 1))


def _as_graphs(worlds: Any) -> ConceptGraphs:
    graphs = ConceptGraphs.of(worlds)
    if graphs is None:
        raise UsageError("the state machine reads scene graphs; set task.world to scenes (CLEVR) or graphs (GQA)")
    return graphs
