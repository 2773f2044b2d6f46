from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from nmn import Examples, Regions
from nmn.execution.values import flatten_tensors, select, to_device
from nmn.models import world_cache
from nmn.models.loading import Loader
from tests.execution.module_sets import DEVICE

FEATURES = np.random.default_rng(0).random((12, 8, 512), dtype=np.float32)
REGIONS = Regions(FEATURES, FEATURES[:, :, :4].copy(), FEATURES[:, :, 0] > 0.5)
BATCH_ROWS = [[0, 1, 1], [1, 2, 9], [9, 0], [], [3, 4, 5], [5, 2, 2], [4, 3, 0]]


@pytest.fixture(autouse=True)
def give_the_cpu_spare_memory(monkeypatch):
    if DEVICE.type == "cpu":
        monkeypatch.setattr(world_cache, "get_spare_bytes", lambda device: 1 << 30)


def load_batches(load_worlds, **options):
    """The loader, its non-empty batches, and the ids of all worlds that it read."""
    read_ids = []

    def record_and_load(world_ids):
        read_ids.extend(world_ids.tolist())
        return load_worlds(world_ids)

    examples = Examples("train", list("abcdefghij"), list("abcdefghij"), np.arange(10) + 2, record_and_load)
    parts = [examples.take(rows) for rows in BATCH_ROWS]
    loader = Loader(parts, SimpleNamespace(reads_worlds=True), DEVICE, dataset=examples, **options)
    return loader, [batch for batch in loader if len(batch.examples)], read_ids


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("worlds", [FEATURES, FEATURES.astype(np.float16), REGIONS], ids=["fp32", "fp16", "regions"])
def test_cached_worlds_equal_loaded_ones(worlds, workers):
    loader, batches, _ = load_batches(lambda world_ids: select(worlds, world_ids), workers=workers)
    assert loader.cache is not None
    for batch in batches:
        expected = to_device(select(worlds, batch.examples.world_ids), DEVICE)
        assert_close(flatten_tensors(select(*batch.worlds)), flatten_tensors(expected), rtol=0, atol=0)


def test_each_world_is_read_once_after_the_first_batch():
    *_, read_ids = load_batches(FEATURES.__getitem__, workers=0)
    assert read_ids == [2, 3] * 2 + [3, 4, 11, 2, 5, 6, 7]


def test_bf16_rounds_features_but_not_boxes():
    _, batches, _ = load_batches(lambda world_ids: select(REGIONS, world_ids), workers=0, use_bf16=True)
    actual, expected = select(*batches[-1].worlds), to_device(select(REGIONS, batches[-1].examples.world_ids), DEVICE)
    assert torch.equal(actual.features, expected.features.bfloat16().float())
    assert torch.equal(actual.boxes, expected.boxes)


def test_worlds_that_do_not_fit_are_read_for_each_batch(monkeypatch):
    monkeypatch.setattr(world_cache, "get_spare_bytes", lambda device: FEATURES[:9].nbytes)
    assert load_batches(FEATURES.__getitem__)[0].cache is None
    assert load_batches(FEATURES.__getitem__, use_bf16=True)[0].cache is not None


def test_randomly_augmented_worlds_are_not_cached():
    assert load_batches(lambda world_ids: FEATURES[world_ids] + np.random.rand())[0].cache is None


@pytest.mark.parametrize("workers", [0, 2])
def test_worlds_padded_to_each_batch_keep_their_shapes(workers):
    _, batches, _ = load_batches(lambda world_ids: FEATURES[world_ids, : world_ids.max() % 8], workers=workers)
    for batch in batches:
        assert batch.worlds[0].shape[1] == batch.examples.world_ids.max() % 8
