"""Drawing boxes and masks on a photo, for the report. Images are BGR, with 8 bits a value."""

import colorsys

import numpy as np

from graphhalf.precision.floats import Array
from graphhalf.support.optional import require

_GOLDEN_RATIO = 0.618034
_LONGEST_SIDE = 480


def fitted(pixels: Array) -> Array:
    """Returns rows, columns and one or three channels of 0 to 255 as an image of a modest size."""
    cv2, image = require("cv2"), np.ascontiguousarray(pixels.clip(0, 255).round(), np.uint8)
    image = image if image.shape[-1] == 3 else image[..., :1].repeat(3, axis=-1)
    factor = _LONGEST_SIDE / max(image.shape[:2])
    size = [max(1, round(factor * side)) for side in image.shape[1::-1]]
    method = cv2.INTER_AREA if factor < 1 else cv2.INTER_NEAREST
    return np.asarray(cv2.resize(image, size, interpolation=method))


def in_colours_of(photo: Array, pixels: Array) -> Array:
    """Returns a model's output image, with red and blue in the order that is nearer the photo."""
    image, colour = fitted(pixels), photo.mean(axis=(0, 1))
    orders = (image, image[..., ::-1].copy())
    return min(orders, key=lambda each: float(np.abs(each.mean(axis=(0, 1)) - colour).sum()))


def with_boxes(photo: Array, corners: Array, scores: Array, classes: Array) -> Array:
    """`corners` has a row of left, top, right and bottom for each box, as shares of the photo."""
    cv2, image = require("cv2"), photo.copy()
    places = (corners.clip(0, 1) * np.tile(photo.shape[1::-1], 2)).round().astype(int).tolist()
    for (left, top, *end), score, number in zip(places, scores, classes.astype(int), strict=True):
        colour, text = _colour(number + 1), f"{number}: {score:.2f}"
        cv2.rectangle(image, (left, top), end, colour, 2)
        cv2.rectangle(image, (left, top), (left + 8 * len(text) + 4, top + 16), colour, cv2.FILLED)
        font = cv2.FONT_HERSHEY_SIMPLEX
        cv2.putText(image, text, (left + 3, top + 12), font, 0.42, (0, 0, 0), 1, cv2.LINE_AA)
    return image


def with_mask(photo: Array, classes: Array) -> Array:
    """Tints each pixel with the colour of its class. Class 0 is taken for the background."""
    cv2 = require("cv2")
    classes = cv2.resize(
        classes.astype(np.float32), photo.shape[1::-1], interpolation=cv2.INTER_NEAREST
    )
    image = photo.copy()
    for number in (int(each) for each in np.unique(classes) if each):
        image[classes == number] = (photo[classes == number] + np.array(_colour(number))) / 2
    return image


def _colour(number: int) -> tuple[int, ...]:
    return tuple(round(255 * x) for x in colorsys.hsv_to_rgb(number * _GOLDEN_RATIO % 1, 0.7, 1))
