"""Finding a split's files in a CLEVR folder."""

import re
from pathlib import Path

from ...errors import UsageError, unknown_name
from .questions import Questions, joined, read_questions

_DECORATION = re.compile(r"^CLEVR[_-]|_questions$", re.IGNORECASE)
_CLOSURE = ("and_mat_spa", "compare_mat", "compare_mat_spa", "embed_mat_spa", "embed_spa_mat", "or_mat", "or_mat_spa")
_STAND_INS = {"train": "trainA", "val": "valA", "test": "testA", "humans": "humans-val"}


def find_root(data: Path) -> Path:
    """The folder that holds questions/: `data`, or the one that the download unzipped to inside it."""
    if not data.is_dir():
        raise UsageError(f"{data} is not a folder; point --data at the one that holds questions/, such as CLEVR_v1.0")
    roots = [data] if (data / "questions").is_dir() else [path.parent for path in sorted(data.glob("*/questions"))]
    if len(roots) != 1:
        fix = f"choose one of {', '.join(map(str, roots))}" if roots else "point --data at the unzipped CLEVR_v1.0"
        raise UsageError(f"{data} has no folder named questions; {fix}")
    return roots[0]


def read_split(root: Path, split: str) -> Questions:
    """One file's questions; or for 'closure', 'closure_val' and 'closure_test', those of CLOSURE's seven tests."""
    if split.partition("_")[0] != "closure":
        return read_questions(question_file(root, split))
    return joined([read_questions(question_file(root, split.replace("closure", test))) for test in _CLOSURE])


def question_file(root: Path, split: str) -> Path:
    """CLEVR_val_questions.json is the split 'val', CLEVR-Humans-val.json 'humans-val', or_mat_val.json 'or_mat_val'."""
    found = [*root.glob("CLEVR-Humans*/*.json"), *root.glob("CLEVR-Humans*.json"), *root.glob("questions/[!.]*.json")]
    splits = {_DECORATION.sub("", path.stem).replace("Humans", "humans"): path for path in sorted(found)}
    folded = {name.lower(): path for name, path in splits.items()}
    wanted = _DECORATION.sub("", split).lower()
    path = folded.get(wanted) or folded.get(_STAND_INS.get(wanted, "").lower())
    if path is None:
        raise UsageError(f"{root}: {unknown_name('split', split, splits)}")
    return path
