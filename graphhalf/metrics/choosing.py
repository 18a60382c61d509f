"""Choosing the metric that suits a model."""

from graphhalf.core.model import Reference
from graphhalf.core.running import Feed
from graphhalf.metrics.classes import ClassAgreement, ImageInput
from graphhalf.metrics.metric import Metric


def metric_for(original: Reference, example: Feed, *, has_labels: bool, has_limit: bool) -> Metric:
    """`has_limit` says that the user has given --min-agreement."""
    images = (
        ImageInput(x.shape, original.is_channels_last(name))
        for name, x in example.items()
        if x.ndim == 4
    )
    return ClassAgreement(original.output_hints, next(images, ImageInput()), has_labels, has_limit)
