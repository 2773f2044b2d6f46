import json
import os
import shutil
from pathlib import Path

import h5py
import pytest

import nmn
from nmn import UsageError, cache
from nmn.tasks.clevr import Clevr
from nmn.tasks.clevr.encoded_questions import read_encoded_questions
from nmn.tasks.clevr.questions import read_questions

VAL = "questions/CLEVR_val_questions.json"


@pytest.fixture
def folder(clevr_folder):
    return shutil.copytree(clevr_folder, Path("data/CLEVR_v1.0"))


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def test_both_spellings_read_alike(folder):
    before = Clevr().read(folder, "val").digest()

    def respell(document):
        for record in document["questions"]:
            record["answer"] = {"yes": True, "no": False}.get(record["answer"], record["answer"])
            record["answer"] = int(record["answer"]) if str(record["answer"]).isdigit() else record["answer"]
            for node in record["program"]:
                node["type"] = node.pop("function")

    edit(folder / VAL, respell)
    (folder / VAL).write_text("\ufeff" + (folder / VAL).read_text(), encoding="utf-8")
    assert Clevr().read(folder.parent, "val").digest() == before


def test_relations_follow_from_coordinates(folder):
    before = Clevr().read(folder, "val").worlds_digest
    edit(folder / "scenes/CLEVR_val_scenes.json", lambda d: [scene.pop("relationships") for scene in d["scenes"]])
    assert Clevr().read(folder, "val").worlds_digest == before


def test_a_split_without_answers_or_programs_gives_a_submission(folder):
    run = nmn.train("clevr-symbolic", "run", data=folder, overrides={"train.steps": 1})
    edit(folder / VAL, lambda d: [(q.pop("answer"), q.pop("program")) for q in d["questions"]])
    result = nmn.evaluate(run)
    result.write_predictions("answers.txt")
    assert result.accuracy is None
    assert len(Path("answers.txt").read_text().splitlines()) == 40


def test_scoring_needs_no_scenes_and_gives_the_five_groups(folder, symbolic_run):
    nmn.evaluate(symbolic_run, split="train").write_predictions("answers.txt")
    shutil.rmtree(folder / "scenes")
    groups = ["compare attribute", "compare numbers", "count", "exist", "query attribute"]
    assert nmn.score("clevr", "answers.txt", folder, "train").summary()["by_type"] == dict.fromkeys(groups, 100)


def test_answers_in_other_spellings_and_files_of_other_things(folder, symbolic_run, cli):
    result = nmn.evaluate(symbolic_run)
    result.write_records("records.jsonl")
    typed = [{"yes": "True", "no": "false"}.get(answer, answer.title()) for answer in result.answers]
    Path("typed.txt").write_text("\n".join(["<NULL>", *typed[1:]]))
    scored = cli(f"score clevr --data {folder} --predictions typed.txt --json")
    assert scored.json["accuracy"] == 97.5
    assert "line 1, '<NULL>'" in scored.err
    assert "40 lines hold no answer" in cli(f"score clevr --data {folder} --predictions records.jsonl", 2).err
    assert "--data DIR" in cli("score clevr --predictions typed.txt", 2).err


def test_cogent_and_humans_splits_are_found(folder):
    (folder / "questions/CLEVR_train_questions.json").rename(folder / "questions/CLEVR_trainA_questions.json")
    (folder / "CLEVR-Humans").mkdir()
    shutil.copy(folder / VAL, folder / "CLEVR-Humans/CLEVR-Humans-val.json")
    assert [len(Clevr().read(folder, split)) for split in ("train", "Humans-val", "humans")] == [120, 40, 40]


def set_node(index, **values):
    return lambda document: document["questions"][7]["program"][index].update(values)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (set_node(-1, function="frobnicate"), "unknown module 'frobnicate'"),
        (set_node(-1, inputs=[99]), "not earlier steps"),
        (set_node(-1, inputs="first"), "its program is broken"),
        (set_node(-1, function="unique", inputs=[0]), "outermost module must give"),
        (set_node(1, function="filter_color", value_inputs=["mauve"]), "unknown word 'mauve'"),
        (lambda d: d["questions"][7].pop("answer"), "has no answer"),
        (lambda d: d["questions"][7].update(question=" "), "is empty"),
        (lambda d: d["questions"][7].update(image_filename="CLEVR_val_000099.png"), "000099.png has no scene"),
    ],
)
def test_a_broken_question_is_named(folder, change, message):
    edit(folder / VAL, change)
    with pytest.raises(UsageError, match=f"CLEVR_val_questions.json, question 7 .*{message}"):
        Clevr().read(folder, "val")


def test_a_missing_image_is_named_before_training(folder, own_cache):
    (folder / "images/train/CLEVR_train_000003.png").unlink()
    with pytest.raises(UsageError, match=r"question 30 .*CLEVR_train_000003.png is not in"):
        nmn.train("clevr-tbd-small", "run", data=folder)
    assert not Path("run").exists()


@pytest.mark.parametrize("name", [VAL, "scenes/CLEVR_val_scenes.json"])
@pytest.mark.parametrize("content", ["", '{"questions": [{"quest', "[1, 2]", '{"info": {}}'])
def test_a_file_of_the_wrong_kind_is_named(folder, name, content):
    (folder / name).write_text(content)
    with pytest.raises(UsageError, match=name):
        Clevr().read(folder, "val")


def test_the_cache_notices_a_change_that_keeps_size_and_date(folder, own_cache, monkeypatch):
    monkeypatch.setattr(cache, "_WORTH_CACHING", 0)
    path = folder / VAL
    first, stamp = read_questions(path), path.stat()
    [stored] = own_cache.glob("files/*")
    assert list(read_questions(path).programs) == list(first.programs)
    stored.write_bytes(b"damaged")
    assert read_questions(path).texts == first.texts
    path.write_text(path.read_text().replace("What", "Whet"))
    os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert read_questions(path).texts == [text.replace("What", "Whet") for text in first.texts]


def test_encoded_questions_equal_the_released_ones(real_data):
    released = read_questions(real_data / "clevr-formats/released_head.json")
    vocabulary = real_data / "clevr-formats/iep_questions_vocab.json"
    encoded = read_encoded_questions(real_data / "clevr-formats/iep_questions.h5", None)
    assert (encoded.texts, encoded.answers) == (released.texts, released.answers)
    assert list(encoded.programs) == list(released.programs)

    def postfix(node):
        return [*(token for child in node.children for token in postfix(child)), numbers[node.call]]

    numbers = json.loads(vocabulary.read_text())["program_token_to_idx"]
    shutil.copyfile(real_data / "clevr-formats/iep_questions.h5", "postfix.h5")
    with h5py.File("postfix.h5", "r+") as file:
        for row, program in enumerate(released.programs):
            file["programs"][row, 1 : 1 + program.size] = postfix(program)
    assert list(read_encoded_questions(Path("postfix.h5"), vocabulary).programs) == list(released.programs)
    with pytest.raises(UsageError, match=r"vocab\.json"):
        read_encoded_questions(Path("postfix.h5"), real_data / "clevr-formats/vocab.json")
