"""Reading and scoring VQA, GQA and a user's table, and running GQA's programs, on made-up files of real sizes."""

import json
import random
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nmn
from nmn.spreadsheet_writing import write_table
from nmn.tasks.photos import Photos
from nmn.tasks.vqa.accuracy import MARKS, RESPELLINGS

from .timing import Bench, Measurement, alone, paired

_VQA_VAL, _GQA_VAL = 214_000, 132_000  # questions
_COMMA_IN_NUMBER, _FULL_STOP = re.compile(r"\d,\d"), re.compile(r"\.(?!\d)")


def benchmarks(bench: Bench) -> Iterator[Measurement]:
    """Both scorers start from the three files."""
    for count in (2000, _VQA_VAL):
        yield _vqa(bench.folder / f"vqa-{count}", count)
    yield from _gqa(bench, bench.folder / "gqa")
    table = bench.folder / "table.csv"
    write_table(
        table, [["image", "question", "answer"], *([f"{n // 5}.jpg", f"Is it {n}?", "no"] for n in range(10**5))]
    )
    yield alone("read a table of 100,000 questions", 10**5, lambda: Photos().read_questions(table, "train"))


def _save(path: Path, value: Any) -> Path:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value))
    return path


def _vqa(folder: Path, count: int) -> Measurement:
    """As in VQA v2, annotators agree on a third of the questions, and a few answers are far commoner than the rest."""
    rng = random.Random(9)

    def answer() -> str:
        return rng.choice(["{}", "{}", "{}", "a t-{}", "Two {}."]).format(f"w{int(rng.paretovariate(0.3)) % 40_000}")

    questions, annotations, predictions = [], [], []
    for id_ in range(count):
        votes = rng.choices([answer() for _ in range(rng.choice([1, 2, 4]))], k=10)
        answers = [{"answer": vote, "answer_confidence": "yes", "answer_id": n} for n, vote in enumerate(votes)]
        questions.append({"question_id": id_, "image_id": id_ // 5, "question": f"What is number {id_ % 80_000}?"})
        annotations.append({"question_id": id_, "answers": answers, "question_type": "what", "answer_type": "other"})
        predictions.append({"question_id": id_, "answer": rng.choice([votes[0], answer()])})
    files = [
        _save(folder / "v2_OpenEnded_mscoco_val2014_questions.json", {"questions": questions}),
        _save(folder / "v2_mscoco_val2014_annotations.json", {"annotations": annotations}),
        _save(folder / "predictions.json", predictions),
    ]
    del questions, annotations, predictions
    found: list[float] = []
    ours = lambda: found.append(nmn.score("vqa", files[2], folder).summary()["accuracy"])  # noqa: E731
    timed = paired(
        f"score {count:,} VQA answers", count, ours, "the rules as written", lambda: found.append(_literally(*files)), 1
    )
    assert abs(found[0] - found[1]) < 1e-6, found
    return timed


def _literally(*files: Path) -> float:
    """VQA accuracy, following the rules step by step for each answer."""

    def normalised(answer: str) -> str:
        text = answer
        for mark in MARKS:
            deleted = f"{mark} " in answer or f" {mark}" in answer or _COMMA_IN_NUMBER.search(answer)
            text = text.replace(mark, "" if deleted else " ")
        return " ".join(filter(None, [RESPELLINGS.get(w, w) for w in _FULL_STOP.sub("", text, 32).lower().split()]))

    _, annotations, predictions = (json.loads(path.read_bytes()) for path in files)
    guesses, scores = {record["question_id"]: record["answer"] for record in predictions}, []
    for record in annotations["annotations"]:
        texts = [guesses[record["question_id"]], *(vote["answer"] for vote in record["answers"])]
        texts = [text.replace("\n", " ").replace("\t", " ").strip() for text in texts]
        guess, *votes = map(normalised, texts) if len(set(texts[1:])) > 1 else texts
        scores.append(sum(min(1, (votes[:n] + votes[n + 1 :]).count(guess) / 3) for n in range(10)) / 10)
    return 100 * sum(scores) / len(scores)


def _gqa(bench: Bench, folder: Path) -> Iterator[Measurement]:
    rng, names = random.Random(9), [f"name{n}" for n in range(40)]

    def thing() -> dict[str, Any]:
        edges = [{"name": rng.choice(["on", "near"]), "object": str(rng.randrange(16))} for _ in range(3)]
        return {"name": rng.choice(names), "attributes": ["red"], "relations": edges}

    def record(number: int) -> dict[str, Any]:
        a, b = rng.sample(names, 2)
        steps = [("select", f"{a} (1)"), ("relate", f"{b},on,s (-)"), ("exist", "?")]
        program = [{"operation": op, "argument": x, "dependencies": [n - 1][:n]} for n, (op, x) in enumerate(steps)]
        return {"question": f"Is a {b} on the {a}?", "imageId": str(number // 13), "answer": "no", "semantic": program}

    images = range(_GQA_VAL // 13 + 1)
    _save(folder / "val_sceneGraphs.json", {n: {"objects": {k: thing() for k in range(16)}} for n in images})
    _save(folder / "val_balanced_questions.json", {n: record(n) for n in range(_GQA_VAL)})
    answers = _save(folder / "answers.json", [{"questionId": str(n), "prediction": "no"} for n in range(_GQA_VAL)])
    with bench.cold_cache():
        for cache in ("cold", "cached"):
            yield alone(
                f"score {_GQA_VAL:,} GQA answers, {cache}",
                _GQA_VAL,
                lambda: nmn.score("gqa", answers, folder).summary(),
                1,
            )
        changes = {"train_split": "val[0-1%]", "split": "val[1-100%]", "train.steps": 0}
        run = nmn.train("gqa-symbolic", folder / "run", data=folder, arm="gold", overrides=changes)
        yield alone(
            "gqa-symbolic, gold programs, reading included", _GQA_VAL, lambda: nmn.evaluate(run, split="val"), 1
        )
