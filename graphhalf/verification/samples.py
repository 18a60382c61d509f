"""The inputs that both models are run on: the user's files, or seeded noise."""

import hashlib
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from stat import S_ISDIR
from typing import NamedTuple

import numpy as np

from graphhalf.core.model import Reference
from graphhalf.core.running import Feed
from graphhalf.core.signature import fits, shape_flag
from graphhalf.errors import InputError, MissingExtraError, RunError, UsageError, did_you_mean, gist
from graphhalf.precision.floats import Array
from graphhalf.precision.metrics import relative_error
from graphhalf.results import Input
from graphhalf.support import limits
from graphhalf.support.files import StrPath, explain_read_errors, files_under
from graphhalf.support.text import counted, listed, shape_text
from graphhalf.verification.images import IMAGE_SUFFIXES, Preprocessing, read_image

_RANDOM_FEEDS = 4
_ARRAY_SUFFIXES = (".npy", ".npz")


def random_feeds(inputs: Sequence[Input]) -> list[Feed]:
    rng = np.random.default_rng(0)
    return [{x.name: _random(x, rng) for x in inputs} for _ in range(_RANDOM_FEEDS)]


def is_image(file: Path) -> bool:
    return file.suffix.lower() not in _ARRAY_SUFFIXES


def read_feeds(files: Sequence[Path], original: Reference, steps: Preprocessing) -> list[Feed]:
    inputs = original.signature.inputs
    feeds: list[Feed] = []
    is_batch = None
    for file in files:
        if file.suffix.lower() == ".npz":
            whole, rows = _named_feeds(file, original)
            if whole and rows[1:] and is_batch is None:
                is_batch = _are_independent(original, *rows[:2])
            feeds += [whole] if whole and not (rows and is_batch) else rows
            continue
        main, flags = _main_input(file, inputs)
        if file.suffix.lower() == ".npy":
            values = _split_batch(file, _load(file)[""], main)
        else:
            values = [read_image(file, main, original.is_channels_last(main.name), steps)]
        feeds += ({main.name: _fitted(file, value, main), **flags} for value in values)
    if any(feed.keys() != feeds[0].keys() for feed in feeds):
        raise InputError("--samples: the files hold different inputs. Give each the same names.")
    return feeds


class SampleFiles(NamedTuple):
    files: list[Path]
    warnings: list[str]


def find_samples(paths: Iterable[StrPath]) -> SampleFiles:
    suffixes, found = (*_ARRAY_SUFFIXES, *IMAGE_SUFFIXES), SampleFiles([], [])
    for path in map(Path, paths):
        with explain_read_errors(path):
            if not S_ISDIR(path.stat().st_mode):
                found.files.append(path)
                continue
            held = sorted(files_under(path))
            files = {file for file in held if file.suffix.lower() in suffixes and file.is_file()}
        if not files:
            raise InputError(
                f"{path} holds no images, .npy or .npz files. Name a folder that does."
            )
        found.files.extend(sorted(files))
        if skipped := [str(file.relative_to(path)) for file in held if file not in files]:
            found.warnings.append(f"In {path}, these are skipped as no samples: {listed(skipped)}.")
    return found


def distinct(feeds: Sequence[Feed], fewest: int) -> tuple[list[Feed], list[str]]:
    """Each sample once, and warnings for what makes them weak evidence."""
    by_content = {}
    for feed in feeds:
        parts = [(name, x.shape, hashlib.sha256(x.tobytes()).digest()) for name, x in feed.items()]
        by_content[frozenset(parts)] = feed
    kept, warnings = list(by_content.values()), []
    if copies := len(feeds) - len(kept):
        warnings.append(f"{copies} of the {len(feeds)} samples repeat others, and count once.")
    if len(kept) < fewest:
        warnings.append(
            f"{counted(len(kept), 'sample')} are too few to trust. Give {fewest} or more."
        )
    arrays = ([x for x in feed.values() if x.size > 1] for feed in kept)
    if flat := sum(bool(each) and all((x == x.flat[0]).all() for x in each) for each in arrays):
        warnings.append(
            f"{flat} of the samples are constant, which tests little. Give real inputs."
        )
    return kept, warnings


def _random(tensor: Input, rng: np.random.Generator) -> Array:
    if _is_flag(tensor):
        return np.array(False)
    is_number = tensor.dtype.startswith(("float", "uint8"))
    if not is_number or tensor.shape == ():
        raise UsageError(
            f"A value for the input {tensor.name} ({tensor.dtype}) cannot be guessed. "
            "Give real inputs with --samples: .npz files that hold one value for each input."
        )
    if tensor.shape is None or None in tensor.shape[1:]:
        raise UsageError(
            f"The shape of the input {tensor.name} is {shape_text(tensor.shape)}. Give it, as in "
            f"{shape_flag(tensor)}, or give real inputs with --samples."
        )
    shape = tuple(1 if size is None else size for size in tensor.shape)
    if np.prod(shape, dtype=float) > limits.EXPANDED_TENSOR_VALUES:
        raise UsageError(f"The input {tensor.name} is {shape_text(shape)}: too large to make up.")
    if tensor.dtype == "uint8":
        return rng.integers(0, 256, shape, np.uint8)
    return rng.random(shape, np.float32).astype(tensor.dtype)


def _is_flag(tensor: Input) -> bool:
    """A lone boolean is a training switch."""
    return tensor.dtype == "bool" and not tensor.shape


def _main_input(file: Path, inputs: Sequence[Input]) -> tuple[Input, dict[str, Array]]:
    others = [tensor for tensor in inputs if not _is_flag(tensor)]
    if len(others) != 1:
        raise UsageError(
            f"{file} holds one value, but the model takes {listed([x.name for x in inputs])}. "
            "Give --samples .npz files that hold one value for each input."
        )
    return others[0], {tensor.name: np.array(False) for tensor in inputs if _is_flag(tensor)}


def _load(file: Path) -> dict[str, Array]:
    try:
        with explain_read_errors(file):
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return {"": loaded}
            with loaded:
                arrays = {name: np.asarray(loaded[name]) for name in loaded.files}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{file} is not a NumPy file of plain arrays ({gist(error, 100)}). "
            "Write it with numpy.save or numpy.savez."
        ) from error
    if file.suffix.lower() == ".npy":
        raise InputError(f"{file} holds several arrays. Rename it to end in .npz.")
    return arrays


def _named_feeds(file: Path, original: Reference) -> tuple[Feed | None, list[Feed]]:
    """The file as one sample, if it can be one, and its rows, if it can be a batch."""
    inputs = original.signature.inputs
    by_name = {tensor.name: tensor for tensor in inputs}
    arrays = {
        name if name in by_name else name.removesuffix(":0"): x for name, x in _load(file).items()
    }
    if len(arrays) == len(inputs) == 1 and arrays.keys() <= {"", "arr_0"}:
        arrays = {inputs[0].name: arrays.popitem()[1]}
    for name in sorted(arrays.keys() - by_name.keys()):
        if name.partition(":")[0] not in original.inner_names:
            raise InputError(
                f"{file} holds '{name}', but the inputs are {listed([*by_name])}."
                f"{did_you_mean(name, by_name)} Name each array after its input."
            )
        if name in original.optional_inputs:
            by_name[name] = original.optional_inputs[name]
    for name in by_name.keys() - arrays.keys():
        if not _is_flag(by_name[name]):
            raise InputError(f"{file} has no value for the input {name}. Add it, or see --inputs.")
        arrays[name] = np.array(False)
    batches = {
        name: _split_batch(file, arrays[name], tensor)
        for name, tensor in by_name.items()
        if _is_batch(arrays[name], tensor)
    }
    if len({len(batch) for batch in batches.values()}) != 1:
        batches = {}
    rows = [dict(zip(batches, row, strict=True)) for row in zip(*batches.values(), strict=True)]

    def feed(row: Feed) -> Feed:
        return {name: _fitted(file, row.get(name, arrays[name]), x) for name, x in by_name.items()}

    can_be_one = not rows or all(fits(arrays[name].shape, by_name[name].shape) for name in batches)
    return feed({}) if can_be_one else None, [*map(feed, rows)]


def _are_independent(original: Reference, first: Feed, second: Feed) -> bool:
    """A first axis can also be time. In a batch, a row gives the same alone as beside another."""
    pair = {
        name: np.concatenate([first[name], value]) if value.ndim > 1 else value
        for name, value in second.items()
    }
    try:
        outputs = original.run([pair, second]).outputs.values()
    except (RunError, MissingExtraError):
        return False
    return all(
        relative_error([alone.ravel()], [both.ravel()[both.size - alone.size :]]) < 1e-3
        for both, alone in outputs
    )


def _is_batch(value: Array, tensor: Input) -> bool:
    """A lone axis is more often a waveform than a batch."""
    if tensor.shape is None:
        return value.ndim in (2, 4) and bool(value.size)
    return value.ndim >= max(2, len(tensor.shape)) and bool(value.size)


def _split_batch(file: Path, batch: Array, tensor: Input) -> list[Array]:
    if not batch.size:
        raise InputError(f"{file} is an empty array. Give at least one sample.")
    rank = batch.ndim if tensor.shape is None else len(tensor.shape)
    if batch.ndim == rank + 1:
        return list(batch)
    is_one_image = rank == 3 and tensor.shape is not None and tensor.shape[:2] == (None, None)
    if batch.ndim != rank or rank == 0 or is_one_image:
        return [batch]
    size = (tensor.shape and tensor.shape[0]) or 1
    return [batch[start : start + size] for start in range(0, len(batch), size)]


def _fitted(file: Path, value: Array, tensor: Input) -> Array:
    value = np.asarray(value)
    if not fits(value.shape, tensor.shape) and fits((1, *value.shape), tensor.shape):
        value = value[None]
    if not fits(value.shape, tensor.shape):
        raise InputError(
            f"{file} gives {tensor.name} the shape {shape_text(value.shape)}, but it takes "
            f"{shape_text(tensor.shape)}. Save samples in the model's own layout."
        )
    if tensor.dtype == "string" and value.dtype.kind in "SU":
        return value
    if value.dtype.kind in "biuf" and tensor.dtype.startswith(("float", "int", "uint", "bool")):
        with np.errstate(all="ignore"):
            cast = value.astype(tensor.dtype)
        if cast.dtype.kind == "f" or np.array_equal(cast, value):
            return cast
    raise InputError(
        f"{file} gives {tensor.name} values that do not fit its type, {tensor.dtype}. "
        "Save them in that type; for images, check --scale and --mean."
    )
