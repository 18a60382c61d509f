"""Reading the samples that both models are run on. Each is in memory only while it is used."""

import hashlib
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphhalf.core.model import Reference
from graphhalf.core.running import Feed
from graphhalf.core.signature import fits
from graphhalf.errors import InputError, MissingExtraError, RunError, UsageError, did_you_mean, gist
from graphhalf.precision.floats import Array
from graphhalf.precision.metrics import relative_error
from graphhalf.results import Input
from graphhalf.support.files import explain_read_errors
from graphhalf.support.lazy import Spool, mapped
from graphhalf.support.progress import Progress, tracked
from graphhalf.support.text import counted, listed, shape_text
from graphhalf.verification.images import Preprocessing, read_image
from graphhalf.verification.sample_files import is_image


class Sample(NamedTuple):
    """One input for a model, with a function that reads its values when they are needed."""

    name: str
    read: Callable[[], Feed]
    file: Path | None = None
    """The sample's file, if that holds no other sample."""
    labels: tuple[int, ...] = ()
    """The classes of its first rows."""


def read_samples(
    sources: Iterable[Path | Array | Feed], original: Reference, steps: Preprocessing
) -> Iterator[Sample]:
    """Yields the samples in each source.

    An array counts as a `.npy` file, and a feed as an `.npz`.
    """
    inputs, spool, is_batch = original.signature.inputs, Spool(), None
    for number, source in enumerate(sources):
        file = source if isinstance(source, Path) else None
        name = str(file or f"samples[{number}]")
        if file and is_image(file):
            yield Sample(name, partial(_image_feed, file, original, steps), file)
            continue
        data = load_arrays(source) if isinstance(source, Path) else source
        if isinstance(data, Mapping) and not (file and file.suffix.lower() == ".npy"):
            whole, rows = _named_feeds(name, data, original)
            if whole and rows[1:] and is_batch is None:
                is_batch = _are_independent(original, *rows[:2])
            feeds = [whole] if whole and not (rows and is_batch) else rows
        else:
            batch = data[""] if isinstance(data, Mapping) else data
            values = _split_batch(name, batch, _main_input(name, inputs))
            feeds = mapped(partial(_feed_of, name, inputs), values)
        for row, read in enumerate(map(spool.keep, feeds)):
            yield Sample(f"{name}[{row}]", read) if len(feeds) > 1 else Sample(name, read, file)


def distinct(
    samples: Sequence[Sample], fewest: int, progress: Progress
) -> tuple[list[Sample], list[str]]:
    """Returns the samples without duplicates, and warnings if they are few or constant."""
    by_content, names, flat = dict[object, Sample](), set(), set()
    for sample in tracked(samples, "Reading samples", progress):
        feed = sample.read()
        names.add(frozenset(feed))
        key = frozenset((n, x.shape, hashlib.sha256(x.tobytes()).digest()) for n, x in feed.items())
        if key not in by_content or (sample.labels and not by_content[key].labels):
            by_content[key] = sample
        arrays = [x for x in feed.values() if x.size > 1]
        if arrays and all((x == x.flat[0]).all() for x in arrays):
            flat.add(key)
    if len(names) > 1:
        raise InputError("--samples: the files hold different inputs. Give each the same names.")
    kept, warnings = list(by_content.values()), []
    if copies := len(samples) - len(kept):
        warnings.append(f"{copies} of the {len(samples)} samples repeat others, and count once.")
    if len(kept) < fewest:
        warnings.append(
            f"{counted(len(kept), 'sample')} are too few to trust. Give {fewest} or more."
        )
    if flat:
        warnings.append(
            f"{len(flat)} of the samples are constant, which tests little. Give real inputs."
        )
    return kept, warnings


def _image_feed(file: Path, original: Reference, steps: Preprocessing) -> Feed:
    main = _main_input(str(file), inputs := original.signature.inputs)
    image = read_image(file, main, original.is_channels_last(main.name), steps)
    return _feed_of(str(file), inputs, image)


def _feed_of(source: str, inputs: Sequence[Input], value: Array) -> Feed:
    main, flags = _main_input(source, inputs), filter(is_flag, inputs)
    return {main.name: _fitted(source, value, main), **{x.name: np.array(False) for x in flags}}


def is_flag(tensor: Input) -> bool:
    """Returns whether an input is a single boolean, which is taken for a training flag."""
    return tensor.dtype == "bool" and not tensor.shape


def _main_input(source: str, inputs: Sequence[Input]) -> Input:
    others = [tensor for tensor in inputs if not is_flag(tensor)]
    if len(others) != 1:
        raise UsageError(
            f"{source} holds one value, but the model takes {listed([x.name for x in inputs])}. "
            "Give --samples .npz files that hold one value for each input."
        )
    return others[0]


def load_arrays(file: Path) -> dict[str, Array]:
    """Returns the arrays of a NumPy file by name. That of a `.npy` file has the empty name."""
    try:
        with explain_read_errors(file):
            loaded = np.load(file, mmap_mode="r", allow_pickle=False)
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


def _named_feeds(
    source: str, given: Feed, original: Reference
) -> tuple[Feed | None, Sequence[Feed]]:
    """Returns the arrays as one sample if they can be one, and as rows if they can be a batch."""
    inputs = original.signature.inputs
    by_name = {tensor.name: tensor for tensor in inputs}
    arrays = {name if name in by_name else name.removesuffix(":0"): x for name, x in given.items()}
    if len(arrays) == len(inputs) == 1 and arrays.keys() <= {"", "arr_0"}:
        arrays = {inputs[0].name: arrays.popitem()[1]}
    for name in sorted(arrays.keys() - by_name.keys()):
        if name.partition(":")[0] not in original.inner_names:
            raise InputError(
                f"{source} holds '{name}', but the inputs are {listed([*by_name])}."
                f"{did_you_mean(name, by_name)} Name each array after its input."
            )
        if name in original.optional_inputs:
            by_name[name] = original.optional_inputs[name]
    for name in by_name.keys() - arrays.keys():
        if not is_flag(by_name[name]):
            raise InputError(
                f"{source} has no value for the input {name}. Add it, or see --inputs."
            )
        arrays[name] = np.array(False)
    batches = {
        name: _split_batch(source, arrays[name], tensor)
        for name, tensor in by_name.items()
        if _is_batch(arrays[name], tensor)
    }
    if len({len(batch) for batch in batches.values()}) != 1:
        batches = {}
    rows = [dict(zip(batches, row, strict=True)) for row in zip(*batches.values(), strict=True)]

    def feed(row: Feed) -> Feed:
        return {
            name: _fitted(source, row.get(name, arrays[name]), x) for name, x in by_name.items()
        }

    can_be_one = not rows or all(fits(arrays[name].shape, by_name[name].shape) for name in batches)
    return feed({}) if can_be_one else None, mapped(feed, rows)


def _are_independent(original: Reference, first: Feed, second: Feed) -> bool:
    """Returns whether two rows are separate samples, and not time steps of one.

    In a batch, a row gives the same output alone as it does beside another.
    """
    pair = {
        name: np.concatenate([first[name], value]) if value.ndim > 1 else value
        for name, value in second.items()
    }
    try:
        outputs = list(zip(*map(original.load(), [pair, second]), strict=True))
    except (RunError, MissingExtraError):
        return False
    return all(
        relative_error([alone.ravel()], [both.ravel()[both.size - alone.size :]]) < 1e-3
        for both, alone in outputs
    )


def _is_batch(value: Array, tensor: Input) -> bool:
    """Returns whether an array can be a batch. One with a single axis is more likely a waveform."""
    if tensor.shape is None:
        return value.ndim in (2, 4) and bool(value.size)
    return value.ndim >= max(2, len(tensor.shape)) and bool(value.size)


def _split_batch(source: str, batch: Array, tensor: Input) -> list[Array]:
    if not batch.size:
        raise InputError(f"{source} is an empty array. Give at least one sample.")
    rank = batch.ndim if tensor.shape is None else len(tensor.shape)
    if batch.ndim == rank + 1:
        return list(batch)
    is_one_image = rank == 3 and tensor.shape is not None and tensor.shape[:2] == (None, None)
    if batch.ndim != rank or rank == 0 or is_one_image:
        return [batch]
    size = (tensor.shape and tensor.shape[0]) or 1
    return [batch[start : start + size] for start in range(0, len(batch), size)]


def _fitted(source: str, value: Array, tensor: Input) -> Array:
    value = np.asarray(value)
    if not fits(value.shape, tensor.shape) and fits((1, *value.shape), tensor.shape):
        value = value[None]
    if not fits(value.shape, tensor.shape):
        raise InputError(
            f"{source} gives {tensor.name} the shape {shape_text(value.shape)}, but it takes "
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
        f"{source} gives {tensor.name} values that do not fit its type, {tensor.dtype}. "
        "Save them in that type; for images, check --scale and --mean."
    )
