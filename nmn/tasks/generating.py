"""Writing a generated dataset, in a way that can be stopped and finished."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..files import PathLike, read_text
from ..options import construct
from ..plugins import load_plugins
from ..registry import TASKS
from ..writing import to_json, write_text, writing_to
from .task import UNFINISHED, Task


def generate(
    task: str, out: PathLike, seed: int = 0, options: Mapping[str, Any] | None = None, plugins: Sequence[PathLike] = ()
) -> dict[str, int]:
    """Write a generated dataset, in its task's official format, into the new folder `out`. Gives the split sizes.

    If it is stopped, the same call finishes it.
    """
    load_plugins(plugins)
    maker = construct(TASKS[task], options or {}, task)
    if options and "seed" in options:
        raise UsageError("give the seed with --seed N")
    if seed < 0:
        raise UsageError(f"the seed must be 0 or more, not {seed}")
    if type(maker).generate is Task.generate:
        raise UsageError(f"the task {task} has no generator")
    folder, order = Path(out), to_json([task, seed, sorted((options or {}).items())])
    with writing_to(folder, UNFINISHED):
        if (folder / UNFINISHED).exists() and read_text(folder / UNFINISHED) != order:
            raise UsageError(f"{out} holds the start of another dataset; choose an empty or new folder with --out")
        write_text(folder / UNFINISHED, order)
        try:
            sizes = maker.generate(folder, seed)
        except UsageError:
            if len(list(folder.glob("[!.]*"))) == 1:  # nothing was written, so any command may use the folder
                (folder / UNFINISHED).unlink()
            raise
        (folder / UNFINISHED).unlink()
    return sizes
