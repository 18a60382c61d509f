"""Converting a checkpoint, from the options to the result."""

import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import get_args

from graphhalf.checkpoint.catalog import Catalog, read_catalog
from graphhalf.checkpoint.locating import name_with_step
from graphhalf.checkpoint.ownership import check_replaceable
from graphhalf.checkpoint.reading import Reader
from graphhalf.checkpoint.results import CheckpointDtype, CheckpointResult, ConvertedVariable
from graphhalf.checkpoint.roles import find_shadows, short_name
from graphhalf.checkpoint.storing import Converter, Rules
from graphhalf.checkpoint.writing import write_checkpoint
from graphhalf.errors import InputError, OutputError, UsageError, did_you_mean
from graphhalf.support.arguments import check_type
from graphhalf.support.files import StrPath, as_path, explain_write_errors, same_file
from graphhalf.support.globs import unmatched_warnings
from graphhalf.support.progress import Progress, no_progress
from graphhalf.support.text import counted, listed

DTYPES: tuple[CheckpointDtype, ...] = get_args(CheckpointDtype)

_LEFT_AS_IT_WAS = ("overflow", "underflow", "non_finite", "unsupported", "inexact")


def convert_checkpoint(
    input: StrPath,
    output: StrPath | None = None,
    *,
    dtype: CheckpointDtype = "float16",
    source_dtype: CheckpointDtype | None = None,
    keep: Sequence[str] = (),
    drop_optimizer: bool = False,
    per_tensor: bool = False,
    dry_run: bool = False,
    progress: Progress = no_progress,
    overwrite: bool = False,
) -> CheckpointResult:
    """Writes a checkpoint to the folder `output`, with its weights converted to `dtype`.

    `input` is a folder, a prefix or any of a checkpoint's files, and is never changed.
    `source_dtype` limits the conversion to weights of that type. Variables that match a glob in
    `keep` are neither converted nor dropped. Only with `overwrite` is a checkpoint replaced, or
    displaced as its folder's latest, that graphhalf did not make from the same source folder.
    """
    check_type("keep", keep, str | Sequence[str])
    for name, flag in {"drop_optimizer": drop_optimizer, "overwrite": overwrite}.items():
        check_type(name, flag, bool)
    globs = (keep,) if isinstance(keep, str) else tuple(keep)
    rules = Rules(dtype, source_dtype, globs, drop_optimizer, per_tensor)
    _check_rules(rules)
    if output is None and not dry_run:
        raise UsageError("Name a folder for the result with --output, or add --dry-run.")
    catalog = read_catalog(input)
    _check_source(catalog, rules)
    prefix = None if output is None else _output_prefix(catalog, as_path(output, "output"))
    if prefix and not overwrite:
        with explain_write_errors(prefix):
            check_replaceable(prefix, catalog)

    reader = Reader(catalog)
    scale_keys = {entry.name for entry in catalog.scales.values()}  # they follow their kernels
    variables = [variable for name, variable in catalog.variables.items() if name not in scale_keys]
    converted, done, total = [], 0, sum(variable.bytes for variable in variables)
    output_files = None if dry_run or prefix is None else write_checkpoint(prefix, catalog.prefix)
    with output_files or nullcontext() as writer:
        converter = Converter(reader, writer, rules)
        for variable in reader.reading_ahead(variables):
            progress("Converting", done, total)
            converted.append(converter.convert(variable))
            done += variable.bytes
    return CheckpointResult(
        input=catalog.prefix,
        output=prefix,
        dtype=dtype,
        dry_run=dry_run,
        bytes_before=sum(variable.bytes_before for variable in converted),
        bytes_after=sum(variable.bytes_after for variable in converted),
        variables=tuple(converted),
        warnings=(*_warnings(catalog, converted, rules), *converter.warnings),
    )


def _check_rules(rules: Rules) -> None:
    for dtype in (rules.dtype, rules.source_dtype or rules.dtype):
        if not isinstance(dtype, str) or dtype not in DTYPES:
            raise UsageError(
                f"A checkpoint's weights are one of {', '.join(DTYPES)}, not {dtype!r}."
                + did_you_mean(str(dtype), DTYPES)
            )
    if rules.source_dtype == rules.dtype:
        raise UsageError(f"The source and target types are both {rules.dtype}. Change one.")
    if rules.per_tensor and rules.dtype != "int8":
        raise UsageError("--per-tensor applies only to int8. Add --dtype int8, or leave it out.")


def _check_source(catalog: Catalog, rules: Rules) -> None:
    dtypes = sorted({v.dtype for v in catalog.variables.values() if v.role == "weight"})
    if not dtypes:
        raise InputError(
            f"{catalog.prefix} holds no weights, only optimizer state or other values. "
            "See `graphhalf inspect` for what it does hold."
        )
    if rules.source_dtype not in (None, *dtypes):
        raise InputError(
            f"{catalog.prefix} has no {rules.source_dtype} weights, only {' and '.join(dtypes)}. "
            "Leave out --source_dtype to convert the weights of every type."
        )


def _output_prefix(catalog: Catalog, folder: Path) -> Path:
    # The source's files may be links into the folder.
    homes = {Path(os.path.realpath(file)).parent for file in catalog.index.files}
    if any(same_file(folder, home) for home in (catalog.prefix.parent, *homes)):
        raise UsageError(
            f"{folder} holds the source, which the result would replace. Choose another folder."
        )
    if os.path.lexists(folder) and not os.path.isdir(folder):  # noqa: PTH112 - it never raises
        raise OutputError(f"{folder} is not a folder. Name a folder for the checkpoint's files.")
    return folder / name_with_step(catalog.prefix)


def _warnings(
    catalog: Catalog, converted: Sequence[ConvertedVariable], rules: Rules
) -> Iterator[str]:
    names = {alias for name in catalog.variables for alias in catalog.names_of(name)}
    yield from unmatched_warnings(rules.keep, names)
    for variable in converted:
        if variable.reason in _LEFT_AS_IT_WAS:
            label = f" ({variable.label})" if variable.label else ""
            yield (
                f"{short_name(variable.name)}{label} is stored as {variable.storage}: "
                f"{variable.detail}. TensorFlow's own restore needs that variable in "
                f"{variable.storage}."
            )
    selected = [variable.name for variable in converted if variable.reason == "selected"]
    if not selected:
        yield f"No weight was converted to {rules.dtype}."
    if rules.drop_optimizer and all(variable.role != "optimizer" for variable in converted):
        yield "--drop-optimizer found no optimizer state."
    if rules.drop_optimizer and catalog.index.object_graph is None:
        possible_slots = find_shadows(catalog.index.entries)
        for is_kept, outcome in (
            (True, "are kept"),
            (False, "are dropped unless --keep names them"),
        ):
            if some := [
                v.name for v in converted if v.name in possible_slots and bool(v.storage) == is_kept
            ]:
                yield f"These only look like optimizer state, and {outcome}: {listed(some, 10)}."
    sliced = [short_name(name) for name in selected if catalog.variables[name].slices > 1]
    if sliced and rules.dtype == "float16":
        yield (
            "TensorFlow cannot join or split float16 slices, so its own restore needs "
            f"{counted(len(sliced), 'variable')} partitioned as before: {listed(sliced)}. "
            "graphhalf.restore_checkpoint has no such limit."
        )
