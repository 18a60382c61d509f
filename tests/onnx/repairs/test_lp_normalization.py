import pytest

from graphhalf.onnx.opencv.repairs.lp_normalization import REPAIR
from tests.onnx.repairing import (
    ops,
    repaired,
)


@pytest.mark.parametrize("settings", ["p=1, axis=1", "p=2"])
def test_it_is_written_out_and_zeros_stay_zeros(settings):
    body = f"r = Relu(x) y = LpNormalization<{settings}>(r)"
    assert ops(repaired(REPAIR, "float[n,2,2]", body))[-1] == "Div"


def test_one_of_doubles_stays():
    assert repaired(REPAIR, "double[n,2,2]", "y = LpNormalization(x)") is None
