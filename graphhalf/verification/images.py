"""Turning an image file into a model's input, the way `cv2.dnn.blobFromImage` does."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graphhalf.errors import InputError, UsageError
from graphhalf.precision.floats import Array
from graphhalf.results import Input
from graphhalf.support.files import explain_read_errors
from graphhalf.support.optional import require
from graphhalf.support.text import shape_text

IMAGE_SUFFIXES = (
    *(".bmp", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm"),
    *(".pgm", ".png", ".pnm", ".ppm", ".tif", ".tiff", ".webp"),
)


class Preprocessing(NamedTuple):
    scale: float | None = None
    mean: Sequence[float] = ()
    swap_rb: bool = False


def read_image(file: Path, tensor: Input, channels_last: bool, steps: Preprocessing) -> Array:
    """An open height or width is the image's own."""
    shape = tensor.shape or ()
    if len(shape) in (3, 4):
        height, width, channels = shape[-3:] if channels_last else (*shape[-2:], shape[-3])
    if len(shape) not in (3, 4) or channels not in (1, 3, None):
        raise UsageError(
            f"{file} is an image, but the shape of {tensor.name} is {shape_text(tensor.shape)}. "
            "Give one such as --input-shape 1,224,224,3, or give --samples as .npy files."
        )

    cv2 = require("cv2", "Reading images")
    with explain_read_errors(file):
        data = np.fromfile(file, np.uint8)
    mode = cv2.IMREAD_GRAYSCALE if channels == 1 else cv2.IMREAD_COLOR
    image = cv2.imdecode(data, mode | cv2.IMREAD_ANYDEPTH) if data.size else None
    if image is None:
        raise InputError(f"{file} is not an image, .npy or .npz file. Remove it from --samples.")

    mean = tuple(steps.mean) * (3 if len(steps.mean) == 1 else 1) or (0, 0, 0)
    blob = cv2.dnn.blobFromImage(
        image if image.dtype == np.uint8 else image.astype(np.float32),
        1.0 if steps.scale is None else steps.scale,
        (width or image.shape[1], height or image.shape[0]),
        mean,
        swapRB=steps.swap_rb and channels != 1,
    )
    batch = np.asarray(blob.transpose(0, 2, 3, 1) if channels_last else blob)
    return batch[0] if len(shape) == 3 else batch.repeat(shape[0] or 1, axis=0)
