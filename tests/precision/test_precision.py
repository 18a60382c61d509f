import ml_dtypes
import numpy as np
import pytest

from graphhalf.precision import floats
from graphhalf.precision.codecs import BFLOAT16, CODECS, FLOAT16
from graphhalf.precision.grid import Grid, per_channel_grid, per_tensor_grid
from graphhalf.precision.layout import KernelLayout
from graphhalf.precision.rounding import Compensation, round_cancelling, round_compensating

RNG = np.random.default_rng(0)


def every_kind_of_float():
    patterns = RNG.integers(0, 2**32, 2_000_000, dtype=np.uint32).view(np.float32)
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[:-1] + halves[1:]) / 2
    return np.concatenate([patterns, halves, ties, np.nextafter(ties, 0), -ties])


@pytest.mark.parametrize("with_nan", [False, True])
def test_simd_cast_gives_the_bytes_of_numpy(with_nan):
    values = every_kind_of_float()
    values = values if with_nan else values[~np.isnan(values)]
    assert floats._float16_encoder() is floats._to_float16_with_simd
    assert np.array_equal(FLOAT16.narrow(values), floats._to_float16_with_numpy(values))


def test_bfloat16_rounds_as_tensorflow_does():
    values = every_kind_of_float()
    with np.errstate(all="ignore"):
        expected = values.astype(ml_dtypes.bfloat16).astype(np.float32)
    np.testing.assert_array_equal(BFLOAT16.rounded(values), expected)


@pytest.mark.parametrize(
    ("values", "dtype", "kind"),
    [
        ([1.5, 65519], "float16", None),
        ([1, 2049], "float16", "inexact"),
        ([1, -65520], "float16", "overflow"),
        ([1.5, 105288], "bfloat16", None),
        ([3.4e38], "bfloat16", "overflow"),
        ([1e-9] * 100, "float16", "underflow"),
        ([1e-9] * 100, "bfloat16", None),
        ([1e-9] * 100_000 + [0.5], "float16", None),
        ([0, 0], "float16", None),
        ([1, np.inf], "float16", "non_finite"),
        ([np.nan] + [1] * 300_000, "float16", "non_finite"),
    ],
)
def test_range_guard(values, dtype, kind):
    hazard = CODECS[dtype].hazard_of(np.array(values, np.float32))
    assert (hazard and hazard.kind) == kind


@pytest.mark.parametrize("make_grid", [per_tensor_grid, per_channel_grid])
@pytest.mark.parametrize(
    "kernel",
    [
        RNG.normal(size=(9, 7)),
        RNG.uniform(5, 6, (9, 7)),
        -RNG.uniform(0, 1e-30, (9, 7)),
        RNG.normal(size=(9, 7)) * [0, 1e-9, 1, 1, 1, 1e3, 1e30],
        np.full((9, 7), -2.5),
        np.zeros((9, 7)),
    ],
)
def test_a_grid_holds_every_value_to_half_a_step(make_grid, kernel):
    kernel = kernel.astype(np.float32)
    grid = make_grid(kernel, KernelLayout(kernel.shape, (1,)))
    levels = np.rint(grid.positions(kernel))
    assert grid.lowest <= min(0, levels.min()) and max(0, levels.max()) <= grid.highest
    assert np.all(np.abs(grid.decode(levels) - kernel) <= 0.5001 * grid.steps)


def test_a_layout_goes_there_and_back():
    kernel = RNG.normal(size=(2, 3, 4, 5))
    layout = KernelLayout(kernel.shape, (2,), (0, 1))
    assert np.array_equal(layout.by_channel(kernel)[1, 2], kernel[:, :, 1, 2].ravel())
    assert np.array_equal(layout.as_stored(layout.by_channel(kernel)), kernel)


@pytest.mark.parametrize("shape", [(8, 64, 1), (8, 16, 9), (8, 1, 9)])
def test_rounding_errors_cancel_in_each_channel_and_window(shape):
    positions = RNG.uniform(-100, 100, shape).astype(np.float32)
    errors = round_cancelling(positions, -128, 127) - positions
    assert np.abs(errors.sum(axis=(1, 2))).max() <= 0.501
    assert np.abs(errors.sum(axis=2)).max() <= 1
    assert np.abs(errors).max() < 1


@pytest.mark.parametrize("length", [1, 9, 1000, 4099])
@pytest.mark.parametrize("fractions", [4, 64, 2**16])  # the fewer, the more ties
def test_the_roundings_that_flip_are_the_first_of_those_nearest_to_a_tie(length, fractions):
    whole = np.random.default_rng(0).integers(-100 * fractions, 100 * fractions, (20, length))
    positions = (whole / fractions).astype(np.float32)
    expected = np.rint(positions)
    for row, errors in zip(expected, expected - positions, strict=True):
        excess = round(errors.sum(dtype=float))
        row[np.argsort(-np.sign(excess) * errors, kind="stable")[: abs(excess)]] -= np.sign(excess)
    assert np.array_equal(round_cancelling(positions[..., None], -128, 127)[..., 0], expected)


def test_compensation_beats_cancelling_on_correlated_inputs():
    inputs = RNG.normal(size=(4000, 10)) @ RNG.normal(size=(10, 100))
    inputs += 0.1 * RNG.normal(size=inputs.shape)
    positions = RNG.uniform(-100, 100, (16, 100, 1)).astype(np.float32)
    grid = Grid(KernelLayout(positions.shape), np.float32(1), -128, 127)
    compensation = Compensation.for_inputs((inputs[:2000].T @ inputs[:2000])[None])
    fitted = round_compensating(positions, compensation, grid)

    def unseen_error(levels):
        return np.linalg.norm(inputs[2000:] @ (levels - positions)[..., 0].T)

    assert unseen_error(fitted) < 0.4 * unseen_error(round_cancelling(positions, -128, 127))
