"""Applying one repair to a small model, and checking what every repair must keep."""

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime

from graphhalf.onnx.opencv.repairing import repair_model
from tests.graphs import noise
from tests.onnx.models import parsed


def repaired(repair, text, shape, opset=17, **initializers):
    """Returns the repaired model, or None if the repair left it alone.

    Asserts that the result computes the same, and that a second run changes nothing.
    """
    before = parsed(text, opset, **initializers)
    model = ir.from_proto(parsed(text, opset, **initializers))
    made = repair_model(model, [repair])
    assert not repair_model(model, [repair])
    after, feed = ir.to_proto(model), {"x": noise(*shape)}
    onnx.checker.check_model(after)
    wanted, got = (
        onnxruntime.InferenceSession(each.SerializeToString()).run(None, feed)
        for each in (before, after)
    )
    for a, b in zip(wanted, got, strict=True):
        np.testing.assert_allclose(b, a, rtol=1e-4, atol=1e-5, strict=True)
    return after if made else None


def ops(model):
    return [node.op_type for node in model.graph.node]


def attributes(node):
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
