"""Pictures of the samples that changed most, with each model's result drawn on them."""

from collections.abc import Iterator

import numpy as np

from graphhalf.core.running import Feed, ModelFile, Run
from graphhalf.metrics import drawing
from graphhalf.metrics.task import by_sample
from graphhalf.precision.floats import Array
from graphhalf.results import Picture, Verification
from graphhalf.runtimes.own import OWN_RUNTIMES
from graphhalf.support import optional
from graphhalf.verification.verifier import Verifier


def pictures_of(result: Verification, verifier: Verifier, small: ModelFile) -> Iterator[Picture]:
    """Yields nothing unless the samples are real images, and the task has something to draw."""
    checks = ((run, x) for run in result.runtimes for x in run.outputs if x.task and x.most_changed)
    found = next(checks, None)
    if not found or verifier.is_random or not verifier.metric.image.shape:
        return
    if not optional.is_installed("cv2"):
        return
    (run, check), names = found, [sample.name for sample in verifier.samples]
    opencv = verifier.opencvs[0] if run.reference == "opencv" else None
    expected, runtime = verifier.expected(opencv), opencv or OWN_RUNTIMES[small.hints.kind.runtime]
    assert isinstance(expected, Run)
    task = next(x for x in verifier.metric.tasks(expected.outputs) if x.outputs[0] == check.name)
    places = [names.index(change.sample) for change in check.most_changed]
    feeds, before = (
        [verifier.feeds[place] for place in places],
        by_sample(expected.outputs, task.outputs),
    )
    if task.picture(_photo(feeds[0], verifier), before[places[0]]) is None:
        return
    after = by_sample(runtime.run(small, feeds, task.outputs).outputs, task.outputs)
    for change, place, feed, values in zip(check.most_changed, places, feeds, after, strict=True):
        photo = _photo(feed, verifier)
        images = (task.picture(photo, each) for each in (before[place], values))
        yield Picture(
            change, *(optional.require("cv2").imencode(".jpg", x)[1].tobytes() for x in images)
        )


def _photo(feed: Feed, verifier: Verifier) -> Array:
    """Returns the image that the model was given, with its preprocessing undone."""
    batch, steps = next(value for value in feed.values() if value.ndim == 4), verifier.steps
    pixels = batch[0] if verifier.metric.image.channels_last else np.moveaxis(batch[0], 0, -1)
    pixels = pixels[..., :3].astype(np.float64)
    if steps and steps.depths == {"uint8"}:
        count = pixels.shape[-1]
        pixels = pixels * (steps.std[:count] or 1) / (steps.scale or 1) + (steps.mean[:count] or 0)
    else:
        pixels = 255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)
    is_rgb = steps is None or steps.swap_rb  # arrays are taken to be RGB
    return drawing.fitted(pixels[..., ::-1] if is_rgb else pixels)
