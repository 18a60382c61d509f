import numpy as np

from graphhalf.onnx.opencv.repairs.gather_nd import REPAIR
from tests.onnx.repairing import (
    ops,
    repaired,
)


def test_constant_indices_become_a_gather():
    indices = np.array([[[0, 1], [1, -1], [1, 0]]])
    model = repaired(REPAIR, "float[2,3,4]", "y = GatherND(x, i)", i=indices)
    assert ops(model) == ["Reshape", "Gather", "Reshape"]


def test_indices_for_each_sample_stay():
    body = "y = GatherND<batch_dims=1>(x, i)"
    assert repaired(REPAIR, "float[2,3,4]", body, i=np.array([[0], [2]])) is None
