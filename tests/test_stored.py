"""What format 1 stored must open, whole, in every later release. Never write tests/stored again."""

import json
from pathlib import Path

import numpy as np
import pytest

import nmn
from nmn.vision.store import open_store

STORED = Path(__file__).parent / "stored" / "format-1"


@pytest.mark.parametrize("case", json.loads((STORED / "answers.json").read_text()), ids=lambda case: case["run"])
def test_a_run_answers_as_it_did(case):
    answer = nmn.ask(STORED / case["run"], case["question"], **{case["kind"]: STORED / case["file"]}, device="cpu")
    assert (str(answer.layout), str(answer.answer)) == (case["layout"], case["answer"])
    assert answer.probability == pytest.approx(case["probability"], abs=1e-4)


def test_a_feature_store_holds_its_image():
    store = open_store(STORED / "store")
    assert (list(store.names), str(store.extraction.backbone)) == (["scene.png"], "pixels")
    assert np.array_equal(store.load(np.array([0]))[0], nmn.vision.images.read_image(STORED / "scene.png"))
