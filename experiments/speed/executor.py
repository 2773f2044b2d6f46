"""The batched executor against the reference one."""

from collections.abc import Iterator

import numpy as np
import torch

from nmn import Batch, Examples, Execution, Packed, Run, run_reference
from nmn.execution.values import select

from .runs import on_features, shuffled, start
from .timing import Bench, Measurement, paired, shared_note

_CLASSIC = {"task": "clevr", "modules": {"set": "classic"}, "layouts": "gold"}


def benchmarks(bench: Bench) -> Iterator[Measurement]:
    """Each module set at its published size. Questions in order come ten to an image; shuffled ones rarely share."""
    run, examples = start(bench, "shapes", None, "gold", task__images_per_question=128)
    for size, backward in ((16, False), (256, False), (256, True), (2048, False)):
        yield against_reference(f"classic, SHAPES, {size}", run, shuffled(examples, size), backward)
    light = {
        "classic": on_features(bench, _CLASSIC, (1024, 14, 14)),
        "n2nmn": on_features(bench, "clevr-n2nmn", (512, 10, 15)),
    }
    for name, (run, examples) in light.items():
        for backward in (False, True):
            yield against_reference(f"{name}, CLEVR, 256 in order", run, examples.take(range(256)), backward)
        yield against_reference(f"{name}, CLEVR, 256 shuffled", run, shuffled(examples, 256), backward=False)
        yield against_reference(f"{name}, CLEVR, 1,024 in order", run, examples.take(range(1024)), backward=False)
    for name in ("iep", "vector"):
        run, examples = on_features(bench, f"clevr-{name}", (1024, 14, 14), layouts="gold")
        yield against_reference(f"{name}, CLEVR, 80 in order", run, examples.take(range(80)), backward=False, repeats=3)


def against_reference(name: str, run: Run, examples: Examples, backward: bool, repeats: int = 15) -> Measurement:
    """Both start from layout trees and the stem's output. Type checks, packing and planning count against ours."""
    network = run.network()
    library, layouts = network.library, [layout for layout in examples.layouts or [] if layout]
    inputs, world_of = Batch(examples, run.device).worlds
    worlds = library.set.stem(inputs).detach()
    singles = [select(worlds, row).requires_grad_(backward) for row in np.arange(len(worlds))[:, None]]
    worlds.requires_grad_(backward)
    # A text vector of its own for each node that reads one, as a decoder gives.
    text = torch.randn(sum(layout.size for layout in layouts), network.strategy.text_size or 1, device=run.device)
    rows = iter(text[:, None])
    vectors = [{address: next(rows) for address, _ in layout.walk()} for layout in layouts]

    def batched() -> Execution:
        packed = Packed.of(library.grammar, layouts)
        packed = packed.with_text_rows(np.where(library.grammar.reads_text[packed.modules], np.arange(len(text)), -1))
        execution = Execution(library, worlds, packed, world_of, text, keep=False)
        finish(execution.values(np.arange(len(layouts))))
        return execution

    def reference() -> None:
        cases = zip(world_of, layouts, vectors, strict=True)
        finish(torch.cat([run_reference(library, singles[row], *rest).value for row, *rest in cases]))  # type: ignore[arg-type]

    def finish(roots: torch.Tensor) -> None:
        if backward:
            roots.sum().backward()

    with torch.set_grad_enabled(backward):
        note = shared_note(batched().plan)
        return paired(
            name + ", with backward" * backward, len(layouts), batched, "reference executor", reference, repeats, note
        )
