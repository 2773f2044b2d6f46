"""Commands that look at single questions and modules."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import nmn

from ..errors import UsageError
from ..writing import write_text
from .shared import Data, Device, Json, Plugins, print_json, results_only


def ask(
    run: Annotated[Path, Argument(help="A folder from 'nmn train'.")],
    question: Annotated[str | None, Argument(help="With --example, the default is that example's own.")] = None,
    image: Annotated[Path | None, Option(metavar="FILE", help="The picture to look at.")] = None,
    scene: Annotated[Path | None, Option(metavar="FILE", help="The scene to look at.")] = None,
    table: Annotated[Path | None, Option(metavar="FILE", help="The CSV file to look at.")] = None,
    graph: Annotated[Path | None, Option(metavar="FILE", help="The triples to look at.")] = None,
    example: Annotated[int | None, Option(metavar="N", help="Look at this example of a split, from 0.")] = None,
    data: Data = None,
    split: Annotated[str | None, Option(metavar="NAME")] = None,
    layout: Annotated[str | None, Option(metavar="TEXT", help="Use this layout, not the strategy's.")] = None,
    html: Annotated[Path | None, Option(metavar="FILE", help="Draw the steps on a page.")] = None,
    plugins: Plugins = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Answer one question, and show every step."""
    from ..outputs import check_outputs, guard_output
    from ..report.steps import answer_record, steps_table
    from ..report.terminal import show

    inputs = [path for path in (image, scene, table, graph) if path]
    with results_only():
        opened = nmn.Run.open(run, plugins or (), device)
        protected_paths = opened.list_protected_paths(split, data)
        check_outputs([html], inputs, protected_paths)
        answer = nmn.ask(
            opened,
            question,
            image=image,
            scene=scene,
            table=table,
            graph=graph,
            example=example,
            data=data,
            split=split,
            layout=layout,
        )
    if html:
        with guard_output(html, answer.files, protected_paths):
            write_text(html, nmn.answer_page(answer))
    if json:
        return print_json(answer_record(answer))
    said = "none: the layout failed on this world" if answer.answer is None else str(answer.answer)
    lines = {
        "question": answer.question,
        "answer": said + ("" if answer.probability is None else f" ({answer.probability:.1%})"),
        "truth": answer.truth,
        "layout": answer.layout and f"{answer.layout}  ({answer.layout_source})",
        "unknown": ", ".join(answer.unknown_words) + " (met too rarely in training, or never)"
        if answer.unknown_words
        else None,
    }
    print("\n".join(f"{name + ':':10}{text}" for name, text in lines.items() if text is not None))
    if answer.steps:
        print()
        show([steps_table(answer)])
    if answer.legend:
        print("", *answer.legend, sep="\n")


def layout(
    question: Annotated[str | None, Argument()] = None,
    file: Annotated[Path | None, Option(metavar="FILE", help="One question a line.")] = None,
    run: Annotated[Path | None, Option("--run", metavar="RUN", help="Use this run's strategy.")] = None,
    strategy: Annotated[str | None, Option("--layouts", metavar="NAME", help="Use this fixed strategy.")] = None,
    plugins: Plugins = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Give the layout of a question, or '-' where there is none."""
    from ..files import read_lines
    from ..syntax.tokens import check_question

    if (question is None) == (file is None):
        raise UsageError("give either a question in quotes or --file FILE")
    questions = [question or ""]
    if file is not None:
        lines = enumerate(read_lines(file), 1)
        questions = [check_question(line, f"{file}, line {number}: the question") for number, line in lines if line]
        if not questions:
            raise UsageError(f"{file} holds no questions; write one a line")
    with results_only():
        layouts = nmn.layout(questions, run, strategy=strategy, plugins=plugins or (), device=device)
    texts = [None if found is None else str(found) for found in layouts]
    if json:
        return print_json({"layouts": texts, "questions": questions})
    print("\n".join(text or "-" for text in texts))


def check(
    file: Annotated[Path, Argument(help="A Python file that defines modules.")],
    recipe: Annotated[str, Option(metavar="NAME", help="Gives the worlds and the other modules.")] = "shapes",
    data: Data = None,
    plugins: Plugins = None,
    device: Device = None,
    json: Json = False,
) -> None:
    """Try your modules: shapes, gradients and independence of rows."""
    with results_only():
        findings = nmn.check(file, recipe, data, plugins or (), device)
    sound = not any(finding.problems for finding in findings.values())
    if json:
        print_json({"ok": sound, "modules": {name: vars(finding) for name, finding in findings.items()}})
    else:
        for finding in findings.values():
            print(f"{'FAULT' if finding.problems else 'ok':6}{finding.signature}")
            print("".join(f"      - {problem}\n" for problem in finding.problems), end="")
    if not sound:
        raise Exit(2)


def list_registered(
    kind: Annotated[str, Argument(help="modules, layouts, tasks, models, objectives or recipes.")],
    plugins: Plugins = None,
    json: Json = False,
) -> None:
    """Show what is registered."""
    from ..report.tables import Table
    from ..report.terminal import show

    with results_only():
        rows = nmn.registered(kind, plugins or ())
    if json:
        return print_json({kind: rows})
    header = [key for key in rows[0] if key != "name" or "signature" not in rows[0]]
    show([Table("", header, [[row[key] for key in header] for row in rows], labels=len(header))])
