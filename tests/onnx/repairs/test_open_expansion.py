from graphhalf.onnx.opencv.repairs.open_expansion import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ints,
    ops,
    repaired,
)


def expanded(sizes, body, **constants):
    body = f"n = Shape<end=1>(x) target = Concat<axis=0>(n, rest) {body}"
    return repaired(REPAIR, f"float[{sizes}]", body, rest=ints(2, 4), **constants)


TOKEN = "t = Expand(token, target) y = Concat<axis=1>(t, x)"


def test_a_class_token_follows_the_batch():
    assert "Shape" not in ops(expanded("n,3,4", TOKEN, token=noise(1, 1, 4)))


def test_the_token_is_untouched_by_what_is_not_a_number():
    body = "n = Shape<end=1>(x) l = Log(x) s = Shape(l) y = Expand(token, s)"
    assert repaired(REPAIR, "float[n,3,4]", body, token=noise(1, 1, 4))


def test_filled_and_integer_tensors_follow_the_batch():
    assert expanded("n,3,4", "t = ConstantOfShape(target) y = Concat<axis=1>(t, x)")
    assert expanded(
        "n,3,4",
        "i = Expand(at, target) y = Gather(table, i)",
        at=ints(0, 2, 1, 1),
        table=noise(3, 5),
    )


def test_an_expansion_that_its_reader_makes_anyway_goes():
    model = expanded("n,2,4", "t = Expand(token, target) y = Mul(t, x)", token=noise(1, 1, 4))
    assert ops(model) == ["Mul"]


def test_one_to_fixed_sizes_stays():
    assert expanded("2,3,4", TOKEN, token=noise(1, 1, 4)) is None
