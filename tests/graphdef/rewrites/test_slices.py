import pytest

from graphhalf.graphdef.rewrites.slices import slice_plainly
from tests.rewriting import repaired, stays


@pytest.mark.parametrize(
    ("function", "shape", "ops"),
    [
        (lambda x: x[:, 1:-1, :-2], (4, 6, 8), "Slice"),
        (lambda x: x[..., -3:], (5, 8), "Slice"),
    ],
)
def test_a_crop_becomes_a_slice(function, shape, ops):
    assert repaired(function, slice_plainly, *shape) == set(ops.split())


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: x[:, ::2], (4, 6, 8)),
        (lambda x: x[:, 0], (4, 6, 8)),
        (lambda x: x[:, :-1], (None, 8)),
    ],
)
def test_steps_and_dropped_axes_are_left_alone(function, shape):
    assert stays(function, slice_plainly, *shape)
