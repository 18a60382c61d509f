import pytest

from graphhalf.onnx.opencv.repairs.pixel_shuffle import REPAIR
from tests.onnx.repairing import (
    ops,
    repaired,
)


@pytest.mark.parametrize("layer", ["DepthToSpace<", 'DepthToSpace<mode="CRD", ', "SpaceToDepth<"])
def test_on_an_open_batch_it_is_written_out(layer):
    model = repaired(REPAIR, "float[n,8,4,6]", f"y = {layer}blocksize=2>(x)")
    assert ops(model) == ["Reshape", "Transpose", "Reshape"]


def test_on_a_fixed_batch_it_stays():
    assert repaired(REPAIR, "float[2,8,4,6]", "y = DepthToSpace<blocksize=2>(x)") is None
