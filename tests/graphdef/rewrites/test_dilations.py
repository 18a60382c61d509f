import pytest

from graphhalf.graphdef.rewrites.dilations import dilate_through_the_batch
from tests.graphs import conv
from tests.rewriting import repaired, stays


@pytest.mark.parametrize(
    ("function", "shape", "ops"),
    [
        (
            lambda x: conv(x, "w", 4, 3, dilations=2),
            (7, 9, 3),
            "BatchToSpaceND Conv2D SpaceToBatchND",
        ),
        (
            lambda x: conv(x, "w", 4, 2, dilations=[3, 2]),
            (7, 9, 3),
            "BatchToSpaceND Conv2D SpaceToBatchND",
        ),
    ],
)
def test_dilations_go_through_the_batch(function, shape, ops):
    assert repaired(function, dilate_through_the_batch, *shape) == set(ops.split())


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: conv(x, "w", 4, dilations=2), (None, None, 3)),
        (lambda x: conv(x, "w", 4), (4, 6, 8)),
    ],
)
def test_open_sizes_and_plain_convolutions_are_left_alone(function, shape):
    assert stays(function, dilate_through_the_batch, *shape)
