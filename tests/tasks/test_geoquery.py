import difflib
import json
import math
import re
from collections import Counter

import pytest

import nmn
from nmn import Layout
from nmn.tasks.geoquery.funql import run as denotation
from nmn.tasks.geoquery.programs import layout_of

UNITS = (1, 1000, 1609.344, 1609.344**2, 1609.344**-2)  # theirs are metres
# Each cause of a different answer, with the programs that it can affect.
CAUSES = {
    "their major cities, rivers and lakes are the others": r"major\(",
    "geobase.pl gives Montana 786.7 people": r"(smallest_one|minimum|sum)\(population_1\(state|density_1\(state\(",
    "ten capitals are missing from their cities": r"^capital\(loc_2\(countryid",
    "they have the country's own figures, and we sum the states'": r"(population|area|density)_1\(countryid",
    "they add the towns that only a state's fact names": r"springfield|count\(city\(loc_2|^city\(loc_2",
    "they let things that nothing leads to be the fewest": r"fewest\(",
    "they have facts that geobase.pl lacks": r"area_1\(cityid|density_1\(city\(|traverse_2\(in_state",
    "their answer is empty for a question that has one": r"elevation_2",
}


@pytest.fixture(scope="module")
def gold(downloads, tmp_path_factory):
    return nmn.train("geoquery", tmp_path_factory.mktemp("geo") / "run", data=downloads / "GeoQuery", arm="gold")


@pytest.mark.parametrize(
    ("program", "answer"),
    [
        ("population_1 ( cityid ( 'albany', 'ny' ) )", {"101727"}),
        ("count ( cityid ( 'albany', _ ) )", {"2"}),
        ("largest_one ( population_1 ( state ( all ) ) )", {"new york"}),
        ("most ( state ( next_to_2 ( state ( all ) ) ) )", {"ohio"}),
        ("fewest ( state ( next_to_2 ( state ( all ) ) ) )", {"iowa", "new york"}),
        ("major ( city ( loc_2 ( stateid ( 'ohio' ) ) ) )", {"columbus, oh"}),
        ("exclude ( state ( all ) , traverse_1 ( riverid ( 'ohio' ) ) )", {"iowa"}),
        ("sum ( area_1 ( state ( all ) ) )", {"146700"}),
        ("place ( elevation_2 ( 472 ) )", {"campbell hill"}),
        ("river ( loc_2 ( stateid ( 'iowa' ) ) )", set()),
        ("population_1 ( riverid ( 'ohio' ) )", None),
        ("capital ( loc_2 ( stateid ( 'atlantis' ) ) )", None),
    ],
)
def test_functions(program, answer, gold):
    [base] = gold.task.only_world(gold.recipe.data)
    assert nmn.ask(gold, "anything", layout=layout_of(f"answer ( {program} )", base)).answer == answer


@pytest.mark.parametrize("arm", ["copying", "span"])
def test_placeholders_carry_a_name_that_training_never_met(arm, downloads):
    run = nmn.train("geoquery", "run", data=downloads / "GeoQuery", arm=arm, overrides={"train.steps": 80})
    assert "iowa" not in run.vocabularies["questions"]
    answer = nmn.ask("run", "How many people live in New York?")
    assert (answer.layout, answer.unknown_words) == (Layout.parse("population_1(stateid[new york])"), [])
    assert nmn.layout("which states border iowa", "run") == [Layout.parse("state(next_to_2(stateid[iowa]))")]


def agrees(found, theirs):
    if all(isinstance(x, str) for x in [*theirs]) and not any(isinstance(x, float) for x in found):
        spelled = {f"/{x.kind}/{x.name}" + f"_{x.state}" * (x.kind == "city") for x in found}
        return {re.sub(r"[ .]+", "_", x) for x in spelled} == {re.sub(r"[._]+", "_", x) for x in theirs}
    if len(found) != len(theirs) or not all(isinstance(x, float) for x in found):
        return False
    pairs = list(zip(sorted(found), sorted(theirs), strict=True))
    return any(all(math.isclose(a * unit, b, rel_tol=1e-3) for a, b in pairs) for unit in UNITS)


def test_all_real_programs_run_and_each_different_answer_has_a_cause(real_data):
    run = nmn.train("geoquery", "run", data=real_data / "geoquery", arm="gold")
    result = nmn.evaluate(run, split="train+dev+test")
    assert (len(result.answers), result.accuracy) == (880, 100)

    def key(question):  # the two sets of files differ in marks, and in a few spellings
        return "".join(nmn.tokenize(question)).replace("'", "")

    lines = [line for path in real_data.glob("geoquery/answers_*") for line in path.read_text().splitlines()]
    theirs = {key(row["input"]): row["denotation"] for row in map(json.loads, lines)}
    [base], outcomes = run.task.only_world(real_data / "geoquery"), Counter()
    for question, layout in zip(result.examples.questions, result.examples.layouts, strict=True):
        [known] = (
            difflib.get_close_matches(key(question), theirs, 1) if key(question) not in theirs else [key(question)]
        )
        causes = [cause for cause, pattern in CAUSES.items() if re.search(pattern, str(layout))]
        same = agrees(denotation(layout, base).members, theirs[known])
        assert same or causes, (question, layout)
        outcomes["same" if same else causes[0]] += 1
    assert set(outcomes) == {"same", *CAUSES}
    assert outcomes["same"] > 750
