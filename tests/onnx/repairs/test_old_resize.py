import pytest

from graphhalf.onnx.opencv.repairs.old_resize import REPAIR
from tests.onnx.repairing import (
    floats,
    ops,
    repaired,
)

SCALES = floats(1, 1, 2, 3)


@pytest.mark.parametrize(("op", "opset"), [("Upsample", 9), ("Resize", 10)])
def test_the_opset_is_raised_with_every_node_that_it_changes(op, opset):
    body = f"""c = Clip<max=1.0>(x) p = Pad<pads=[0,0,1,0,0,0,0,1], value=2.0>(c)
        u = {op}(p, s) y = {op}<mode="linear">(u, s)"""
    model = repaired(REPAIR, "float[n,2,h,w]", body, opset, s=SCALES)
    assert model.opset_import[0].version == 11 and ops(model) == ["Clip", "Pad", "Resize", "Resize"]


def test_a_slice_takes_its_bounds_as_inputs():
    body = 'c = Slice<starts=[1], ends=[3], axes=[2]>(x) y = Upsample<mode="linear">(c, s)'
    assert len(repaired(REPAIR, "float[n,2,4,4]", body, 9, s=SCALES).graph.node[0].input) == 4


def test_nearest_upsampling_keeps_its_opset():
    assert repaired(REPAIR, "float[n,2,4,4]", "y = Upsample(x, s)", 9, s=SCALES) is None
