import pytest

from graphhalf.onnx.opencv.repairs.stacked_kernel import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ops,
    repaired,
)


def multiplied(*stack):
    return repaired(REPAIR, "float[3,2,3,4]", "y = MatMul(x, k)", k=noise(*stack, 4, 5))


def test_a_stack_that_is_broadcast_comes_first():
    assert ops(multiplied(2)).count("Transpose") == 3


@pytest.mark.parametrize("stack", [(), (1, 1), (3, 2)])
def test_one_matrix_or_a_whole_stack_stays(stack):
    assert multiplied(*stack) is None
