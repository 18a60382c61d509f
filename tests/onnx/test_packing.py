"""Fewer than 8 bits, in ONNX Runtime and in each release of OpenCV."""

import numpy as np
import onnx
import pytest

from graphhalf import ShrinkOptions, inspect, load_tensor, shrink
from tests.graphs import error, noise
from tests.onnx.packed import shrink_to
from tests.onnx.test_onnx_input import KERNEL, PLACES, X, interface, run, write
from tests.releases import PYTHONS, Case, verdicts

# The kernel's shape, the input's, and the layer. Odd counts leave the last bytes half empty.
LAYERS = [
    ((131, 7, 3, 3), (7, 6, 6), "Conv<kernel_shape=[3,3]>"),
    ((129, 1, 7, 7), (129, 8, 8), "Conv<kernel_shape=[7,7], group=129>"),
    ((24, 130, 2, 2), (24, 4, 4), "ConvTranspose<kernel_shape=[2,2], strides=[2,2]>"),
    ((129, 65), (65,), "Gemm<transB=1>"),
    ((64, 200), (64,), "MatMul"),
]


def layer_model(path, shape, sizes, layer, opset=13):
    model = onnx.parser.parse_model(
        f'<ir_version: 7, opset_import: ["": {opset}]> '
        f"g (float[N,{','.join(map(str, sizes))}] x) => (y) {{ y = {layer}(x, w) }}"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(noise(*shape), "w"))
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return path


def test_every_width_of_every_layer_runs_alike_everywhere(tmp_path):
    cases = []
    for number, (shape, sizes, layer) in enumerate(LAYERS):
        opset = 9 if number == 0 else 13  # where a Slice takes attributes
        declared = (sizes[0], "H", "W") if number == 1 else sizes
        model, x = layer_model(tmp_path / "m.onnx", shape, declared, layer, opset), noise(2, *sizes)
        for bits in range(2, 8):
            result = shrink_to(bits, model, small := tmp_path / f"{number}_{bits}.onnx")
            assert [weight.bits for weight in result.weights] == [bits]
            assert 0 < result.bytes_after - np.prod(shape) * bits / 8 < 2000
            y = run(small, x)
            assert 0.7 < error(run(model, x), y) * 2**bits < 3
            cases.append(Case(small, None, np.moveaxis(x, 1, -1), y, 1e-4))
    got = verdicts(cases, [release for release in PYTHONS if release != "4.5"])
    wrong = {
        case.model.name: x for case, x in zip(cases, got, strict=True) if {*x.values()} != {"y"}
    }
    assert wrong == {}


@pytest.mark.parametrize("place", PLACES)
def test_it_is_packed_and_widened_exactly_wherever_it_is(tmp_path, place):
    model, small = write(tmp_path / "model.onnx", PLACES[place]), tmp_path / "small.onnx"
    result = shrink_to(5, model, small)
    onnx.checker.check_model(small, full_check=True)
    assert result.bytes_after == small.stat().st_size < 0.26 * result.bytes_before
    assert 0 < error(run(model), run(small)) < 0.1 and interface(small) == interface(model)
    assert not shrink(small, tmp_path / "again.onnx", ShrinkOptions(ops="all")).weights
    wide = shrink(small, tmp_path / "wide.onnx", ShrinkOptions(dtype="float32"))
    assert {weight.detail for weight in wide.weights} == {"widened from int5"}
    assert abs(wide.bytes_after - result.bytes_before) < 100
    assert error(run(small), run(wide.output)) < 1e-6


def test_its_values_are_read_back_and_zero_stays_zero(tmp_path):
    sparse = KERNEL * (noise(64, 64, seed=2) > 0)
    sparse[:, 3] = 0
    model = write(tmp_path / "model.onnx", ir_version=3, opset=8, values=sparse)
    shrink_to(3, model, small := tmp_path / "small.onnx")
    values = load_tensor(small, "w")
    assert error(X @ values, run(small)) < 1e-6 and not values[sparse == 0].any()
    assert max(len(np.unique(column)) for column in values.T) <= 8
    assert inspect(small).sizes["float32"] == pytest.approx(model.stat().st_size, abs=100)
