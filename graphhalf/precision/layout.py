"""Seeing any kernel as channels x inputs x window, whatever order its axes are stored in."""

import math
from typing import NamedTuple

import numpy as np

from graphhalf.precision.floats import Array


class KernelLayout(NamedTuple):
    """Which axes of a kernel are its output channels and its window. The rest are inputs."""

    shape: tuple[int, ...]
    channel_axes: tuple[int, ...] = ()
    """The axes that together index an output channel. Without any, the tensor is one channel."""
    window_axes: tuple[int, ...] = ()
    """The spatial axes of a convolution."""

    @property
    def channels(self) -> int:
        """The number of output channels."""
        return math.prod(self.shape[axis] for axis in self.channel_axes)

    @property
    def window(self) -> tuple[int, ...]:
        """The spatial sizes."""
        return tuple(self.shape[axis] for axis in self.window_axes)

    @property
    def inputs(self) -> int:
        """The number of input channels that each output channel reads."""
        return math.prod(self.shape[axis] for axis in self.input_axes)

    @property
    def columns(self) -> int:
        """The number of values in each channel."""
        return self.inputs * math.prod(self.window)

    @property
    def channel_shape(self) -> tuple[int, ...]:
        """The shape in which one value per channel broadcasts against the kernel."""
        return tuple(n if axis in self.channel_axes else 1 for axis, n in enumerate(self.shape))

    def by_channel(self, kernel: Array) -> Array:
        """Returns the kernel as channels x inputs x places of the window."""
        blocks = kernel.reshape(self.shape).transpose(self.order)
        return blocks.reshape(self.channels, self.inputs, math.prod(self.window))

    def as_stored(self, blocks: Array) -> Array:
        """The reverse of `by_channel`."""
        permuted = blocks.reshape([self.shape[axis] for axis in self.order])
        return np.asarray(permuted.transpose(np.argsort(self.order)), order="C")

    def per_input(self, values: Array) -> Array:
        """Takes one channel's worth, as `by_channel` orders it, to broadcast against the kernel."""
        shape = tuple(1 if axis in self.channel_axes else n for axis, n in enumerate(self.shape))
        return self._replace(shape=shape).as_stored(values)

    @property
    def input_axes(self) -> tuple[int, ...]:
        """The axes of the input channels."""
        taken = self.channel_axes + self.window_axes
        return tuple(axis for axis in range(len(self.shape)) if axis not in taken)

    @property
    def order(self) -> tuple[int, ...]:
        """The stored axes, in the order in which `by_channel` puts them."""
        return self.channel_axes + self.input_axes + self.window_axes


def is_vector(shape: tuple[int, ...]) -> bool:
    """Returns whether at most one axis is longer than 1."""
    return sum(size > 1 for size in shape) <= 1
