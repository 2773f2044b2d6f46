import random
from pathlib import Path

import numpy as np
import pytest

import nmn
from nmn import Layout, UsageError
from nmn.tasks.graphs import GraphQuestions
from nmn.tasks.graphs.triples import read_graph
from nmn.tasks.name_sets import Names
from nmn.tasks.question_files import split_name
from tests.downloads import FAMILY, write_lines

PEERS = "hop[~nationality](entity[peru])"


@pytest.fixture(scope="module")
def run(downloads, tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph") / "run"
    changes = {"train.steps": 60, "train.holdout": 0, "train.batch_size": 27}
    return nmn.train("pathquestion", folder, data=downloads / "PathQuestion", overrides=changes)


def triples_of(graph):
    places, relations, _ = graph.leaving(np.arange(len(graph)))
    edges, ends = graph.follow(places, relations)
    found = zip(places[edges], relations[edges], ends, strict=True)
    return {(graph.name(a), graph.relations.words[r], graph.name(b)) for a, r, b in found if r % 2 == 0}


@pytest.mark.parametrize(
    ("layout", "answer"),
    [
        ("hop[nationality](hop[parents](entity[Child_2]))", {"peru"}),
        ("hop[~parents](entity[parent 0])", {"child 0", "child 1"}),
        ("hop[born](entity[peru])", set()),
        ("count(hop[born](entity[peru]))", {"0"}),
        (f"filter[born]({PEERS}, entity[1991])", {"child 3", "child 5"}),
        (f"argmax[born]({PEERS})", {"child 9", "child 11"}),  # a tie; and the parents have no year
        (f"argmin[born]({PEERS})", {"child 1"}),
        (f"and({PEERS}, hop[~parents](entity[parent 0]))", {"child 1"}),
        ("or(entity[chad], entity[mali])", {"chad", "mali"}),
        ("hop[parents](entity[nobody])", None),
        ("hop[uncle](entity[child 1])", None),
    ],
)
def test_modules(layout, answer, run):
    assert nmn.ask(run, "anything", layout=layout).answer == answer


def test_the_index_equals_its_triples():
    rng = random.Random(0)
    triples = {(f"e{rng.randrange(40)}", f"r{rng.randrange(5)}", f"é {rng.randrange(40)}") for _ in range(300)}
    write_lines(Path("kb.tsv"), map("\t".join, triples))
    assert triples_of(read_graph(Path("kb.tsv"))) == triples


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("kb.txt", 'Paris, TX|in|the "US"\r\n\r\n'),
        ("kb.tsv", '\ufeff# made by hand\nParis, TX \t in\tthe "US"\t\n'),
        ("kb.csv", 'Object,Subject,Relation\n"the ""US""","Paris, TX",in\n,,\n'),
        ("kb.csv", 'Paris, TX;in;"the ""US"""'),
        ("kb.csv", 'sep=,\nPlaces,,\n,,\nsubject,relation,object\n"Paris, TX",in,"the ""US"""\n'),
        ("kb.tsv", '"Paris, TX"\t"in"\t"the ""US"""\n'),
    ],
)
def test_files_as_they_are_saved(name, text):
    Path(name).write_text(text, newline="")
    assert triples_of(read_graph(Path(name))) == {("Paris, TX", "in", 'the "US"')}


def test_a_line_that_is_no_triple_is_named():
    Path("kb.csv").write_text("a,b,c\nParis, TX,in,US\n")
    with pytest.raises(UsageError, match="line 2: 'Paris,TX,in,US' is not a subject"):
        read_graph(Path("kb.csv"))


def test_a_short_line_below_a_triple_is_no_title():
    Path("kb.csv").write_text("a,b,c\nd,e\nsource,type,value\n")
    with pytest.raises(UsageError, match="line 2: 'd,e' is not a subject"):
        read_graph(Path("kb.csv"))


def test_the_longest_names_are_linked():
    write_lines(Path("kb.txt"), ["new york|in|the", "New York City|in|C++", "york|in|x"])
    linked = read_graph(Path("kb.txt")).link("Is the new_york city's mayor fond of c++?")
    assert linked.words == ("is", "the", "_entity", "s", "mayor", "fond", "of", "_entity2")
    assert [mention.named.name for mention in linked.mentions] == ["New York City", "C++"]


def test_answers_score_their_f1():
    scores = GraphQuestions().score([Names(["A b", "c"]), Names(), "c"], [Names(["a_b"]), Names("x"), Names("c")])
    assert scores == pytest.approx([2 / 3, 0, 1])


def test_it_learns_from_answers_and_reports_new_paths_apart(run, cli, downloads):
    summary = cli(f"eval {run.folder} --json --predictions answers.jsonl").json
    assert summary["by_type"] == {"path not seen in training": 100, "path seen in training": 100}
    scored = cli(f"score graph --data {downloads}/PathQuestion --split dev --predictions answers.jsonl --json")
    assert scored.json["accuracy"] == 100
    assert nmn.layout("who is child 3's mother", run) == [Layout.parse("hop[parents](entity[child 3])")]


def test_asking_about_another_graph_shows_each_steps_entities(run, cli):
    write_lines(Path("mine.csv"), ["Ann,parents,Bo", "Bo,nationality,Fiji", "Ann,nationality,Oman"])
    steps = cli(f'ask {run.folder} "What is the nation of Ann\'s mother?" --graph mine.csv --json').json["steps"]
    assert [step["value"] for step in steps] == [["Fiji"], ["Bo"], ["Ann"]]
    assert "names nothing that is in the graph" in cli(f'ask {run.folder} "who is Cy" --graph mine.csv', status=2).err
    assert "give --graph FILE or" in cli(f"ask {run.folder} who --table mine.csv", status=2).err


def test_a_split_is_one_however_it_is_typed():
    assert set(map(split_name, ["val", "Val.", "validation", "\N{FULLWIDTH LATIN SMALL LETTER V}al"])) == {"val"}


def test_a_users_own_two_files(cli):
    write_lines(Path("mine/graph.csv"), map(",".join, FAMILY))
    rows = [f"Who are the children of parent {n}?,child {2 * n} | child {2 * n + 1}" for n in range(6)]
    write_lines(Path("mine/questions.csv"), ["question,answer", *rows])
    cli("train graph --data mine --out run --set train.steps=20")
    assert cli("eval run --json").json["accuracy"] == 100
    assert cli("eval run --questions mine/questions.csv --graph mine/graph.csv --json").json["questions"] == 6


def test_the_real_gold_paths(real_data):
    run = nmn.train("pathquestion", "run", data=real_data / "pathquestion", arm="gold")
    assert round(nmn.evaluate(run).accuracy, 1) == 99.4


def test_other_headings_and_spellings_of_one_name():
    write_lines(Path("kb.csv"), ["Source,Target,Kind", "ann,Bob Smith,parents", "bob_smith,peru,nationality"])
    assert triples_of(read_graph(Path("kb.csv"))) == {
        ("ann", "parents", "Bob Smith"),
        ("Bob Smith", "nationality", "peru"),
    }


def test_a_first_triple_that_looks_like_headings_is_kept():
    Path("kb.txt").write_text("head\ttype\tbody part\narm\ttype\tbody part\n")
    assert ("head", "type", "body part") in triples_of(read_graph(Path("kb.txt"), inverse=False))


@pytest.fixture
def family():
    Path("kb.txt").write_text("".join(f"child {n}\tparent\tadult {n}\n" for n in range(20)))
    return "question,answer\n" + "".join(f"who is the parent of child {n},adult {n}\n" for n in range(20))


def test_nothing_that_is_scored_is_trained_on(cli, family):
    Path("dev.csv").write_text(family)
    assert "named as a split to score" in cli("train graph --data dev.csv --out run", status=2).err
    Path("dev.csv").rename("questions.csv")
    assert "val leaks into all" in cli("train graph --data . --out run --set train_split=all", status=2).err


def test_a_file_can_teach_the_programmer(cli, family):
    Path("questions.csv").write_text(family)
    lines = (f"who is the parent of child {n}\thop[parent](entity[child {n}])\n" for n in range(20))
    Path("taught.txt").write_text("".join(lines))
    cli("train graph --data . --out run --set layouts.teacher=file:taught.txt --set train.steps=2")
    assert "no use for --images" in cli("eval run --questions questions.csv --images .", status=2).err
