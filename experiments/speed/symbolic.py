"""The symbolic set against a plain Python interpreter over lists of objects."""

import json
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nmn import Batch
from nmn.tasks.clevr.functions import ATTRIBUTES
from nmn.tasks.clevr.generator import Settings, write_dataset

from .runs import start
from .timing import Bench, Measurement, paired

Step = Callable[[dict[str, Any], list[Any], list[str]], Any]  # of a scene, the inputs and the literals


def _steps_for(a: str) -> dict[str, Step]:
    return {
        f"filter_{a}": lambda scene, x, words: [n for n in x[0] if scene["objects"][n][a] == words[0]],
        f"query_{a}": lambda scene, x, _: scene["objects"][x[0]][a],
        f"same_{a}": lambda s, x, _: [
            n for n, o in enumerate(s["objects"]) if o[a] == s["objects"][x[0]][a] and n != x[0]
        ],
        f"equal_{a}": lambda _, x, __: x[0] == x[1],
    }


_STEPS: dict[str, Step] = {
    "scene": lambda scene, *_: list(range(len(scene["objects"]))),
    "unique": lambda _, x, __: x[0][0],
    "relate": lambda scene, x, words: scene["relationships"][words[0]][x[0]],
    "intersect": lambda _, x, __: [n for n in x[0] if n in x[1]],
    "union": lambda _, x, __: sorted({*x[0], *x[1]}),
    "count": lambda _, x, __: len(x[0]),
    "exist": lambda _, x, __: len(x[0]) > 0,
    "equal_integer": lambda _, x, __: operator.eq(*x),
    "less_than": lambda _, x, __: operator.lt(*x),
    "greater_than": lambda _, x, __: operator.gt(*x),
    **{name: step for attribute in ATTRIBUTES for name, step in _steps_for(attribute).items()},
}


def interpret(program: list[dict[str, Any]], scene: dict[str, Any]) -> Any:
    """The value of a program's last step."""
    values: list[Any] = []
    for node in program:
        values.append(_STEPS[node["function"]](scene, [values[n] for n in node["inputs"]], node["value_inputs"]))
    return values[-1]


def benchmarks(bench: Bench) -> Iterator[Measurement]:
    """Each side starts from what its reader gives. Ours includes the type check, planning and spelling the answers."""
    folder = bench.folder / "many-scenes"
    write_dataset(folder, Settings({"val": 2000}, 10, (3, 10), (32, 48), seed=9), render=False)
    for data in dict.fromkeys([bench.programs(), folder]):
        run, examples = start(bench, "clevr", data, "gold")
        records, scenes = (
            json.loads(path.read_bytes())[key]
            for path, key in zip(examples.files, ("questions", "scenes"), strict=True)
        )
        by_index = {scene["image_index"]: scene for scene in scenes}
        for count in [256, 2500] if data != folder else [20_000]:
            batch, some = Batch(examples.take(np.arange(count)), run.device, traced=False), records[:count]
            yield paired(
                f"symbolic, {count:,} at once",
                count,
                lambda: run.model(batch.blind(keep_layouts=True)).output,  # noqa: B023
                "Python interpreter",
                lambda: [interpret(q["program"], by_index[q["image_index"]]) for q in some],  # noqa: B023
                repeats=9,
                note="nothing shared",
            )
