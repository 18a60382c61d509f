"""Turning the integer weights of a quantized model into weights that are decoded as it loads."""

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor
from graphhalf.precision.floats import Array

_SMALLEST_KERNEL = 17


def along_axis(values: Array, axis: int, rank: int) -> Array:
    """Returns one scale or zero point, or one for each position on an axis, ready to broadcast."""
    return values.reshape([-1 if n == axis % rank else 1 for n in range(rank)])


def decode_levels(editor: Editor, name: str, levels: Array, scale: Array, zero: Array) -> ir.Value:
    """Adds `(levels - zero) * scale`. A kernel keeps its 8 bits, as the int8 that OpenCV reads."""
    add, scale = editor.add, scale.astype(np.float32)
    shifted = levels.astype(np.int64 if levels.itemsize > 1 else np.int16) - zero
    if levels.itemsize > 1 or levels.ndim < 2 or levels.size < _SMALLEST_KERNEL:
        return add.stored(
            ir.tensor(np.asarray(shifted.astype(np.float32) * scale)), f"{name}/float32"
        )
    fits = shifted.min() >= -128 and shifted.max() <= 127
    middle = 128 if levels.dtype == np.uint8 else 0
    codes = (shifted if fits else levels.astype(np.int16) - middle).astype(np.int8)
    weight = add.cast(add.stored(ir.tensor(np.ascontiguousarray(codes)), f"{name}/int8"))
    if not fits:
        weight = add.op("Add", weight, middle - zero.astype(np.float32))
    return add.op("Mul", weight, scale)
