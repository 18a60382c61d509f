import numpy as np
import pytest

from graphhalf.onnx.opencv.repairs.unusual_padding import REPAIR
from tests.onnx.repairing import (
    ints,
    ops,
    repaired,
)


def padded(sizes, mode, *pads):
    return repaired(REPAIR, f"float[{sizes}]", f'y = Pad<mode="{mode}">(x, p)', 19, p=ints(*pads))


@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_negative_padding_becomes_a_slice(mode):
    assert ops(padded("n,2,5,5", mode, 0, 0, -1, 2, 0, 0, 1, -2)) == ["Slice", "Pad"]


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_the_border_of_a_sequence_is_gathered(mode):
    assert ops(padded("n,2,5", mode, 0, 0, 2, 0, 0, 3)) == ["Gather"]


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_a_long_signal_gets_no_index_for_each_value(mode):
    model = padded("n,1,40000", mode, 0, 0, 2, 0, 0, 3)
    assert ops(model) == ["Gather", "Gather", "Concat"] and model.ByteSize() < 1000


def test_padding_for_some_axes_is_given_for_all():
    constants = {"p": ints(1, 2), "v": np.float32(3), "axes": ints(-1)}
    assert repaired(REPAIR, "float[n,2,5]", "y = Pad(x, p, v, axes)", 18, **constants)


def test_the_mirrored_border_of_an_image_stays():
    assert padded("n,2,5,5", "reflect", 0, 0, 1, 2, 0, 0, 1, 2) is None
