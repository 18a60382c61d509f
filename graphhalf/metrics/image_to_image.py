"""Models that turn an image into an image, as for super-resolution or denoising."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphhalf.metrics import drawing
from graphhalf.metrics.metric import NamedSample, Outputs
from graphhalf.metrics.task import Clues, Task, Values
from graphhalf.precision.floats import Array
from graphhalf.results import OutputCheck

_USUAL_RANGES = ((0, 1), (-1, 1), (0, 255), (0, 65535))
_OVERSHOOT = 0.3


@dataclass(frozen=True)
class ImageToImage(Task):
    """It has no agreement. The figure is the PSNR against the original's output."""

    outputs: Sequence[str]
    channel_axis: int | None
    name: str = "image"
    evidence: str = "an image in, and an image out"

    def with_figures(
        self,
        check: OutputCheck,
        original: Outputs,
        candidate: Outputs,
        samples: Sequence[NamedSample],
    ) -> OutputCheck:
        lost, count = 0.0, 0
        for wanted, got in zip(original[check.name], candidate[check.name], strict=True):
            lost += float(np.square(got.astype(np.float64) - wanted).sum())
            count += wanted.size
        low, high = _range_of(original[check.name])
        psnr = 10 * math.log10((high - low) ** 2 * count / lost) if lost else math.inf
        return replace(check, psnr=psnr)

    def picture(self, photo: Array, values: Values) -> Array | None:
        value = values[self.outputs[0]]
        low, high = _range_of([value])
        image = (
            value[..., None]
            if self.channel_axis is None
            else np.moveaxis(value, self.channel_axis, -1)
        )
        pixels = 255 * (image.reshape(-1, *image.shape[-3:])[0].astype(float) - low) / (high - low)
        return drawing.in_colours_of(photo, pixels)


def recognize(name: str, example: Array, clues: Clues) -> Task | None:
    """Returns the task if the output is an image like the input, at its size or a multiple."""
    image = clues.image
    if example.ndim == 4:
        for axis in (3, 1) if image.channels_last else (1, 3):
            plane = [size for place, size in enumerate(example.shape) if place not in (0, axis)]
            if example.shape[axis] not in (1, 3):
                continue
            is_alike = bool(image.shape) and example.shape[axis] == image.channels
            if clues.is_stated or (is_alike and _is_multiple(plane, image.plane)):
                return ImageToImage([name], axis)
    return ImageToImage([name], None) if clues.is_stated and example.ndim in (2, 3) else None


def _is_multiple(plane: Sequence[int], of: Sequence[int]) -> bool:
    factor = plane[0] // of[0]
    return min(of) > 1 and list(plane) == [factor * size for size in of]


def _range_of(values: Sequence[Array]) -> tuple[float, float]:
    """Returns the usual range of pixels that holds these values, or else their own."""
    low, high = min(float(x.min()) for x in values), max(float(x.max()) for x in values)
    for start, end in _USUAL_RANGES:
        slack = _OVERSHOOT * (end - start)
        if start - slack <= low and high <= end + slack and high - low > (end - start) / 16:
            return start, end
    return low, high if high > low else low + 1
