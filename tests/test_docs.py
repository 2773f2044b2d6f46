"""The examples in the README and the docs, run in order with very short training.

A block whose first line is a comment with a file's name is saved as that file. Other Python blocks are run, and so is
each line of a shell block: torchrun's in one process. /path/to holds tiny stand-ins for the downloads.
"""

import re
from pathlib import Path

import pytest

import nmn
from tests.conftest import forget_plugins

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(python|yaml|sh)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def save_files(page):
    for _, text in blocks(page):
        if named := re.match(r"# (\S+\.(?:py|yaml))\n", text):
            Path(named[1]).write_text(text)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_run(page, cli, short_training, downloads):
    save_files(page)
    names = {"__name__": "__main__"}
    for language, text in blocks(page):
        text = text.replace("/path/to", str(downloads))
        if language == "python" and not re.match(r"# \S+\.py\n", text):
            exec(text, names)
        for line in text.replace("\\\n", "").splitlines() if language == "sh" else ():
            command = re.sub(r"^torchrun .* -m ", "", line.partition("  #")[0].strip())
            if command.startswith("make "):
                assert re.search(rf"^{command.split()[1]}:", (ROOT / "Makefile").read_text(), re.MULTILINE)
            else:
                forget_plugins()
                cli(command.removeprefix("nmn "))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([\w./-]+\.\w+)(?:#[\w-]+)?\)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_users_files_are_short():
    for page in ("write-a-module.md", "write-a-strategy.md"):
        save_files(ROOT / "docs" / page)
    for name in ("differ.py", "tally.py", "keywords.py"):
        assert len(Path(name).read_text().splitlines()) < 15


@pytest.mark.learning
def test_the_generator_learns_to_emit_a_users_module(cli):
    for page in ("write-a-module.md", "write-a-strategy.md"):
        save_files(ROOT / "docs" / page)
    cli("train differ.yaml --out run --set train.steps=150 --set task.images_per_question=8")
    [layout] = nmn.layout("is a red shape above a circle", "run")
    assert "differ" in {node.module for _, node in layout.walk()}
