import numpy as np
import pytest

from graphhalf.onnx.opencv.repairs.triangle import REPAIR
from tests.onnx.repairing import (
    ops,
    repaired,
)


@pytest.mark.parametrize("call", ["Trilu(x)", "Trilu<upper=0>(x, k)"])
def test_it_becomes_a_where(call):
    assert ops(repaired(REPAIR, "float[n,3,4]", f"y = {call}", k=np.int64(-1))) == ["Where"]


def test_one_of_open_size_stays():
    assert repaired(REPAIR, "float[n,3,w]", "y = Trilu(x)") is None
