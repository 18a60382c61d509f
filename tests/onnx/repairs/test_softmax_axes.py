import pytest

from graphhalf.onnx.opencv.repairs.softmax_axes import REPAIR
from tests.onnx.repairing import (
    attributes,
    ops,
    repaired,
)


@pytest.mark.parametrize("layer", ["Softmax", "LogSoftmax<axis=2>"])
def test_several_axes_are_merged(layer):
    assert ops(repaired(REPAIR, "float[n,2,3,4]", f"y = {layer}(x)", 11))[::2] == ["Reshape"] * 2


def test_the_default_of_opset_12_is_written_out():
    assert attributes(repaired(REPAIR, "float[n,5,1,1]", "y = Softmax(x)", 12).graph.node[0]) == {
        "axis": 1
    }


@pytest.mark.parametrize(("axis", "opset"), [(3, 11), (1, 13)])
def test_one_axis_stays(axis, opset):
    assert repaired(REPAIR, "float[n,2,3,4]", f"y = Softmax<axis={axis}>(x)", opset) is None
