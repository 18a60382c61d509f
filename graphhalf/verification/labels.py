"""Giving samples their classes, from a table of file names or from an array."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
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
_CLASS_HEAD = re.compile("label|class|categor|target", re.IGNORECASE)
_REMEDY = "Give a file name and a class number on each row."


class Labelled(NamedTuple):
    samples: list[Sample]
    warnings: list[str]


class _Row(NamedTuple):
    line: int
    name: str
    label: int


def labelled(samples: Sequence[Sample], labels: Path | Array) -> Labelled:
    if not isinstance(labels, Path):
        return _in_order(samples, labels, "labels")
    if labels.suffix.lower() == ".npy":
        return _in_order(samples, load_arrays(labels)[""], str(labels))
    with explain_read_errors(labels):
        data = labels.read_bytes()
    with reraised_as(InputError, f"{labels} is no table of text ({{}}). Save it as CSV."):
        rows, warnings = _parse(unicodedata.normalize("NFKC", decode_text(data)), labels)
    matched = _by_name(samples, rows, labels)
    return Labelled(matched.samples, warnings + matched.warnings)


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
    return Labelled(matched, list(_doubts_on_order(samples, source)))


def _doubts_on_order(samples: Sequence[Sample], source: str) -> Iterator[str]:
    for first, second in pairwise(str(sample.file) for sample in samples if sample.file):
        if first < second and _with_padded_numbers(first) > _with_padded_numbers(second):
            yield (
                f"{source} is matched to the files in the order of their names as text, so "
                f"{first} comes before {second}. If it is in numeric order, give a CSV instead."
            )
            return


def _with_padded_numbers(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name)


def _parse(text: str, path: Path) -> tuple[list[_Row], list[str]]:
    """The separator is the one that gives most rows a class number."""
    tables = (dict(_cells(text, separator)) for separator in _SEPARATORS)
    table = max(
        tables, key=lambda t: sum(len(x) > 1 and any(map(_is_class, x)) for x in t.values())
    )
    header = []
    while table and not any(map(_is_class, table[first := min(table)])):
        header = table.pop(first)
    has_names = not all(_is_class(cell) for cells in table.values() for cell in cells if cell)
    if has_names and table[first] in (["0", "1"], ["", "0", "1"]):  # as pandas heads its columns
        header = table.pop(first)

    width = max(map(len, table.values()), default=0)
    table = {line: [*cells, *[""] * (width - len(cells))] for line, cells in table.items()}
    columns = [list(column) for column in zip(*table.values(), strict=True)]
    numbers = [x for x in columns if 2 * sum(map(_is_class, x)) > len(x)]
    if header[:1] == [""] and numbers[1:] and numbers[0] is columns[0]:  # row numbers, unheaded
        columns, numbers = columns[1:], numbers[1:]
    texts = [x for x in columns if x not in numbers and any(x)]
    if len(numbers) == 2 and not texts:  # files that are named by numbers
        repeats = [len(set(column)) < len(column) for column in numbers]
        is_class_first = repeats == [True, False] or (header and _CLASS_HEAD.match(header[0]))
        texts, numbers = ([column] for column in numbers[:: -1 if is_class_first else 1])
    if not (numbers and texts):
        raise InputError(f"{path} has no rows of labels with a class as a number. {_REMEDY}")
    if len(numbers) > 1:
        raise InputError(f"{path} has {len(numbers)} columns of numbers. Keep only the classes.")
    names = max(texts, key=lambda column: sum("." in cell for cell in column))

    rows, unread = [], []
    for line, name, cell in zip(table, names, numbers[0], strict=True):
        if name and _is_class(cell):
            rows.append(_Row(line, name, int(float(cell.replace(",", ".")))))
        else:
            unread.append(str(line))
    skipped = f"In {path}, these rows lack a name or a class number: {listed(unread)}."
    return rows, [skipped] * bool(unread)


def _cells(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for cells in ([cell.strip() for cell in row] for row in reader):
        if any(cells):
            yield reader.line_num, cells


def _is_class(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) and float(cell.replace(",", ".")).is_integer()


def _by_name(samples: Sequence[Sample], rows: Sequence[_Row], path: Path) -> Labelled:
    """A row names the file whose path has the longest end in common with it."""
    by_ending = defaultdict[tuple[str, ...], list[Path]](list)
    for file in dict.fromkeys(sample.file for sample in samples if sample.file):
        for spelling in {file, file.with_suffix("")}:
            for ending in _endings(str(spelling.absolute())):
                by_ending[ending].append(file)

    found, strays = dict[Path, tuple[int, _Row]](), []
    depths = {row: _depth(row, by_ending) for row in rows}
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
            strays.append(row)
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
    warnings = []
    if strays:
        named = listed([f"{row.name} (row {row.line})" for row in sorted(strays)])
        warnings.append(f"{path} names files that are not among the samples: {named}.")
    if lacking := [sample.name for sample in samples if sample.file not in found]:
        warnings.append(f"{path} has no row for {listed(lacking)}, so top-1 leaves them out.")
    labels = {file: (row.label,) for file, (_, row) in found.items()}
    return Labelled(
        [x._replace(labels=labels.get(x.file or Path(), ())) for x in samples], warnings
    )


def _depth(row: _Row, by_ending: Container[tuple[str, ...]]) -> int:
    return next((len(ending) for ending in _endings(row.name) if ending in by_ending), 0)


def _endings(name: str) -> list[tuple[str, ...]]:
    """Longest first. macOS stores accents apart from their letters, and spreadsheets do not."""
    parts = PurePosixPath(unicodedata.normalize("NFKC", name).replace("\\", "/")).parts
    return [parts[start:] for start in range(len(parts))]
