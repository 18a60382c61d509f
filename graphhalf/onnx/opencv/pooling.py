"""How many values an AveragePool divides each of its sums by."""

import numpy as np

from graphhalf.onnx.opencv.analysis.windows import Window
from graphhalf.precision.floats import Array


def window_sizes(window: Window, rounds_up: bool, with_pads: bool) -> Array:
    """Returns the number of values in each window along a fixed axis, with or without padding."""
    count = window.output_size(rounds_up)
    if count is None or window.size is None or window.pads is None:
        raise LookupError("its size is open")
    before, after = window.pads
    starts = np.arange(count) * window.stride - before
    places = starts[:, None] + np.arange(window.length) * window.dilation
    low, high = (-before, window.size + after) if with_pads else (0, window.size)
    return np.asarray(((low <= places) & (places < high)).sum(1))
