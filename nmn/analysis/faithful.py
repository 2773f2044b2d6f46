"""Do the modules do what their names say? And which is to blame for a wrong answer?"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..devices import without_tf32
from ..errors import UsageError
from ..evaluation.ask import Answer, explain
from ..evaluation.evaluate import answer_all
from ..execution.trace import Chosen, Step
from ..files import PathLike
from ..report.pages import Case
from ..run import Run, open_run
from ..tasks.examples import Examples
from .findings import Findings, percent, table_of
from .oracle import Oracle
from .samples import sample
from .steps import Compared, Traced, trace_all

_SHOWN = 12
_CAPTION = (
    "Percent of steps that give what the exact executor does; and the same among steps with nothing wrong below them."
    " An attention is right if the things above its module's threshold are exactly the true ones. The threshold is the"
    " one that best fits these examples. Overlap is the mean intersection over union."
)


@torch.no_grad()
@without_tf32()
def faithfulness(run: Run | PathLike, examples: Examples | None = None, *, count: int = 1000) -> Findings:
    """Set each step against the exact executor's on the true world, for `count` of the examples or of the run's split.

    A wrong answer is blamed on the layout if the exact executor fails with it too; on perception if the network is
    right when shown the true world; and otherwise on the first wrong step.
    """
    run = open_run(run)
    examples = sample(run, examples, count)
    oracle = Oracle(run.task, examples)
    traces = list(trace_all(run, examples, oracle))
    if not any(own.steps for own in traces):
        raise UsageError(f"no layout of {run.folder} has a meaning in the {oracle.truth.modules} modules")
    thresholds = _judge_attentions([step for own in traces for step in own.steps])
    by_module, by_word = _tally(traces, lambda node: node.module), _tally(traces, lambda node: node.call)
    for module, threshold in thresholds.items():
        by_module[module]["threshold"] = threshold
    blamed = _blame(run, examples, oracle, traces)
    counts = Counter(blamed.values())
    shares = {cause: {"answers": n, "percent": 100 * n / len(blamed)} for cause, n in counts.most_common()}
    results = {"run": str(run.folder), "split": examples.name, "examples": len(examples), "wrong_answers": len(blamed)}
    results |= {"by_module": by_module, "by_word": by_word, "blame": shares}
    results |= {"blamed": [{"id": examples.ids[row], "cause": cause} for row, cause in blamed.items()]}
    tables = [
        table_of(f"Faithfulness on {len(examples):,} examples of {examples.name}", "module", by_module, _CAPTION),
        table_of(f"Blame for {len(blamed):,} wrong answers", "cause", shares),
        table_of("By word", "call", {call: own for call, own in by_word.items() if call not in by_module}),
    ]
    faults = [(row in blamed, sum(not step.right for step in own.steps)) for row, own in enumerate(traces)]
    worst = [row for row in sorted(range(len(traces)), key=faults.__getitem__, reverse=True) if any(faults[row])]
    shown = list({examples.questions[row]: row for row in reversed(worst) if traces[row].exact_steps}.values())
    shown.sort(key=faults.__getitem__, reverse=True)
    cases = [_case(run, examples, oracle, row, traces[row], blamed.get(row)) for row in shown[:_SHOWN]]
    return Findings("faithfulness", results, [table for table in tables if table.rows], cases)


def _judge_attentions(steps: Sequence[Compared]) -> dict[str, float]:
    """Modules differ in how bright they call 'here', so each has the threshold that misjudges the fewest things."""
    groups, thresholds = defaultdict(list), {}
    for step in steps:
        if step.scores is not None and step.members is not None:
            groups[step.node.module].append((step, step.scores, step.members))
    for module, own in groups.items():
        scores = np.concatenate([step_scores for _, step_scores, _ in own])
        members = np.concatenate([step_members for _, _, step_members in own])
        levels, places = np.unique(scores, return_inverse=True)
        cuts = np.concatenate([[levels[0] - 1], (levels[:-1] + levels[1:]) / 2, [levels[-1]]])
        thresholds[module] = float(cuts[np.append(0, np.bincount(places, 2 * members - 1).cumsum()).argmin()])
        for step, attended, wanted in own:
            chosen = attended > thresholds[module]
            step.right = bool((chosen == wanted).all())
            step.overlap = 1.0 if step.right else (chosen & wanted).sum() / (chosen | wanted).sum()
    return thresholds


def _tally(traces: Sequence[Traced], name_of: Callable[[Any], str]) -> dict[str, dict[str, Any]]:
    groups = defaultdict(list)
    for own in traces:
        wrong = [step.address for step in own.steps if not step.right]
        for step in own.steps:
            spoiled = any(len(a) > len(step.address) and a[: len(step.address)] == step.address for a in wrong)
            groups[name_of(step.node)].append((step, spoiled or own.is_blind_below(step)))
    return {
        name: {
            "steps": len(steps),
            "right": percent([step.right for step, _ in steps]),
            "from_right_inputs": percent([step.right for step, spoiled in steps if not spoiled]),
            "overlap": percent([step.overlap for step, _ in steps if step.overlap is not None]),
        }
        for name, steps in sorted(groups.items())
    }


def _blame(run: Run, examples: Examples, oracle: Oracle, traces: Sequence[Traced]) -> dict[int, str]:
    """The cause of each wrong answer, by example."""
    truths, network = examples.answers or [own.exact_answer for own in traces], run.network()

    def is_right(answer: Any, row: int) -> bool:
        return answer is not None and truths[row] is not None and run.task.score([answer], [truths[row]])[0] == 1

    wrong = [row for row, own in enumerate(traces) if not is_right(own.answer, row)]
    shown_truth = dict.fromkeys(wrong)
    if wrong and network.library.set.reads_true_worlds:
        shown_truth |= zip(wrong, answer_all(run, network.translated(oracle.examples.take(wrong))).answers, strict=True)

    def cause(row: int) -> str:
        if not is_right(traces[row].exact_answer, row):
            return "layout"
        if is_right(shown_truth[row], row):
            return "perception"
        step = next(step for step in traces[row].steps if not step.right)
        return "at or below " * traces[row].is_blind_below(step) + step.node.module

    return {row: cause(row) for row in wrong}


def _case(run: Run, examples: Examples, oracle: Oracle, row: int, traced: Traced, cause: str | None) -> Case:
    ours = explain(run, run.network().translated(examples.take([row])))
    boxes = oracle.truth.boxes(int(examples.world_ids[row]))

    def drawn(step: Step) -> Step:
        if boxes is None or step.value is None or not step.address or step.type not in oracle.truth.sets:
            return step
        return replace(step, value=Chosen(np.isin(np.arange(len(boxes)), step.value[0]).astype(float), boxes))

    exact = Answer(ours.question, traced.exact_answer, steps=list(map(drawn, traced.exact_steps.values())))
    wrong = ", ".join(step.node.call for step in traced.steps if not step.right)
    about = f"{examples.ids[row]} · wrong steps: {wrong or 'none'}" + f" · blamed: {cause}" * bool(cause)
    arms: Any = {"network": (ours, float(cause is None)), "exact executor": (exact, float(cause != "layout"))}
    return Case(about, ours.question, ours.truth, arms)
