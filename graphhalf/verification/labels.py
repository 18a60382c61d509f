"""Giving samples their classes, from a table of file names or from an array."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from graphhalf.errors import InputError, reraised_as
from graphhalf.precision.floats import Array
from graphhalf.support.files import decode_text, explain_read_errors
from graphhalf.support.text import counted, listed, shape_text
from graphhalf.verification.samples import Sample, load_arrays

_SEPARATORS = "\t;,|: "
# 1.000 could be one or a thousand.
_NUMBER = re.compile(r"\+?\d{1,9}(?![.,]000$)([.,]\d+)?(e[-+]?0?\d)?", re.ASCII | re.IGNORECASE)
_CLASS_HEAD = re.compile(
    r"((true|ground.?truth|gt)[ _.-]?)?(label|class|category|target)(e?s)?"
    r"([ _.-]?(label|id|idx|index|no|nr|num|number))?|ground.?truth|gt|y|y.true",
    re.IGNORECASE,
)
_FILE_HEAD = re.compile("file|path|image|img|photo", re.IGNORECASE)
_REMEDY = "Give a file name and a class number on each row."


class Labelled(NamedTuple):
    """The samples with their classes, and warnings about rows or samples that had no match."""

    samples: list[Sample]
    warnings: list[str]


class _Row(NamedTuple):
    line: int
    name: str
    label: int | None
    """None if the row has no class number."""


def labelled(samples: Sequence[Sample], labels: Path | Array) -> Labelled:
    """Gives each sample its class, and refuses labels that could be read in two ways."""
    if not isinstance(labels, Path):
        return _in_order(samples, labels, "labels")
    if labels.suffix.lower() == ".npy":
        return _in_order(samples, load_arrays(labels)[""], str(labels))
    with explain_read_errors(labels):
        data = labels.read_bytes()
    encoding = f"{labels} is not in the encoding UTF-8 or UTF-16 ({{}}). Save it as CSV in UTF-8."
    with reraised_as(InputError, encoding):
        text = unicodedata.normalize("NFKC", decode_text(data, errors="strict"))
    by_ending = _files_by_ending(samples)
    with reraised_as(InputError, f"{labels} is not a text table ({{}}). Save it as CSV."):
        rows = _parse(text, labels, by_ending)
    return _by_name(samples, rows, labels, by_ending)


def _in_order(samples: Sequence[Sample], labels: Array, source: str) -> Labelled:
    is_number = labels.dtype.kind in "biuf"
    if labels.ndim == 2 and labels.shape[1] > 1 and is_number:
        is_one_hot = np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()
        labels = labels.argmax(axis=1) if is_one_hot else labels
    if (
        not is_number
        or labels.squeeze().ndim > 1
        or not ((labels >= 0) & (labels < 2**31) & (labels == np.rint(labels))).all()
    ):
        raise InputError(
            f"{source} holds {shape_text(labels.shape)} of {labels.dtype}. "
            "Give one class number for each sample, from 0 up."
        )
    batch = max((len(x) for x in samples[0].read().values() if x.ndim > 1), default=1)
    if labels.size not in (len(samples), len(samples) * batch):
        raise InputError(
            f"{source} has {counted(labels.size, 'label')}, but --samples has {len(samples):,}. "
            "Give one for each, in the same order."
        )
    rows = labels.astype(int).reshape(len(samples), -1).tolist()
    matched = [x._replace(labels=(*row,)) for x, row in zip(samples, rows, strict=True)]
    _check_order(samples, source)
    return Labelled(matched, [])


def _check_order(samples: Sequence[Sample], source: str) -> None:
    """Refuses files that come in the order of their names as text, if that is not numeric order."""
    files = (str(x.file) if x.file else re.sub(r"(\[\d+\])+$", "", x.name) for x in samples)
    for first, second in pairwise(files):
        padded = (Path(_with_padded_numbers(name)) for name in (first, second))
        if Path(first) < Path(second) and next(padded) > next(padded):
            raise InputError(
                f"The order of {source} is ambiguous: {first} comes before {second} as text, but "
                "after it by number. Give --labels a table with a file name and a class on each "
                "row, or pad the numbers in the names with zeros."
            )


def _with_padded_numbers(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def _parse(text: str, path: Path, by_ending: Container[tuple[str, ...]]) -> list[_Row]:
    """Reads a table, whose separator is the one that gives most rows a class number."""
    tables = (dict(_cells(text, separator)) for separator in _SEPARATORS)
    table = max(
        tables, key=lambda t: sum(len(x) > 1 and any(map(_is_class, x)) for x in t.values())
    )

    def count_samples(cells: Sequence[str]) -> int:
        return sum(bool(_depth(cell, by_ending)) for cell in set(cells))

    header: list[str] = []
    while table:
        cells = table[first := min(table)]
        is_header = any(map(_CLASS_HEAD.fullmatch, cells)) and len(cells) > 1
        names_a_sample = count_samples([cell for cell in cells if "." in cell])
        if names_a_sample or (any(map(_is_class, cells)) and (header or not is_header)):
            break
        del table[first]
        if is_header or len(header) < 2 or not any(map(_CLASS_HEAD.fullmatch, header)):
            header = cells  # but not a row of units below the header
    has_names = not all(_is_class(cell) for cells in table.values() for cell in cells if cell)
    if has_names and table[first] in (["0", "1"], ["", "0", "1"]):  # as pandas heads its columns
        header = table.pop(first)

    width = max(map(len, [header, *table.values()]))
    table = {line: [*cells, *[""] * (width - len(cells))] for line, cells in table.items()}
    columns = [list(column) for column in zip(*table.values(), strict=True)]
    if any(map(any, columns[len(header) : len(header) + 1])):
        header = _aligned(header, columns)
    heads = dict(enumerate(header[: len(columns)]))
    if any(map(_CLASS_HEAD.fullmatch, heads.values())):
        classes = _column_headed_as_class(heads, columns, path)
        names = _column_of_names(heads, columns, classes, count_samples, path)
    else:
        names, classes = _columns_by_content(header, columns, path)
    return [
        _Row(line, name, int(float(cell.replace(",", "."))) if _is_class(cell) else None)
        for line, name, cell in zip(table, names, classes, strict=True)
    ]


def _aligned(header: list[str], columns: Sequence[list[str]]) -> list[str]:
    """Aligns a header that is shorter than its rows, as R writes one above row numbers."""
    is_numbered = columns[0] == [str(number + 1) for number in range(len(columns[0]))]
    if len(header) < 2:  # a title
        return []
    return ["", *header] if is_numbered and len(header) + 1 == len(columns) else header


def _column_headed_as_class(
    heads: Mapping[int, str], columns: Sequence[list[str]], path: Path
) -> list[str]:
    named = [n for n, head in heads.items() if _CLASS_HEAD.fullmatch(head)]
    numbered = [n for n in named if _holds_classes(columns[n])]
    if not numbered:
        example = next(cell for cell in columns[named[0]] if not _is_class(cell))
        raise InputError(
            f"{path}: the column {heads[named[0]]} holds '{example}', which is not a class number. "
            "Number the classes as the model does, from 0."
        )
    if any(columns[n] != columns[numbered[0]] for n in numbered):
        raise InputError(
            f"{path}: the classes could be in {listed([heads[n] for n in numbered])}. "
            "Keep only one of those columns."
        )
    return columns[numbered[0]]


def _column_of_names(
    heads: Mapping[int, str],
    columns: Sequence[list[str]],
    classes: list[str],
    count_samples: Callable[[Sequence[str]], int],
    path: Path,
) -> list[str]:
    """Returns the column that names the samples. Row numbers can match their names by chance."""
    ranked = []
    for n, column in enumerate(columns):
        if column is not classes and any(column):
            head, is_text = heads.get(n, ""), not _holds_classes(column)
            is_named = bool(_FILE_HEAD.search(head))
            count = count_samples(column)
            likelihood = (is_text and count > 0, is_named, bool(head), count)
            ranked.append((likelihood, column))
    if not ranked:
        raise InputError(f"{path} has no column of file names. {_REMEDY}")
    best, names = max(ranked)
    if best[-1] and any(each == best and column != names for each, column in ranked):
        raise InputError(f"{path} has several columns that name the samples. Keep only one.")
    return names


def _columns_by_content(
    header: Sequence[str], columns: Sequence[list[str]], path: Path
) -> tuple[list[str], list[str]]:
    """Returns the names and the classes of a table in which no column is called the label."""
    numbers = [x for x in columns if _holds_classes(x)]
    if header and not header[0] and numbers[1:] and numbers[0] is columns[0]:  # row numbers
        columns, numbers = columns[1:], numbers[1:]
    texts = [x for x in columns if x not in numbers and any(x)]
    if len(numbers) == 2 and not texts:  # files that are named by numbers
        is_class_first = [len(set(column)) < len(column) for column in numbers] == [True, False]
        is_class_first |= bool(header and _CLASS_HEAD.match(header[0]))
        if is_class_first:
            numbers.reverse()
        texts, numbers = numbers[:1], numbers[1:]
    if not (numbers and texts):
        raise InputError(f"{path} has no rows of labels with a class as a number. {_REMEDY}")
    remedy = "Give the column of classes the header 'label', or remove the other columns."
    if len(numbers) > 1:
        raise InputError(f"{path} has {len(numbers)} columns of numbers. {remedy}")
    # The classes may be the words in another column, and the numbers a fold or a size.
    if len(texts) > 1 and len(heads := [head for head in header if head]) > 2:
        raise InputError(f"{path} does not say which of {listed(heads)} is the class. {remedy}")
    return max(texts, key=lambda column: sum("." in cell for cell in column)), numbers[0]


def _holds_classes(column: Sequence[str]) -> bool:
    return 2 * sum(map(_is_class, column)) > sum(map(bool, column))


def _cells(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for cells in ([cell.strip() for cell in row] for row in reader):
        if any(cells):
            yield reader.line_num, cells


def _is_class(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) and float(cell.replace(",", ".")).is_integer()


def _files_by_ending(samples: Sequence[Sample]) -> dict[tuple[str, ...], list[Path]]:
    """Indexes the samples' files by each tail of their paths, with and without the suffix."""
    by_ending = defaultdict[tuple[str, ...], list[Path]](list)
    for file in dict.fromkeys(sample.file for sample in samples if sample.file):
        for variant in {file, file.with_suffix("")}:
            for ending in _endings(str(variant.absolute())):
                by_ending[ending].append(file)
    return dict(by_ending)


def _by_name(
    samples: Sequence[Sample],
    rows: Sequence[_Row],
    path: Path,
    by_ending: Mapping[tuple[str, ...], list[Path]],
) -> Labelled:
    """Gives each row's class to the file whose path has the longest tail in common with it."""
    found, unmatched = dict[Path, tuple[int, _Row]](), []
    depths = {row: _depth(row.name, by_ending) for row in rows}
    if max(depths.values(), default=0) > 1:  # the folders are real, so another one means no match
        depths |= {row: 0 for row in rows if depths[row] == 1 < len(_endings(row.name))}
    for row, depth in sorted(depths.items(), key=lambda pair: -pair[1]):
        files = by_ending[_endings(row.name)[-depth]] if depth else []
        if len(files) > 1 and depth == len(_endings(row.name)):
            raise InputError(
                f"{path}, row {row.line}: {row.name} could be {files[0]} or {files[1]}. "
                "Put the folder before each name."
            )
        closest, other = found.setdefault(files[0], (depth, row)) if len(files) == 1 else (0, row)
        if not depth or closest != depth:
            unmatched.append(row)
        elif row.label is None:
            raise InputError(
                f"{path}, row {row.line}: {row.name} has no class as a whole number from 0 up. "
                "Give it one, or remove the row."
            )
        elif other.label != row.label:
            raise InputError(
                f"{path}: rows {other.line} and {row.line} give {files[0]} the classes "
                f"{other.label} and {row.label}. Keep one of them."
            )
    if not found:
        raise InputError(
            f"{path} names none of the samples: it has {listed([row.name for row in rows], 2)}, "
            f"and they are {listed([sample.name for sample in samples], 2)}. {_REMEDY} "
            "For a batch in one file, give a .npy of labels."
        )
    warnings, lacking = [], [sample.name for sample in samples if sample.file not in found]
    unmatched = sorted(row for row in unmatched if row.label is not None)  # the rest are remarks
    if lacking and (nameless := [row for row in unmatched if not row.name]):
        raise InputError(f"{path}, row {nameless[0].line}: a class has no file name. {_REMEDY}")
    if named := [f"{row.name} (row {row.line})" for row in unmatched if row.name]:
        warnings.append(f"{path} names files that are not among the samples: {listed(named)}.")
    if lacking:
        warnings.append(f"{path} has no row for {listed(lacking)}, so top-1 leaves them out.")
    labels = {file: (row.label,) for file, (_, row) in found.items() if row.label is not None}
    return Labelled(
        [x._replace(labels=labels.get(x.file or Path(), ())) for x in samples], warnings
    )


def _depth(name: str, by_ending: Container[tuple[str, ...]]) -> int:
    return next((len(ending) for ending in _endings(name) if ending in by_ending), 0)


def _endings(name: str) -> list[tuple[str, ...]]:
    """Returns the tails of a path, the longest first.

    They are normalized, as macOS splits accents.
    """
    parts = PurePosixPath(unicodedata.normalize("NFKC", name).replace("\\", "/")).parts
    return [parts[start:] for start in range(len(parts))]
