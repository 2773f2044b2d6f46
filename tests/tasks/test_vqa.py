import json
from pathlib import Path

import pytest
from PIL import Image

import nmn
from nmn.tasks.vqa import Vqa
from nmn.tasks.vqa.accuracy import Votes, accuracies, best_accuracies, normalised
from tests.photographs import COLORS, PIXELS, paint, save_json, write_vqa

SMALL = f"{PIXELS} --set train.batch_size=16 --set train.holdout=0 --set train.learning_rate=0.01"
SMALL += " --set model.prior.hidden=16 --set model.prior.embedding=8 --set model.prior.width=32"


@pytest.mark.parametrize(
    ("prediction", "answer", "votes", "score"),
    [
        ("Yes", "yes", 10, 0),
        ("Yes", "yes", 9, 1),
        ("two", "2", 10, 0),
        ("two", "2", 9, 1),
        ("none", "none", 1, 0.3),
        ("cat", "a cat", 2, 0.6),
        ("dont", "don't", 3, 0.9),
        (" the cat\n", "the cat", 10, 1),
        ("t shirt", "t-shirt", 10, 0),
        ("t shirt", "t-shirt", 9, 1),
        ("a", "the", 4, 1),
    ],
)
def test_accuracy(prediction, answer, votes, score):
    answers = [Votes([answer] * votes + ["other"] * (10 - votes))]
    assert accuracies([prediction], answers) == pytest.approx([score])
    assert best_accuracies([prediction, "wrong"], answers) == pytest.approx([score])


def test_scoring_equals_the_official_scorer(real_data):
    folder = real_data / "vqa"
    expected = json.loads((folder / "scoring/expected.json").read_text())
    result = nmn.score("vqa", folder / "scoring/predictions.json", folder)
    assert dict(zip(result.examples.ids, (100 * result.scores).round(2), strict=True)) == expected["perQuestion"]
    figures = result.summary()
    assert round(figures["accuracy"], 2) == expected["overall"]
    for ours, theirs in (("by_type", "perAnswerType"), ("by_question_type", "perQuestionType")):
        assert {kind: round(value, 2) for kind, value in figures[ours].items()} == expected[theirs]
    spellings = json.loads((folder / "scoring/normalised.json").read_text())
    assert {text: normalised(text) for text in spellings} == spellings


def test_versions_and_gzip_read_alike(cli):
    write_vqa(Path("one"), prefix="")
    write_vqa(Path("two"), suffix=".gz")
    first, second = (Vqa().read_questions(Path(name), "train") for name in ("one", "two"))
    assert first.digest() == second.digest()
    assert first.answers[0] == ("red",) * 9 + ("not sure",)
    write_vqa(Path("two"), prefix="")
    with pytest.raises(nmn.UsageError, match="both VQA v1 and v2"):
        Vqa().read_questions(Path("two"), "train")
    assert len(Vqa(version=1).read_questions(Path("two"), "train")) == 16


def test_a_submission_must_answer_each_question_once(cli):
    write_vqa(Path("data"), "test2015", answered=False)
    records = [{"question_id": int(id_), "answer": "x"} for id_ in Vqa().read_questions(Path("data"), "test").ids]
    command = "score vqa --data data --split test --predictions p.json --json"
    faults = {"missing 1 of": records[1:], "twice": [*records, records[0]], "not a file of": {"0": "x"}}
    for message, faulty in (faults | {"not in test": [*records, {"question_id": 77, "answer": "x"}]}).items():
        save_json(Path("p.json"), faulty)
        assert message in cli(command, status=2).err
    save_json(Path("p.json"), records)
    assert cli(command).json["accuracy"] is None


@pytest.mark.parametrize(
    ("recipe", "sizes"),
    [
        ("vqa-nmn", "--set modules.channels=16"),
        ("vqa-dnmn", "--set modules.channels=16 --set modules.dropout=0"),
        ("vqa-n2nmn", "--set modules.projection=16 --set layouts.hidden=16 --set layouts.embedding=8"),
    ],
)
def test_from_photographs_to_a_submission(recipe, sizes, cli):
    write_vqa(Path("data"))
    write_vqa(Path("data"), "test-dev2015", answered=False)
    cli(f"train {recipe} --data data --out run {SMALL} {sizes} --set train.steps=120")
    figures = cli("eval run --split train --predictions p.json --json").json
    assert figures["accuracy"] > 90
    assert (
        cli("score vqa --data data --split train --predictions p.json --json").json["accuracy"] == figures["accuracy"]
    )
    cli("eval run --split test-dev --predictions p.json")
    assert cli("score vqa --data data --split test-dev --predictions p.json --json").json["questions"] == 16

    for image, color in enumerate(COLORS[::-1] * 2):
        paint(Path(f"data/Images/train2014/COCO_train2014_{image:012}.jpg"), color)
    assert cli("eval run --split train --json").json["accuracy"] < 60

    for mode in ("RGBA", "CMYK", "L", "P"):
        Image.new("RGB", (90, 50), "blue").convert(mode).save("asked.tiff")
        answer = cli("ask run 'What color is the quokka near the door?' --image asked.tiff --json --html a.html").json
        assert "quokka" in answer["unknown_words"]
        assert answer["answer"] in COLORS or mode == "L"


def test_answers_outside_the_vocabulary_are_wrong_and_the_ceiling_says_so(cli):
    write_vqa(Path("data"))
    cli(f"train vqa-nmn --data data --out run {SMALL} --set train.steps=2 --set task.answers=2")
    assert nmn.Run.open("run").vocabularies["answers"].words == ["blue", "no"]
    assert cli("eval run --split train --json").json["answer_ceiling"] == 50
