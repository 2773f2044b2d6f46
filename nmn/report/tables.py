"""Figures as tables of text, which the terminal and the pages both show."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Table:
    """Rows of text. The first `labels` columns are words, and the rest numbers."""

    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 1
    caption: str = ""


def comparison_tables(results: Mapping[str, Any]) -> list[Table]:
    """The tables of a comparison, from what results.json holds."""
    arms, interval = results["arms"], results["interval"]
    percent = f"{interval['percent']}% interval"
    main = [
        [
            name + (f" ({arm['role']})" if arm["role"] else ""),
            _number(arm["accuracy"]),
            _range(arm["interval"]),
            _range([min(arm["accuracy_by_seed"]), max(arm["accuracy_by_seed"])]) if len(arm["seeds"]) > 1 else "-",
            _number(arm["exact_match"]),
            "-" if arm["role"] == "floor" else _number(arm["invalid_layouts"]).removesuffix(".0"),
            f"{arm['train_seconds']:,.0f} s",
        ]
        for name, arm in arms.items()
    ]
    counts = {len(arm["seeds"]) for arm in arms.values()}
    seeds = " or ".join(map(str, sorted(counts))) + (" seed" if counts == {1} else " seeds")
    caption = f"Means over {seeds}. Intervals resample the {interval['units']:,} distinct {interval['unit']}s."
    if ceilings := [arm["answer_ceiling"] for arm in arms.values() if arm["answer_ceiling"] not in (None, 100)]:
        caption += f" Answers outside the training vocabulary count as wrong, so {max(ceilings):.1f} is the most."
    caption += "".join(f" Arm {name} is left out, as {reason}." for name, reason in results["skipped"].items())
    pairs = [
        [
            f"{pair['arm']} - {pair['minus']}",
            f"{pair['difference']:+.1f}",
            "{:+.1f} to {:+.1f}".format(*pair["interval"]),
        ]
        for pair in results["differences"]
    ]
    settings = [[name, _settings(arm["settings"])] for name, arm in arms.items()]
    return [
        Table(
            f"Accuracy on {results['task']} {results['split']} ({results['questions']:,} questions), in percent",
            [
                "arm",
                "accuracy",
                percent,
                "range of seeds",
                "exact layouts",
                "invalid layouts",
                "training",
            ],
            main,
            caption=caption,
        ),
        *_breakdowns(arms, digits=1),
        Table("Paired differences, in points", ["arms", "difference", percent], pairs),
        Table(
            "What differs between the arms",
            ["arm", "settings"],
            settings,
            labels=2,
            caption="All else is shared: data, seeds, budget and the modules' initial weights. No trained weight is.",
        ),
    ]


def evaluation_tables(summaries: Sequence[Mapping[str, Any]]) -> list[Table]:
    """The tables of one evaluation or several, from their summaries."""
    columns = {
        "run": ("run", str),
        "split": ("split", str),
        "questions": ("questions", "{:,}".format),
        "accuracy": ("accuracy", lambda value: _number(value, 2)),
        "answer_ceiling": ("vocabulary ceiling", lambda value: _number(value, 2)),
        "exact_match": ("exact layouts", _number),
        "invalid_layouts": ("invalid layouts", "{:,}".format),
        "failed_layouts": ("failed layouts", "{:,}".format),
        "questions_per_second": ("questions/s", "{:,.0f}".format),
    }
    shown: dict[str, Any] = {key: column for key, column in columns.items() if key in summaries[0]}
    rows = [[spell(summary[key]) for key, (_, spell) in shown.items()] for summary in summaries]
    varying = [key for key in ("run", "split") if len({summary.get(key) for summary in summaries}) > 1]
    named = {", ".join(summary[key] for key in varying) or "accuracy": summary for summary in summaries}
    main = Table("", [heading for heading, _ in shown.values()], rows, labels=1 + ("run" in shown))
    return [main, *_metrics(named), *_breakdowns(named)]


def _metrics(columns: Mapping[str, Mapping[str, Any]]) -> list[Table]:
    own = [figures.get("metrics", {}) for figures in columns.values()]
    rows = [
        [name, *("not computed" if metrics.get(name) is None else _number(metrics[name], 2) for metrics in own)]
        for name in dict.fromkeys(name for metrics in own for name in metrics)
    ]
    return (
        [Table("The benchmark's other figures", ["figure", *(columns if len(own) > 1 else ["value"])], rows)]
        if rows
        else []
    )


def _breakdowns(columns: Mapping[str, Mapping[str, Any]], digits: int = 2) -> list[Table]:
    tables = []
    kinds = {"by_type": ("By type", "type"), "by_layout_size": ("By size of the gold layout", "nodes")}
    for key in dict.fromkeys(key for figures in columns.values() for key in figures if key.startswith("by_")):
        words = key.removeprefix("by_").replace("_", " ")
        title, heading = kinds.get(key, (f"By {words}", words))
        groups = dict.fromkeys(group for figures in columns.values() for group in figures.get(key, ()))
        rows = [
            [group, *(_number(figures.get(key, {}).get(group), digits) for figures in columns.values())]
            for group in groups
        ]
        tables += [Table(title, [heading, *columns], rows)] if rows else []
    return tables


def _number(value: float | None, digits: int = 1) -> str:
    return "-" if value is None else f"{value:,.{digits}f}"


def _range(bounds: Sequence[float]) -> str:
    return "{:.1f}-{:.1f}".format(*bounds)


def _settings(settings: Mapping[str, Any]) -> str:
    """Each named part with its options in brackets, as in 'layouts=policy (max_size=7)'."""
    spelled = {key: value if isinstance(value, str) else json.dumps(value) for key, value in settings.items()}
    parts = []
    while part := min((key.removesuffix(".name") for key in spelled if key.endswith(".name")), default=None):
        name = spelled.pop(f"{part}.name")
        options = [f"{key[len(part) + 1 :]}={spelled.pop(key)}" for key in [*spelled] if key.startswith(f"{part}.")]
        parts.append(f"{part}={name}" + f" ({', '.join(options)})" * bool(options))
    return "; ".join([*parts, *(f"{key}={value}" for key, value in spelled.items())])
