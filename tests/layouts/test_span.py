import itertools
from pathlib import Path

import numpy as np
import pytest

import nmn
from nmn import Layout
from nmn.execution.library import grammar_of
from nmn.layouts.span.chart import Scores, best_derivations
from nmn.layouts.span.composition import Composer, Derivation, gold_rules
from nmn.recipe import Modules
from nmn.tasks.scan import MANNERS, SIDES, VERBS, layout_of
from tests.downloads import write_bert

CLEVR = Composer(grammar_of(Modules(set="symbolic")))
CALLS = list(map(Layout.parse, ["filter_color[red]", "relate[left]", "count", "less_than"]))


def every_derivation(words, rules):
    """Of exactly these words, with its state."""
    if len(words) == 1:
        return [(Derivation(words[0], words[0], leaf), state) for leaf, state in enumerate(rules.leaves)]
    return [
        (Derivation(words[0], words[-1], label, (left, right)), parent)
        for cut in range(1, len(words))
        for (left, a), (right, b) in itertools.product(
            *(every_derivation(w, rules) for w in (words[:cut], words[cut:]))
        )
        for parent, _, _, label in rules.table.T[(rules.table[1] == a) & (rules.table[2] == b)]
    ]


def finished(count, rules):
    subsets = (words for size in range(1, count + 1) for words in itertools.combinations(range(count), size))
    return [own for words in subsets for own, state in every_derivation(words, rules) if rules.finals[state]]


def random_scores(count, rules, rng):
    shapes = [(count, len(rules.leaves)), (count, count, 4), (count, 4)]
    return Scores(*(rng.standard_normal(shape, np.float32) for shape in shapes))


def test_cky_equals_enumeration_in_a_batch_of_mixed_lengths_and_grammars():
    gold = Layout.parse(
        "less_than(count(filter_color[red](scene)), count(relate[left](unique(filter_color[red](scene)))))"
    )
    typed, own = CLEVR.typed_rules(CALLS), gold_rules(CLEVR.spoken(gold)[1])
    cases = [(1, typed), (2, typed), (3, typed), (4, typed), (3, own), (4, own), (5, own), (6, own)]
    options, rng = [finished(*case) for case in cases], np.random.default_rng(0)
    assert not options[4] and all(options[5:])
    for _ in range(20):
        scores = [random_scores(*case, rng) for case in cases]
        found = best_derivations(scores, [rules for _, rules in cases])
        assert found == [max(every, key=table.of, default=None) for every, table in zip(options, scores, strict=True)]
    for derivation in options[3]:
        CLEVR.grammar.check(CLEVR.layout_of(derivation, CALLS))
    assert {CLEVR.layout_of(derivation, CLEVR.spoken(gold)[0]) for derivation in options[6]} == {gold}


def write_scan(folder):
    ways = ["", *(f" {side}" for side in SIDES), *(f" {manner} {side}" for manner in MANNERS for side in SIDES)]
    clauses = [verb + way + times for verb in VERBS for way in ways for times in ("", " twice", " thrice")]
    rng = np.random.default_rng(0)
    commands = [f"{a} {rng.choice(['and', 'after'])} {b}" for a, b in rng.choice(clauses, (900, 2))]
    Path(folder).mkdir()
    for split in ("train", "test"):
        lines = [f"IN: {text} OUT: I_WALK\n" for text in commands if ("around right" in text) == (split == "test")]
        Path(folder, f"tasks_{split}_template_around_right.txt").write_text("".join(lines))


@pytest.mark.learning
def test_span_generalises_to_a_phrase_that_training_lacks():
    write_scan("data")
    run = nmn.train("scan", "run", data="data", overrides={"train.steps": 150, "train.holdout": 0})
    assert nmn.evaluate(run).exact_match == 100


def test_scans_programs_give_its_answers(real_data):
    run = nmn.train("scan", "run", data=real_data / "scan", arm="gold", overrides={"train.steps": 0})
    assert nmn.evaluate(run).accuracy == nmn.evaluate(run, split="val").accuracy == 100


def test_a_lexicon_adds_words_and_is_kept_in_the_run(cli):
    write_scan("data")
    Path("words.csv").write_text("phrase,call\nhop about,act[jump]\n")
    cli("train scan --data data --out run --set layouts.lexicon=words.csv --set train.steps=100")
    Path("words.csv").write_text("phrase,call\nhop,act[hop]\n")
    assert nmn.layout("walk left and hop about left twice", "run") == [layout_of("walk left and jump left twice")]
    assert "line 2: act: unknown word" in cli("train scan --data data --out b --set layouts.lexicon=words.csv", 2).err


def test_a_pretrained_encoder():
    network = write_bert(Path("bert"), ["th", "##rice", "twice", "and", "after", *VERBS, *SIDES, *MANNERS])
    write_scan("data")
    changes = {"layouts.encoder": "bert", "train.holdout": 0}
    fresh = nmn.train("scan", "fresh", data="data", overrides=changes | {"train.steps": 0})
    assert fresh.model.strategy.parser.encoder.network.pooler.dense.weight.equal(network.pooler.dense.weight)
    nmn.train("scan", "run", data="data", overrides=changes | {"train.steps": 150})
    assert nmn.evaluate("run").exact_match > 80
