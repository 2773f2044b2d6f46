"""The code that runs is the code on disk, and its digest is that of the code that ran."""

import hashlib
import importlib
import os
import sys
from pathlib import Path

import pytest

import nmn
from nmn import UsageError
from nmn.provenance import source_digests
from nmn.recipe_file import RecipeFile
from nmn.training.loop import Trainer
from tests.conftest import TINY

pytestmark = pytest.mark.usefixtures("importable_directory")

STRATEGY = """
import nmn
{header}

@nmn.strategy("mine")
def {function_name}(question):
    {statement}
    return f"measure[is](attend[{{{word}}}])"
"""
OPTIONS = {"arm": "mine", "plugins": ["mine.py"], "overrides": TINY | {"train.steps": 1}}
IMPORT_STYLES = {
    "module": {"header": "import words", "word": "words.WORD"},
    "name": {"header": "from words import WORD", "word": "WORD"},
    "transitive": {"header": "from package import facade", "word": "facade.WORD"},
    "in_function": {"statement": "from package.facade import WORD", "word": "WORD"},
    "dynamic": {"header": "import importlib", "word": "importlib.import_module('words').WORD"},
}


@pytest.fixture(autouse=True)
def write_bytecode(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)


def write_plugin(word, header="", statement="", function_name="mine", path="mine.py"):
    Path(path).write_text(STRATEGY.format(word=word, header=header, statement=statement, function_name=function_name))


def write_helpers(word):
    Path("package").mkdir(exist_ok=True)
    Path("package/__init__.py").write_text("")
    Path("package/facade.py").write_text("from .inner import WORD\n")
    Path("package/inner.py").write_text("from words import WORD\n")
    Path("words.py").write_text(f"WORD = {word!r}\n")


def get_word(run):
    return nmn.layout("is a shape red", run)[0].children[0].literals[0]


def hash_file(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:16]


def test_edited_plugin_is_reloaded():
    write_plugin("'one'")
    assert get_word(nmn.train("shapes", "first", **OPTIONS)) == "one"
    write_plugin("'two'", function_name="renamed")
    run = nmn.train("shapes", "second", **OPTIONS)
    assert get_word(run) == "two"
    assert run.source_digests == {"mine.py": hash_file("mine.py")}


def test_edit_during_a_comparison_is_not_recorded_as_the_code_that_ran(monkeypatch):
    write_plugin("'one'")
    expected_digest, fit = hash_file("mine.py"), Trainer.fit
    monkeypatch.setattr(Trainer, "fit", lambda *arguments: (write_plugin("'two'"), fit(*arguments)))
    nmn.compare("shapes", "out", arms=["mine"], plugins=["mine.py"], overrides=OPTIONS["overrides"])
    assert nmn.Run.open("out/mine/seed-0").source_digests == {"mine.py": expected_digest}


@pytest.mark.parametrize("style", IMPORT_STYLES)
def test_edited_import_is_detected_and_reloaded(style):
    write_plugin(**IMPORT_STYLES[style])
    write_helpers("one")
    assert get_word(nmn.train("shapes", "first", **OPTIONS)) == "one"
    status = Path("words.py").stat()
    write_helpers("two")
    os.utime("words.py", ns=(status.st_atime_ns, status.st_mtime_ns))  # Python would accept the cached bytecode
    with pytest.raises(UsageError, match=r"words\.py has changed"):
        nmn.train("shapes", "first", resume=True, **OPTIONS)
    assert get_word(nmn.train("shapes", "second", **OPTIONS)) == "two"


def test_module_imported_before_its_edit_is_reloaded():
    write_plugin(**IMPORT_STYLES["module"])
    write_helpers("one")
    importlib.import_module("words")
    os.utime(sys.modules["words"].__spec__.cached, (0, 0))  # as if the import was long ago
    write_helpers("three")
    run = nmn.train("shapes", "run", **OPTIONS)
    assert get_word(run) == "three"
    assert run.source_digests["imported words.py"] == hash_file("words.py")


def test_unchanged_module_keeps_its_state():
    write_plugin(**IMPORT_STYLES["module"])
    write_helpers("one")
    importlib.import_module("words").WORD = "assigned"
    assert get_word(nmn.train("shapes", "run", **OPTIONS)) == "assigned"


def test_part_registered_by_an_imported_module_is_covered():
    Path("mine.py").write_text("import strategies\n")
    write_plugin("'one'", path="strategies.py")
    nmn.train("shapes", "run", **OPTIONS)
    write_plugin("'two'", path="strategies.py")
    with pytest.raises(UsageError, match=r"strategies\.py has changed"):
        nmn.train("shapes", "run", resume=True, **OPTIONS)


def test_other_arms_do_not_depend_on_a_plugin():
    write_plugin(**IMPORT_STYLES["module"])
    write_helpers("one")
    assert source_digests(RecipeFile.load("shapes", plugins=["mine.py"]).arm("gold")) == {}


def test_broken_edit_leaves_no_old_code_registered():
    write_plugin("'one'")
    nmn.registered("layouts", ["mine.py"])
    Path("mine.py").write_text("import nmn\n1 / 0\n")
    with pytest.raises(UsageError, match="line 2: ZeroDivisionError"):
        nmn.registered("layouts", ["mine.py"])
    assert "mine" not in [row["name"] for row in nmn.registered("layouts")]


def test_digests_cover_a_local_pretrained_model():
    Path("encoder").mkdir()
    Path("encoder/config.json").write_text("{}")
    recipe = RecipeFile.load("monli", {"model.encoder": "encoder"}).arm()
    before = source_digests(recipe)
    Path("encoder/model.safetensors").write_bytes(b"weights")
    assert source_digests(recipe) != before
