"""Tiny datasets laid out as VQA and GQA are. Each picture is one plain color, which the answers depend on."""

import gzip
import json

import h5py
import numpy as np
from PIL import Image

COLORS = ["red", "green", "blue", "yellow"]
PIXELS = "--set task.extraction.backbone=pixels --set task.extraction.size=[16,16]"


def save_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    content = json.dumps(value).encode()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


def paint(path, color):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (40, 30), color).save(path)


def write_vqa(folder, split="train2014", prefix="v2_", suffix="", answered=True):
    questions, annotations, pictured = [], [], split.replace("-dev", "")
    for image, color in enumerate(COLORS * 2):
        paint(folder / "Images" / pictured / f"COCO_{pictured}_{image:012}.jpg", color)
        asked = {"What color is the wall near the door?": color, "Is the wall red?": "yes" if color == "red" else "no"}
        for number, (question, answer) in enumerate(asked.items()):
            id_ = image * 1000 + number
            questions.append({"image_id": image, "question": question, "question_id": id_})
            votes = [{"answer": x, "answer_id": n} for n, x in enumerate([answer] * 9 + ["not sure"])]
            types = {"question_type": question[:7].lower(), "answer_type": "yes/no" if number else "other"}
            annotations.append({"question_id": id_, "image_id": image, "answers": votes, **types})
    about = {"data_type": "mscoco", "data_subtype": split}
    save_json(folder / f"{prefix}OpenEnded_mscoco_{split}_questions.json{suffix}", about | {"questions": questions})
    if answered:
        save_json(folder / f"{prefix}mscoco_{split}_annotations.json{suffix}", {"annotations": annotations[::-1]})


def program(text):
    """From 'select: cup (1) -> exist: ? [0]', as GQA spells its programs for people."""
    steps = []
    for step in text.split("->"):
        operation, _, rest = step.strip().partition(":")
        argument, _, inputs = rest.partition("[")
        dependencies = json.loads(f"[{inputs}") if inputs else []
        steps.append({"operation": operation, "argument": argument.strip(), "dependencies": dependencies})
    return steps


def gqa_record(question, text, answer, image="0", kind="query", **more):
    types = {"structural": kind, "semantic": "attr", "detailed": "direct"}
    record = {"question": question, "semantic": program(text), "answer": answer, "imageId": image, "types": types}
    return record | {"isBalanced": True, "groups": {"global": "color"}, "entailed": []} | more


def write_gqa(folder, split="train"):
    records, graphs = {}, {}
    article = "the" if split == "train" else "this"  # the splits share their images, so the questions must differ
    for image, color in enumerate(COLORS * 2):
        paint(folder / "images" / f"{image}.jpg", color)
        wall = {"name": "wall", "x": 0, "y": 0, "w": 20, "h": 30, "attributes": [color], "relations": []}
        graphs[image] = {"width": 40, "height": 30, "objects": {"7": wall}}
        records[f"0{image}0"] = gqa_record(
            f"What color is {article} wall?", "select: wall (7) -> query: color [0]", color, str(image)
        )
        records[f"0{image}1"] = gqa_record(
            f"Is {article} wall red?",
            "select: wall (7) -> verify color: red [0]",
            "yes" if color == "red" else "no",
            str(image),
            "verify",
        )
    save_json(folder / "questions1.2" / f"{split}_balanced_questions.json", records)
    save_json(folder / "sceneGraphs" / f"{split}_sceneGraphs.json", graphs)


def write_gqa_features(folder, kind):
    """Two chunks, in which an image's features show its color."""
    index = {n: {"idx": n // 2, "file": n % 2, "width": 40, "height": 30, "objectsNum": 2 + n % 3} for n in range(8)}
    save_json(folder / kind / f"gqa_{kind}_info.json", index)
    for chunk in range(2):
        colors = np.eye(12, dtype=np.float32)[np.arange(chunk, 8, 2) % 4]
        with h5py.File(folder / kind / f"gqa_{kind}_{chunk}.h5", "w") as file:
            if kind == "objects":
                file["features"], file["bboxes"] = colors[:, None].repeat(5, 1), np.tile([4, 3, 20, 30], (4, 5, 1))
            else:
                file["features"] = np.tile(colors[:, :, None, None], (1, 1, 2, 3))
