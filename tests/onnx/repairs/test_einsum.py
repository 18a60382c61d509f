import pytest

from graphhalf.onnx.opencv.repairs.einsum import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ops,
    repaired,
)


def summed(sizes, equation, other):
    body = f'r = Relu(x) y = Einsum<equation="{equation}">(r, {other})'
    return repaired(REPAIR, f"float[{sizes}]", body, k=noise(2, 5))


@pytest.mark.parametrize(
    ("equation", "other"),
    [("bhid,bhjd->bhij", "x"), ("nchw,cd->ndhw", "k"), ("nchw, ndhw -> dcn", "x")],
)
def test_on_an_open_batch_it_becomes_a_product(equation, other):
    assert "Einsum" not in ops(summed("n,2,3,4", equation, other))


def test_at_fixed_sizes_or_with_an_axis_summed_alone_it_stays():
    assert summed("2,2,3,4", "nchw,cd->ndhw", "k") is None
    assert summed("n,2,3,4", "nchw,cd->nd", "k") is None
