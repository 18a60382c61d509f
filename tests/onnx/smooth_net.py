"""A small net whose kernels are like trained ones: smooth, and uneven from input to input.

Released plans were made for its weights, so those must never change.
"""

import hashlib

import numpy as np

from tests.onnx.models import parsed


def _values(name, *shape):
    """Roughly normal, and the same with every release of NumPy."""
    data = hashlib.shake_128(name.encode()).digest(4 * int(np.prod(shape)))
    return (np.frombuffer(data, np.uint8).reshape(*shape, 4).sum(axis=-1, dtype=int) - 510) / 128


def _kernel(name, channels, inputs, size):
    rough = _values(name, channels, inputs, size + 2, size + 2)
    smooth = np.lib.stride_tricks.sliding_window_view(rough, (3, 3), (2, 3)).sum(axis=(-1, -2))
    return (smooth / 2.0 ** (np.arange(inputs) % 4 + 4)[:, None, None]).astype(np.float32)


def smooth_net():
    window = "kernel_shape=[3,3], pads=[1,1,1,1]"
    return parsed(
        f"""(float[N,3,8,8] x) => (float[N,8,8,8] y) {{
            a = Conv<{window}>(x, first)  b = Relu(a)
            c = Conv<{window}>(b, wide)  d = Relu(c)
            e = Conv<{window}, group=200>(d, depthwise)
            f = Conv<kernel_shape=[1,1]>(e, pointwise)  g = Relu(f)
            y = Conv<kernel_shape=[1,1]>(g, last)
        }}""",
        first=_kernel("first", 48, 3, 3),
        wide=_kernel("wide", 200, 48, 3),
        depthwise=_kernel("depthwise", 200, 1, 3),
        pointwise=_kernel("pointwise", 256, 200, 1),
        last=_kernel("last", 8, 256, 1),
    )


def images(count):
    return _values("images", count, 3, 8, 8).astype(np.float32)
