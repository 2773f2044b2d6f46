"""Each instrument, on networks that are built so that the truth is known."""

import itertools
import math

import numpy as np
import pytest
import torch
from torch import nn

from nmn import Layout, UsageError
from nmn.analysis import Site, interchange_at, probe_vectors, tre_of_vectors
from nmn.analysis.cliques import large_cliques, log10_expected

# The algorithm: a variable v = a xor b, and the answer v xor c.
BITS = torch.tensor([*itertools.product((0.0, 1.0), repeat=3)] * 5)
V = (BITS[:, 0] != BITS[:, 1]).long().tolist()


class Xor(nn.Module):
    calls = 0

    def forward(self, a, b):
        self.calls += 1
        return (a - b).abs()[:, None]


class Network(nn.Module):
    def __init__(self, uses_it):
        super().__init__()
        self.variable, self.bypass, self.answer, self.uses_it = Xor(), Xor(), Xor(), uses_it

    def forward(self, bits):
        a, b, c = bits.T
        stored = self.variable(a, b)
        return self.answer((stored if self.uses_it else self.bypass(a, b))[:, 0], c)[:, 0].long()


@pytest.mark.parametrize("uses_it", [True, False])
def test_a_stored_variable_passes_the_probe_but_only_a_used_one_the_intervention(uses_it):
    network = Network(uses_it)
    site = Site(network, "variable")
    with site.recording() as values:
        network(BITS)
    probed = probe_vectors(values[0], V, range(len(V)))
    assert probed["accuracy"] == 100
    assert probed["selectivity"] > 20
    figures = interchange_at(site, lambda: network(BITS), lambda base, source: V[source] ^ int(BITS[base, 2]))
    assert (figures["pairs"], figures["changing_pairs"]) == (40 * 39, 800)
    assert figures["success_where_changed"] == 100 * uses_it
    assert figures["cliques"] == [40] * uses_it
    assert network.variable.calls < 5  # what lies before the site is reused
    assert network(BITS).tolist() == (BITS.sum(1) % 2).tolist()


def test_a_probe_that_memorises_is_not_selective():
    types = np.arange(400) % 20
    probed = probe_vectors(torch.eye(20)[types], (types % 2).tolist(), types.tolist())
    assert (probed["accuracy"], probed["selectivity"]) == (100, 0)


def test_zeroing_one_position_by_hand():
    model, inputs = nn.Sequential(nn.Identity(), nn.Flatten()), torch.ones(2, 3, 1)
    with Site(model, "0", positions=[2, 0]).replacing(0):
        assert model(inputs).tolist() == [[1, 1, 0], [0, 1, 1]]
    assert model(inputs).all()
    with pytest.raises(UsageError, match="unknown submodule"):
        Site(model, "2")


def test_a_planted_clique_is_found_and_is_unlikely():
    edges = np.triu(np.random.default_rng(0).random((120, 120)) < 0.2)
    edges[:25, :25] = True
    edges |= edges.T
    assert large_cliques(edges, edges)[0].tolist() == list(range(25))
    assert large_cliques(edges, np.zeros_like(edges)) == []
    assert log10_expected([5], 3, 0.5) == pytest.approx(math.log10(10 / 8))


def test_sums_are_compositional_and_noise_is_not():
    torch.manual_seed(0)
    pairs, parts = list(itertools.combinations(range(12), 2)), torch.randn(12, 16)
    layouts = [Layout.parse(f"join(word[{a}], word[{b}])") for a, b in pairs]
    summed = tre_of_vectors(parts[torch.tensor(pairs)].sum(1), layouts)
    assert summed["error"] < 0.01 < 0.3 < summed["shuffled"]
    noise = tre_of_vectors(torch.randn(len(pairs), 16), layouts)
    assert noise["error"] == pytest.approx(noise["shuffled"], abs=0.08)
