import numpy as np

from graphhalf.onnx.opencv.repairs.boolean_constant import REPAIR
from tests.onnx.repairing import (
    floats,
    repaired,
    stored,
)


def chosen(values):
    return repaired(
        REPAIR, "float[n,2,3]", "c = Cast<to=9>(m) y = Where(c, x, z)", m=values, z=np.float32(3)
    )


def test_a_mask_is_stored_as_integers():
    mask = np.array([[True, False, True]])
    model = repaired(REPAIR, "float[n,2,3]", "y = Where(m, x, z)", m=mask, z=np.float32(3))
    assert sorted(each.dtype.name for each in stored(model).values()) == ["float32", "int8"]


def test_a_mask_of_numbers_stays():
    assert chosen(floats(1, 0, 1)) is None
