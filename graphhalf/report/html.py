"""The result of the main job as one self-contained page, with no script."""

import base64
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from importlib.resources import files

from graphhalf.precision.codecs import CODECS
from graphhalf.report import wording
from graphhalf.report.charts import bits_chart, budget_chart, range_chart, size_chart
from graphhalf.report.markup import Markup, tag
from graphhalf.results import Picture, ShrinkResult, Verification, WeightResult
from graphhalf.support.text import byte_size, counted, figure, percent, shape_text
from graphhalf.version import __version__

_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">"
)
_STRUCTURE = "everything else"


def render_report(
    result: ShrinkResult, command: str, failure: str | None, pictures: Sequence[Picture] = ()
) -> str:
    """Returns the page. `failure` says why the model was not written."""
    style = Markup(files(__package__).joinpath("report.css").read_text())
    head = tag("head", _HEAD, tag("title", f"graphhalf: {result.input}"), tag("style", style))
    footer = tag("footer", f"graphhalf {__version__}")
    body = tag("body", _sections(result, command, failure, pictures), footer)
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _sections(
    result: ShrinkResult, command: str, failure: str | None, pictures: Sequence[Picture]
) -> Iterator[Markup]:
    sizes = f"{byte_size(result.bytes_before)} → {byte_size(result.bytes_to_ship)}"
    yield tag(
        "h1", sizes, tag("small", f" {wording.share_of_the_original(result)}, {_error(result)}")
    )
    state = "" if result.written else " (not written)"
    yield tag("p", f"{result.input} → {result.output or 'no output'}{state}", class_="quiet")
    if failure:
        yield tag("p", tag("b", f"Failed: {failure}", class_="failed"))
    yield from (tag("p", line) for line in wording.other_sizes(result))
    yield tag("pre", command)
    yield tag("p", wording.opencv_states(result.opencv))
    yield from (
        tag("p", line, class_="warning") for line in wording.release_problems(result.opencv)
    )
    if result.opencv_line:
        yield tag("pre", (tag("div", line) for line in (*result.preprocessing, result.opencv_line)))
    yield from (tag("p", note) for note in result.notes)
    yield from (tag("p", warning, class_="warning") for warning in result.warnings)

    yield tag("h2", "Where the bytes went")
    yield _size_bars(result)
    if result.verification or not failure:
        yield tag("h2", "Verification")
        yield from _verification(result.verification, result.not_checked)
    yield from _pictures(pictures) if pictures else _most_changed(result.verification)
    if (budget := result.budget) and budget.curve:
        yield tag("h2", "What other budgets would buy")
        if budget.max_error is None:
            yield size_chart(budget, result.bytes_before)
        else:
            yield budget_chart(budget, budget.max_error, result.bytes_before)
        yield tag("h2", "Bits for each weight")
        yield bits_chart(result.weights)

    if result.repairs:
        yield tag("h2", "Repairs")
        yield tag("p", wording.repair_count(result))
        rows = [[tag("code", repair.node), repair.description] for repair in result.repairs]
        yield _table(["node", "repair"], rows, numbers=[])

    weights = sorted(result.weights, key=lambda weight: -weight.bytes_before)
    if measured := [weight for weight in weights if weight.min is not None]:
        yield tag("h2", "Weight ranges against the limits of float16")
        yield range_chart(measured)
    if guarded := [weight for weight in weights if weight.reason in wording.FOR_SAFETY]:
        yield tag("h2", "Kept wider for safety")
        yield _weight_table(guarded)
    if weights:
        yield tag("h2", f"All {counted(len(weights), 'weight')}, largest first")
        yield _weight_table(weights)


def _size_bars(result: ShrinkResult) -> Markup:
    before: Counter[str] = Counter()
    after: Counter[str] = Counter()
    for weight in result.weights:
        before[weight.storage] += weight.bytes_before
        after[weight.storage] += weight.bytes_after
    before[_STRUCTURE] = max(0, result.bytes_before - before.total())
    after[_STRUCTURE] = max(0, result.bytes_to_ship - after.total())
    parts = [p for p in (*sorted(CODECS, key=lambda n: CODECS[n].bits), _STRUCTURE) if p in before]
    widest = max(before.total(), after.total())

    def bar(label: str, sizes: Mapping[str, int]) -> Markup:
        pieces = (
            tag("i", class_=part.split()[0], style=f"width:{sizes[part] / widest:.3%}")
            for part in parts
        )
        return tag("div", tag("span", label), tag("div", pieces), class_="bar")

    legend = (
        tag(
            "li",
            tag("i", class_=part.split()[0]),
            f"{part if part == _STRUCTURE else f'weights now {part}'}: ",
            f"{byte_size(before[part])} → {byte_size(after[part])}",
        )
        for part in parts
    )
    return tag("div", bar("before", before), bar("after", after), tag("ul", legend))


def _error(result: ShrinkResult) -> str:
    worst = wording.worst_output(result.verification) if result.verification else None
    return f"error {percent(worst.worst_error)}" if worst else "error not measured"


def _verification(result: Verification | None, not_checked: str | None) -> Iterator[Markup]:
    if result is None:
        yield tag("p", not_checked or "", class_="warning")
        return
    kind = "passed" if wording.has_limits(result) else "measured"
    kind = kind if result.passed else "failed"
    yield tag("p", tag("b", wording.verdict(result), class_=kind))
    if rows := wording.check_rows(result):
        yield _table(wording.CHECK_HEADER, rows, numbers=wording.CHECK_FIGURES)
    yield from (
        tag("p", line) for line in (*wording.task_lines(result), *wording.accuracies(result))
    )
    yield from (tag("p", problem, class_="quiet") for problem in wording.runtime_problems(result))
    yield from (tag("p", warning, class_="warning") for warning in result.warnings)
    if result.blame:
        yield tag("p", wording.BLAME)
        yield tag("pre", wording.keep_flag(result))


def _pictures(pictures: Sequence[Picture]) -> Iterator[Markup]:
    def image(jpeg: bytes, caption: str) -> Markup:
        source = f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
        return tag("figure", tag("img", src=source, alt=caption), tag("figcaption", caption))

    yield tag("h2", "The samples that changed most")
    for picture in pictures:
        change = picture.change
        has_agreement = change.agreement is not None
        amount = (
            f"agreement {wording.share(change.agreement)}"
            if has_agreement
            else f"error {percent(change.error)}"
        )
        yield tag("p", tag("code", change.sample), f" {amount}")
        yield tag(
            "div", image(picture.before, "original"), image(picture.after, "shrunk"), class_="pair"
        )


def _most_changed(result: Verification | None) -> Iterator[Markup]:
    outputs = [x for check in (result.runtimes if result else ()) for x in check.outputs]
    worst = max(outputs, key=lambda x: (bool(x.agreement), x.relative_error or 0), default=None)
    if result and not result.random_input and worst and worst.most_changed:
        rows = [
            [tag("code", x.sample), percent(x.error), *map(_class, (x.class_before, x.class_after))]
            for x in worst.most_changed
        ]
        yield tag("h2", "The samples that changed most")
        header = ["sample", f"error of {worst.name}", "class before", "class after"]
        yield _table(header, rows, numbers=[1, 2, 3])


def _class(number: int | None) -> str:
    return "-" if number is None else str(number)


def _weight_table(weights: Sequence[WeightResult]) -> Markup:
    rows = [
        [
            tag("code", weight.name),
            shape_text(weight.shape),
            tag("span", tag("i", class_=weight.storage), weight.storage),
            str(weight.bits),
            byte_size(weight.bytes_before),
            byte_size(weight.bytes_after),
            f"{figure(weight.min)} to {figure(weight.max)}",
            percent(weight.rounding_error) if weight.rounding_error else "-",
            weight.detail,
        ]
        for weight in weights
    ]
    header = [
        "weight",
        "shape",
        "storage",
        "bits",
        "before",
        "after",
        "range",
        "rounding",
        "reason",
    ]
    return _table(header, rows, numbers=[3, 4, 5, 6, 7])


def _table(
    header: Sequence[str], rows: Sequence[Sequence[str]], numbers: Collection[int]
) -> Markup:
    def row(cell: str, texts: Sequence[str]) -> Markup:
        kinds = ({"class_": "number"} if column in numbers else {} for column in range(len(texts)))
        return tag("tr", (tag(cell, text, **kind) for text, kind in zip(texts, kinds, strict=True)))

    body = tag("tbody", (row("td", texts) for texts in rows))
    return tag("div", tag("table", tag("thead", row("th", header)), body), class_="scroll")
