"""Putting a kernel into the vector coding. See `vectors.py` for the terms."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphhalf.precision.codebooks import decode_columns, encode_column
from graphhalf.precision.floats import Array, Floats
from graphhalf.precision.layout import KernelLayout
from graphhalf.precision.rounding import Compensation, compensate
from graphhalf.precision.vectors import (
    DROPPED,
    VectorCodes,
    allows_basis,
    column_scale,
    stored_column_scale,
    window_basis,
)
from graphhalf.precision.widths import ColumnStatistics, Widths, even_widths, rising_widths

_BYTES_OF_A_COMPONENT = 190
_MOST_BITS_FOR_A_BASIS = 0.3  # for each value. On a trained ResNet, a basis is worth about 0.4.
_LARGEST_SCALE, _SMALLEST_SCALE = 2.0**14, 2.0**-14  # within the normal numbers of float16
_SMALLEST_STEP = 2.0**-80  # so that its product with any scales is a normal float32
_PEAK_OF_COLUMNS = 4  # which keeps the scale of every column below one
_LEAST_GAIN = 0.7


class Fit(NamedTuple):
    """What a kernel's codes are fitted with, from the moments of its inputs."""

    compensation: Compensation
    responses: Floats
    """Channels x columns: the product of each channel's output with each input, on the samples."""


def basis_bytes(layout: KernelLayout) -> int:
    """Estimates the bytes that a basis adds to a convolution's kernel. Zero means it gets none."""
    size = _BYTES_OF_A_COMPONENT * sum(length for length in layout.window if length > 1)
    is_worth_it = 8 * size <= _MOST_BITS_FOR_A_BASIS * math.prod(layout.shape)
    return size if allows_basis(layout) and is_worth_it else 0


@dataclass(frozen=True)
class KernelTransform:
    """Turns a kernel into columns, in which all channels are about equally large."""

    layout: KernelLayout
    bases: tuple[Floats, ...]
    channel_scales: Floats
    step: np.float32

    @classmethod
    def for_kernel(
        cls, kernel: Floats, layout: KernelLayout, input_energies: Array | None = None
    ) -> "KernelTransform":
        """Each axis of the window gets its principal components (a Karhunen-Loeve transform).

        The windows of each input count by its mean square, if `input_energies` gives that.
        """
        windows = layout.by_channel(kernel).astype(np.float64)
        spreads = np.sqrt(np.square(windows).mean(axis=(1, 2)))
        windows /= np.where(spreads, spreads, 1)[:, None, None]
        bases: tuple[Floats, ...] = ()
        if basis_bytes(layout):
            weighted = windows if input_energies is None else windows * input_energies[:, None]
            covariance = np.tensordot(weighted, windows, ((0, 1), (0, 1)))
            bases = tuple(_principal_components(covariance, layout.window))
            windows = windows @ window_basis(bases).T
        reaches = spreads * np.abs(windows).max() / _PEAK_OF_COLUMNS
        step = np.float32(max(reaches.max() / _LARGEST_SCALE, _SMALLEST_STEP))
        scales = np.where(reaches, np.maximum(reaches / step, _SMALLEST_SCALE), 0)
        return cls(layout, bases, scales.astype(np.float16).astype(np.float32), step)

    def columns(self, kernel: Floats) -> Floats:
        """Returns channels x columns."""
        scales = np.where(self.channel_scales, self.channel_scales * self.step, np.float32(1))
        values: Array = self.layout.by_channel(kernel) / scales[:, None, None]
        if self.bases:
            values = values.reshape(-1, values.shape[-1]) @ np.linalg.inv(window_basis(self.bases))
        return values.reshape(self.layout.channels, -1)

    def fit(self, kernel: Floats, of_patches: Array) -> Fit:
        """Returns the fit to a layer's inputs. `of_patches` has each group's moments of them."""
        moments, columns = self._in_basis(of_patches), self.columns(kernel)
        scaled = (moments / moments.max(axis=(1, 2), keepdims=True)).astype(np.float32)
        responses = columns.reshape(len(moments), -1, columns.shape[1]) @ scaled
        return Fit(Compensation.for_inputs(moments), responses.reshape(columns.shape))

    def _in_basis(self, of_patches: Array) -> Array:
        """Takes each group's moments of a layer's inputs into the basis."""
        if not self.bases:
            return of_patches
        basis = window_basis(self.bases).astype(of_patches.dtype)
        groups, columns, _ = of_patches.shape
        turned = of_patches.reshape(-1, len(basis)) @ basis.T
        return np.reshape(basis @ turned.reshape(groups, -1, len(basis), columns), of_patches.shape)

    def statistics(self, kernel: Floats, compensation: Compensation | None) -> ColumnStatistics:
        """Returns what decides the widths. The harms add up to the channels' mean squared scale.

        So an expected error can be compared with the mean squared error of plain levels.
        """
        columns = self.columns(kernel)
        harms = np.ones(columns.shape[1])
        if compensation:  # each group of channels is taken to matter as much as the next
            harms = (compensation.residuals / compensation.residuals.sum(axis=1)[:, None]).sum(0)
        harms *= np.square(self.channel_scales * self.step, dtype=float).mean() / harms.sum()
        spreads = np.sqrt(np.square(columns).mean(axis=0))
        return ColumnStatistics(len(columns), spreads, np.abs(columns).max(axis=0), harms)

    def encode(self, kernel: Floats, widths: Widths, fit: Fit | None) -> VectorCodes:
        """Codes one column after another, and passes each one's error on to those that are left."""
        columns = self.columns(kernel)
        channels, count = columns.shape
        scales, codes = np.zeros(count, np.int8), dict[int, Array]()
        decoded = np.zeros((count, channels), np.float32)

        def rounded(column: int, wanted: Array) -> Array:
            if (group := widths.group_of_column[column]) == DROPPED:
                return np.zeros_like(wanted)
            width, values = widths.groups[group], wanted.ravel()
            least = width.scale(math.sqrt(values @ values / channels), np.abs(values).max())
            scales[column] = stored_column_scale(float(least))
            scale = column_scale(scales[column])
            codes[column] = encode_column(np.asarray(values / scale, np.float32), width.stages)
            decoded[column] = decode_columns(codes[column], width.stages, channels).ravel() * scale
            return np.reshape(decoded[column], wanted.shape)

        channel_scales = self.channel_scales
        if fit:
            compensate(columns, fit.compensation, rounded)
            restored = channel_scales / _gains(columns, decoded.T, fit.responses)
            channel_scales = restored.astype(np.float16).astype(np.float32)
        else:
            for column in range(count):
                rounded(column, columns[:, column])
        members = (np.flatnonzero(widths.group_of_column == n) for n in range(len(widths.groups)))
        grouped = [
            np.stack([codes[column] for column in each.tolist()], axis=1) for each in members
        ]
        return VectorCodes(
            layout=self.layout,
            groups=tuple(width.stages for width in widths.groups),
            group_of_column=widths.group_of_column,
            codes=np.concatenate([each.ravel() for each in grouped]),
            column_scales=scales,
            bases=self.bases,
            channel_scales=channel_scales,
            step=self.step,
        )


def encode_without_data(kernel: Floats, layout: KernelLayout, bits: int) -> VectorCodes:
    """Codes a kernel in about that many bits a value, as if its inputs were white noise."""
    transform = KernelTransform.for_kernel(kernel, layout)
    statistics = transform.statistics(kernel, None)
    widths = min(
        rising_widths(statistics, zipped=False),
        key=lambda each: abs(each.bits - bits),
        default=even_widths(len(statistics.spreads)),
    )
    return transform.encode(kernel, widths, None)


def _gains(exact: Floats, decoded: Floats, responses: Floats) -> Array:
    """Returns the share of each channel's output that its codes keep.

    A codebook's entries are means of the values that they stand for, so coding shrinks a channel a
    little. Unlike noise, that adds up from layer to layer, and so it is undone.
    """
    whole, kept = (np.einsum("ij,ij->i", responses, x, dtype=float) for x in (exact, decoded))
    gains = np.divide(kept, whole, out=np.ones_like(whole), where=whole > 0)
    return np.asarray(gains.clip(_LEAST_GAIN, 1 / _LEAST_GAIN))


def _principal_components(covariance: Array, window: tuple[int, ...]) -> Iterator[Floats]:
    """Yields components x places for each axis, from the covariance of all the window's places."""
    for axis, length in enumerate(window):
        sizes = (math.prod(window[:axis]), length, math.prod(window[axis + 1 :]))
        _, components = np.linalg.eigh(np.einsum("aibajb->ij", covariance.reshape(2 * sizes)))
        yield components.T.astype(np.float16).astype(np.float32)
