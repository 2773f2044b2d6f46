"""spaCy's English pipeline: found where it is installed, or fetched on first use."""

import functools
import importlib.util
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from nmn import UsageError
from nmn.cache import cache_folder
from nmn.progress import note

if TYPE_CHECKING:
    from spacy.language import Language

MODEL = "en_core_web_sm"
_SERIES = "3.8"  # of spaCy, and so of the model
_CONDA_CLIENTS = ("micromamba", "mamba", "conda")
_FETCH_SECONDS = 300


@functools.cache
def english() -> Language:
    """The loaded pipeline."""
    try:
        import spacy
    except ImportError:
        raise UsageError(f"the parse strategy needs spaCy; run: pip install 'spacy=={_SERIES}.*'") from None
    return spacy.load(find_model(), exclude=["ner"])


def find_model() -> str | Path:
    """The model's name if it is installed, and otherwise its folder in the user's cache, fetched if need be."""
    if importlib.util.find_spec(MODEL):
        return MODEL
    cache = cache_folder()
    folder = cache / f"{MODEL}-{_SERIES}"
    if folder.is_dir():
        return folder
    note(f"fetching spaCy's English model (13 MB) into {folder}")
    reason = ""
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            for number, command in enumerate(_fetch_commands()):
                target = Path(scratch) / str(number)
                reason = _failure([*command, str(target)])
                config = next(target.rglob(f"{MODEL}-{_SERIES}.*/config.cfg"), None)
                if config and not reason:
                    config.parent.rename(folder)  # appears whole or not at all
                    break
    except OSError as error:
        reason = str(error)
    if folder.is_dir():  # ours, or another process's
        return folder
    raise UsageError(
        f"can't fetch spaCy's English model ({reason or 'the download held no model'}). Install it with"
        f" 'python -m spacy download {MODEL}' or 'conda install -c conda-forge spacy-model-{MODEL}'"
    )


def _fetch_commands() -> list[list[str]]:
    """Commands that put the model, and nothing else, under a folder that is appended to them."""
    conda = ["create", "--yes", "--quiet", "--no-deps", "--override-channels", "--channel", "conda-forge"]
    client = next(filter(None, map(shutil.which, _CONDA_CLIENTS)), None)
    through_conda = [[client, *conda, f"spacy-model-{MODEL}={_SERIES}", "--prefix"]] if client else []
    return [*through_conda, [sys.executable, "-m", "spacy", "download", MODEL, "--no-deps", "--target"]]


def _failure(command: list[str]) -> str:
    """Run a command, and give its last words if it fails."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=_FETCH_SECONDS)
    except subprocess.TimeoutExpired:
        return f"no answer in {_FETCH_SECONDS} s"
    return (done.stderr.strip() or f"status {done.returncode}").splitlines()[-1][:200] if done.returncode else ""
