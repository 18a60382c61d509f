import pytest

from graphhalf.onnx.opencv.repairs.average_padding import REPAIR
from tests.onnx.repairing import (
    needs_standard_runtime,
    repaired,
)


def pooled(sizes, is_counted, producer, settings=""):
    body = f"""y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,0], strides=[2,1],
        count_include_pad={is_counted}{settings}>(x)"""
    return repaired(REPAIR, f"float[n,2,{sizes}]", body, producer=producer)


@pytest.mark.parametrize("sizes", ["6,5", "h,w"])
@pytest.mark.parametrize(("is_counted", "producer"), [(0, "pytorch"), (1, "other")])
def test_padding_that_opencv_would_count_otherwise_is_corrected(sizes, is_counted, producer):
    assert pooled(sizes, is_counted, producer).producer_name == producer


@needs_standard_runtime
def test_a_window_that_overhangs_the_padding_is_corrected():
    assert pooled("6,5", 0, "pytorch", ", ceil_mode=1")


@pytest.mark.parametrize(("is_counted", "producer"), [(1, "pytorch"), (0, "other")])
def test_padding_that_opencv_counts_the_same_stays(is_counted, producer):
    assert pooled("6,5", is_counted, producer) is None
