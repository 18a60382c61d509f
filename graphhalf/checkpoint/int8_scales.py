"""Choosing the int8 scales of a checkpoint's kernels."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from graphhalf.checkpoint import int8
from graphhalf.checkpoint.casting import FLOAT_TYPES
from graphhalf.checkpoint.reading import Reader
from graphhalf.precision.floats import Floats
from graphhalf.precision.grid import channel_peaks
from graphhalf.precision.layout import KernelLayout


class Scales(NamedTuple):
    """A kernel's int8 scales, with words for how they were chosen and any warning."""

    values: Floats
    detail: str
    warning: str | None = None


class ScaleChooser:
    """Finds a checkpoint's kernels, and chooses the int8 scales of each."""

    def __init__(self, reader: Reader, per_tensor: bool) -> None:
        self._reader, self._per_tensor = reader, per_tensor
        catalog = self._catalog = reader.catalog
        self._keys_by_name = catalog.keys_by_name()
        self.layouts = {
            name: layout
            for name, variable in catalog.variables.items()
            if variable.role == "weight"
            and (layout := int8.kernel_layout(variable.shape, catalog.names_of(name)[1:] or [name]))
        }
        """The layout of each weight that is a kernel."""
        self._kernels_in_scope = Counter(
            _scope(alias) for name in self.layouts for alias in catalog.names_of(name)
        )

    def choose(self, name: str, kernel: Floats) -> Scales:
        """Returns a kernel's scales, from the range learnt in training or else from its values."""
        layout = self.layouts[name]
        range_keys = self._range_keys(name)
        if range_keys and (peaks := self._trained_peaks(range_keys, layout)) is not None:
            return self._scales(peaks, layout, "the range learnt in training")
        scales = self._scales(channel_peaks(kernel, layout), layout, "its largest magnitude")
        if not range_keys:
            return scales
        return scales._replace(
            warning=f"{range_keys[0]} and its quant_max give no usable range for {name}, "
            "so the range of its values was used."
        )

    def _scales(self, peaks: Floats, layout: KernelLayout, origin: str) -> Scales:
        if self._per_tensor or peaks.size < layout.channels:
            return Scales(int8.scales_for(peaks.max()), f"one scale, from {origin}")
        shaped = peaks.reshape(layout.channel_shape)
        return Scales(int8.scales_for(shaped), f"a scale for each channel, from {origin}")

    def _range_keys(self, name: str) -> list[str]:
        """Returns the keys of a kernel's `quant_min` and `quant_max`, if training left them."""
        for alias in self._catalog.names_of(name):
            quantizers = [f"{alias}_quantizer", f"{alias}/kernel_quantizer"]
            if self._kernels_in_scope[_scope(alias)] == 1:
                quantizers.append(f"{_scope(alias)}kernel_quantizer")
            for quantizer in quantizers:
                low = self._keys_by_name.get(f"{quantizer}/quant_min", [])
                high = self._keys_by_name.get(f"{quantizer}/quant_max", [])
                if len(low) == len(high) == 1:
                    return low + high
        return []

    def _trained_peaks(self, keys: list[str], layout: KernelLayout) -> Floats | None:
        entries = [self._catalog.index.entries[key] for key in keys]
        if any(e.dtype not in FLOAT_TYPES or e.size not in (1, layout.channels) for e in entries):
            return None
        low, high = (np.abs(self._reader.floats(key)).ravel() for key in keys)
        peaks: Floats = np.maximum(low, high)
        return peaks if np.isfinite(peaks).all() and peaks.any() else None


def _scope(name: str) -> str:
    return name[: name.rfind("/") + 1]
