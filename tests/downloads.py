"""Tiny stand-ins for everything that users download, each laid out as the real one is."""

import itertools
import json
import shutil

import h5py
import numpy as np
import torch

from nmn.tasks.clevr.functions import ANSWERS
from nmn.tasks.scan import layout_of
from tests.photographs import COLORS, paint, write_gqa, write_gqa_features, write_vqa

FAMILY = [
    *((f"child {n}", "parents", f"parent {n // 2}") for n in range(12)),
    *((f"parent {n}", "nationality", ["france", "peru", "chad"][n % 3]) for n in range(6)),
    *((f"child {n}", "nationality", ["mali", "peru"][n % 2]) for n in range(12)),
    *((f"child {n}", "born", str(1990 + n // 3)) for n in range(12)),
]
GEOBASE = """\
state('ohio','oh','columbus',10.8e+6,41.3e+3,17,'a','b','c','d').
state('new york','ny','albany',17.5e+6,49.1e+3,11,'a','b','c','d').
state('iowa','ia','ames',2.9e+6,56.3e+3,29,'a','b','c','d').
city('ohio','oh','columbus',564871).
city('ohio','oh','albany',900).
city('new york','ny','albany',101727).
city('new york','ny','new york',7071639).
river('ohio',1569,['ohio','new york']).
border('ohio','oh',['new york','iowa']).
border('new york','ny',['ohio']).
border('iowa','ia',['ohio']).
highlow('ohio','oh','campbell hill',472,'ohio river',132).
"""
GEO_QUESTIONS = {
    "what is the capital of {} ?": "answer ( capital ( loc_2 ( stateid ( '{}' ) ) ) )",
    "how many people live in {} ?": "answer ( population_1 ( stateid ( '{}' ) ) )",
    "which states border {} ?": "answer ( state ( next_to_2 ( stateid ( '{}' ) ) ) )",
}
NOUNS = [("dog", "animal"), ("oak", "tree"), ("taxi", "car"), ("rose", "plant"), ("hat", "garment"), ("tea", "drink")]


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in lines))


def write_pathquestion(folder):
    write_lines(folder / "kb.txt", map("|".join, FAMILY))
    for split, children in (("train", range(9)), ("dev", range(8, 12))):
        lines = {}
        for n in children:
            parent, own = f"parent_{n // 2}", ["mali", "peru"][n % 2]
            theirs, start = ["france", "peru", "chad"][n // 2 % 3], f"child_{n}#parents#parent_{n // 2}"
            verb = "was" if (split, n) == ("dev", 8) else "is"  # the paths of training, in other questions
            lines[f"who {verb} child_{n} 's mother\t{parent}"] = start
            lines[f"what {verb} the nation of child_{n} 's mother\t{theirs}"] = f"{start}#nationality#{theirs}"
            lines[f"what {verb} the nation of child_{n}\t{own}"] = f"child_{n}#nationality#{own}"
        write_lines(folder / f"qa_{split}.txt", lines)
        write_lines(folder / f"qa_{split}_qtype.txt", lines.values())


def write_geoquery(folder):
    write_lines(folder / "geobase.pl", GEOBASE.splitlines())
    for (split, states), suffix in itertools.product(
        {"train": ["iowa", "new york"], "dev": ["ohio"], "test": ["ohio"]}.items(), ("", "_template")
    ):
        prefix = "please " * (split == "dev")  # there are only three states, and splits must not overlap
        pairs = [
            {"question": prefix + q.format(x), "program": p.format(x)} for q, p in GEO_QUESTIONS.items() for x in states
        ]
        write_lines(folder / f"{split}{suffix}.json", pairs)


def write_monli(folder):
    for name, nouns in {"pmonli": NOUNS, "nmonli_train": NOUNS[:4], "nmonli_test": NOUNS[5:]}.items():
        say = "a man is {}near the {}".format
        no = "not " * (name != "pmonli")
        rows = [
            {"sentence1": say(no, a), "sentence2": say(no, b), "sentence1_lex": a, "sentence2_lex": b}
            | {"gold_label": "entailment" if ((a, b) in NOUNS) != bool(no) else "neutral"}
            for pair in nouns
            for a, b in (pair, pair[::-1])
        ]
        write_lines(folder / f"{name}.jsonl", rows)


def write_bert(folder, words):
    import transformers

    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *words]
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    network = transformers.BertModel(transformers.BertConfig(vocab_size=len(pieces), **sizes))
    network.save_pretrained(folder)
    write_lines(folder / "vocab.txt", pieces)
    write_lines(folder / "tokenizer_config.json", [{"tokenizer_class": "BertTokenizer"}])
    return network


def write_checkpoints(folder, questions):
    """With the published keys, and few channels."""
    from tests.importing.test_import import TOKENS, generator_of, iep_engine, numbered, tbd_weights, words_of

    own = {"question": [word for text in questions for word in words_of(text)], "program": TOKENS, "answer": ANSWERS}
    vocabulary = {f"{kind}_token_to_idx": numbered(tokens) for kind, tokens in own.items()}
    write_lines(folder / "vocab.json", [vocabulary])
    generator = {"program_generator_state": generator_of(vocabulary).state_dict()}
    torch.save(generator, folder / "program_generator.pt")
    torch.save(generator | {"vocab": vocabulary}, folder / "program_generator_18k.pt")
    engine = {"execution_engine_state": iep_engine(False).state_dict(), "vocab": vocabulary}
    torch.save(engine, folder / "execution_engine_18k.pt")
    torch.save(tbd_weights(), folder / "clevr-reg.pt")
    with h5py.File(folder / "val_features.h5", "w") as file:
        file["features"] = np.ones((4, 20, 14, 14), "f")


def write_all(folder, clevr_folder):
    clevr = shutil.copytree(clevr_folder, folder / "CLEVR_v1.0")
    val = clevr / "questions/CLEVR_val_questions.json"
    for name in (
        "and_mat_spa",
        "compare_mat",
        "compare_mat_spa",
        "embed_mat_spa",
        "embed_spa_mat",
        "or_mat",
        "or_mat_spa",
    ):
        shutil.copy(val, val.with_name(f"{name}.json"))
    for split in ("train", "val"):
        records = json.loads(val.with_name(f"CLEVR_{split}_questions.json").read_text())["questions"]
        write_lines(clevr / f"CLEVR-Humans-{split}.json", [{"questions": [own | {"program": None} for own in records]}])
        write_vqa(folder / "VQA", f"{split}2014")
        write_gqa(folder / "GQA", split)
    for source in (val, clevr / "scenes/CLEVR_val_scenes.json", clevr / "images/val/CLEVR_val_000001.png"):
        shutil.copy(source, folder)
    write_checkpoints(folder, [record["question"] for record in records])
    write_vqa(folder / "VQA", "test2015", answered=False)
    answers = [{"question_id": image * 1000 + n, "answer": "red"} for image in range(8) for n in range(2)]
    write_lines(folder / "anyones.json", [answers])
    write_gqa(folder / "GQA", "testdev")
    write_gqa_features(folder / "GQA", "objects")
    write_lines(
        folder / "photos/questions.csv",
        [
            "image,question,answer,layout",
            *(f"{n}.png,What color is it?,{COLORS[n % 4]},classify[color](attend[it])" for n in range(9)),
        ],
    )
    for name in ("picture", *(f"photos/{n}" for n in range(9))):
        paint(folder / f"{name}.png", "red")
    commands = [f"{verb} {way} twice" for verb in ("walk", "jump") for way in ("left", "opposite right", "around left")]
    assert all(map(layout_of, commands))
    for split, repeat in (("train", "twice"), ("test", "thrice")):
        lines = [f"IN: {text.replace('twice', repeat)} OUT: I_WALK" for text in commands]
        write_lines(folder / f"SCAN/tasks_{split}_around_right.txt", lines)
    write_pathquestion(folder / "PathQuestion")
    write_geoquery(folder / "GeoQuery")
    write_monli(folder / "MoNLI")
    write_bert(folder / "bert", ["a", "man", "is", "not", "near", "the", *itertools.chain(*NOUNS)])
    return folder
