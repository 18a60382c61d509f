"""The sliding window of a convolution or a pooling, along each spatial axis."""

from collections.abc import Sequence
from typing import NamedTuple

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.sizes import Shape

POOLINGS = ("AveragePool", "LpPool", "MaxPool")


class Window(NamedTuple):
    """The window along one axis. `size` is the input's, or None if that is open."""

    size: int | None
    length: int
    stride: int
    dilation: int
    pads: tuple[int, int] | None
    """None if they depend on an open size."""

    @property
    def reach(self) -> int:
        """The distance from its first position to its last."""
        return (self.length - 1) * self.dilation

    @property
    def keeps_size(self) -> bool:
        """True if the output is as long as the input, whatever its size."""
        return self.stride == 1 and self.pads is not None and sum(self.pads) == self.reach

    def output_size(self, rounds_up: bool) -> int | None:
        """Returns the output's size. No window starts in the padding at the end."""
        if self.size is None or self.pads is None:
            return None
        room = self.size + sum(self.pads) - self.reach - 1
        if not rounds_up:
            return room // self.stride + 1
        last = -(-room // self.stride)
        return last + (last * self.stride < self.size + self.pads[0])


def windows_of(node: ir.Node, spatial: Shape) -> list[Window]:
    """Returns the windows of a Conv or a pooling that has `kernel_shape`, over these sizes."""
    get, rank = node.attributes.get_ints, len(spatial)
    mode, pads = node.attributes.get_string("auto_pad", "NOTSET"), get("pads") or [0] * 2 * rank
    strides, dilations = get("strides") or [1] * rank, get("dilations") or [1] * rank
    windows = []
    for n, length in enumerate(node.attributes["kernel_shape"].as_ints()):
        size = spatial[n]
        window = Window(
            size if isinstance(size, int) else None,
            length,
            strides[n],
            dilations[n],
            (0, 0) if mode == "VALID" else (pads[n], pads[rank + n]),
        )
        windows.append(_padded_the_same(window, mode) if mode.startswith("SAME") else window)
    return windows


def pads_of(windows: Sequence[Window]) -> list[int]:
    """Returns the attribute `pads`. Raises LookupError if the padding depends on an open size."""
    pairs = [window.pads for window in windows if window.pads is not None]
    if len(pairs) < len(windows):
        raise LookupError("its padding depends on an open size")
    return [pair[side] for side in (0, 1) for pair in pairs]


def _padded_the_same(window: Window, mode: str) -> Window:
    if window.size is None and window.stride > 1 and window.reach:
        return window._replace(pads=None)
    total = max(window.reach - ((window.size or 1) - 1) % window.stride, 0)
    before = total // 2 if mode == "SAME_UPPER" else total - total // 2
    return window._replace(pads=(before, total - before))
