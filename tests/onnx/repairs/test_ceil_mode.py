import pytest

from graphhalf.onnx.opencv.repairs.ceil_mode import REPAIR
from tests.onnx.repairing import (
    attributes,
    needs_standard_runtime,
    repaired,
)


def pooled(rows, columns):
    body = "y = MaxPool<kernel_shape=[2,2], strides=[3,3], ceil_mode=1>(x)"
    return repaired(REPAIR, f"float[n,2,{rows},{columns}]", body)


@needs_standard_runtime
def test_an_empty_last_window_is_dropped_and_a_partial_one_padded():
    assert attributes(pooled(6, 7).graph.node[0])["pads"] == [0, 0, 0, 1]


def test_partial_last_windows_stay():
    assert pooled(7, 7) is None


@needs_standard_runtime
@pytest.mark.parametrize("pads", [[0, 0, 0, 0], [1, 1, 1, 0]])
def test_an_average_does_not_count_what_overhangs_its_padding(pads):
    body = f"""y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads={pads},
        ceil_mode=1, count_include_pad=1>(x)"""
    assert repaired(REPAIR, "float[n,2,6,5]", body)
