"""Turning an image file into a model's input, the way `cv2.dnn.blobFromImage` does."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from graphhalf.core.running import RuntimeHints
from graphhalf.errors import InputError, UsageError, reraised_as
from graphhalf.precision.floats import Array
from graphhalf.results import Input
from graphhalf.support.files import explain_read_errors
from graphhalf.support.optional import require
from graphhalf.support.text import fraction, shape_text

IMAGE_SUFFIXES = (
    *(".bmp", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm"),
    *(".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"),
)


@dataclass(frozen=True)
class Preprocessing:
    """The steps that turn an image's pixels into a model's input."""

    scale: float | None = None
    mean: Sequence[float] = ()
    swap_rb: bool = False
    std: Sequence[float] = ()
    crop: bool = False
    depths: set[str] = field(default_factory=set)
    """The type of the pixels, once an image has been read."""


def read_image(file: Path, tensor: Input, channels_last: bool, steps: Preprocessing) -> Array:
    """Reads an image as a value for `tensor`.

    A variable height or width is taken from the image.
    """
    shape = tensor.shape or ()
    if len(shape) not in (3, 4) or _sizes(shape, channels_last)[2] not in (1, 3, None):
        raise UsageError(
            f"{file} is an image, but the shape of {tensor.name} is {shape_text(tensor.shape)}. "
            "Give one such as --input-shape 1,224,224,3, or give --samples as .npy files."
        )
    height, width, channels = _sizes(shape, channels_last)
    if channels == 1 and len({*steps.std}) > 1:
        raise UsageError(f"--std has three values, but {tensor.name} is grey. Give one.")

    cv2 = require("cv2", "Reading images")
    with explain_read_errors(file):
        data = np.fromfile(file, np.uint8)
    mode = cv2.IMREAD_GRAYSCALE if channels == 1 else cv2.IMREAD_COLOR
    with reraised_as(InputError, f"{file} cannot be decoded: {{}}. Remove it from --samples."):
        image = cv2.imdecode(data, mode | cv2.IMREAD_ANYDEPTH) if data.size else None
    if image is None:
        raise InputError(f"{file} is not an image, .npy or .npz file. Remove it from --samples.")
    if others := steps.depths - {image.dtype.name}:
        raise InputError(
            f"{file} has {image.dtype.name} pixels, but the images before it have {min(others)}, "
            "and one --scale cannot suit both. Convert them to one depth, or check them separately."
        )
    steps.depths.add(image.dtype.name)

    blob = cv2.dnn.blobFromImage(
        image if image.dtype == np.uint8 else image.astype(np.float32),
        1.0 if steps.scale is None else steps.scale,
        (width or image.shape[1], height or image.shape[0]),
        _for_each_channel(steps.mean) or (0, 0, 0),
        swapRB=steps.swap_rb and channels != 1,
        crop=steps.crop,
    )
    if steps.std:
        blob /= np.array(steps.std[: blob.shape[1]], np.float32).reshape(-1, 1, 1)
    batch = np.asarray(blob.transpose(0, 2, 3, 1) if channels_last else blob)
    return batch[0] if len(shape) == 3 else batch.repeat(shape[0] or 1, axis=0)


def as_python(
    tensor: Input, channels_last: bool, hints: RuntimeHints, steps: Preprocessing
) -> tuple[str, ...]:
    """Returns lines of Python that make the blob for OpenCV as `read_image` does."""
    is_transposed = hints.takes_channels_first(tensor.name)
    height, width, channels = _sizes(shape := tensor.shape or (), channels_last)
    mode = "cv2.IMREAD_GRAYSCALE" if channels == 1 else "cv2.IMREAD_COLOR"
    if steps.depths - {"uint8"}:
        image = f"cv2.imread(path, {mode} | cv2.IMREAD_ANYDEPTH).astype(np.float32)"
    else:
        image = f"cv2.imread(path, {mode})" if channels == 1 else "cv2.imread(path)"
    size = "(0, 0)"
    if width or height:
        size = f"({width or 'width'}, {height or 'height'})"
    arguments = [image, fraction(1.0 if steps.scale is None else steps.scale), size]
    if steps.mean:
        arguments.append(repr(_for_each_channel(steps.mean)))
    if steps.swap_rb and channels != 1:
        arguments.append("swapRB=True")
    if steps.crop:
        arguments.append("crop=True")
    lines = [f"blob = cv2.dnn.blobFromImage({', '.join(arguments)})"]
    if std := list(map(float, steps.std[: channels or 3])):
        lines.append(f"blob /= np.float32({std}).reshape(-1, 1, 1)")
    if channels_last and not (is_transposed and len(shape) == 4):
        lines.append("blob = blob.transpose(0, 2, 3, 1).copy()")
    if len(shape) == 3:
        lines.append("blob = blob[0]")
    elif (shape[0] or 1) > 1:
        lines.append(f"blob = blob.repeat({shape[0]}, axis=0)")
    # OpenCV 5.0 takes integers for an ONNX input that declares them, and only floats for a .pb.
    if hints.kind.opencv_takes_integers and tensor.dtype.startswith(("int", "uint")):
        lines.append(f"blob = blob.astype(np.{tensor.dtype})")
    return tuple(lines)


def _sizes(shape: tuple[int | None, ...], channels_last: bool) -> tuple[int | None, ...]:
    """Returns the height, the width and the number of channels."""
    return shape[-3:] if channels_last else (*shape[-2:], shape[-3])


def _for_each_channel(values: Sequence[float]) -> tuple[float, ...]:
    numbers = tuple(map(float, values))
    return numbers * 3 if len(numbers) == 1 else numbers
