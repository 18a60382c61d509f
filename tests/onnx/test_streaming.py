"""Large tensors stay on disk, wherever and however a file stores them."""

import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from graphhalf import InputError, ShrinkOptions, inspect, load_tensor, shrink
from graphhalf.onnx.reading import read_onnx
from graphhalf.onnx.writing import serialized
from graphhalf.support import limits
from tests.graphs import error, noise
from tests.onnx.models import outputs, parsed, saved
from tests.onnx.test_onnx_input import KERNEL, PLACES, X, run, write

ENDS = "(float[N,64] x) => (float[N,64] y)"
EXTERNAL = {"save_as_external_data": True, "location": "data", "convert_attribute": True}


def peak_bytes(job):
    job()  # for its imports
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("place", "saving", "slim"),
    [
        ("initializer", {}, False),
        ("initializer", EXTERNAL, True),
        ("constant", {}, False),
        ("branch", {}, True),
        ("in a function", EXTERNAL, False),
    ],
)
def test_a_weight_is_never_held_whole(tmp_path, place, saving, slim):
    kernel = noise(64, 2**16)
    model = write(tmp_path / "model.onnx", PLACES[place], values=kernel, **saving)
    small, options = tmp_path / "small.onnx", ShrinkOptions(slim=slim, no_verify=True)
    assert peak_bytes(lambda: shrink(model, small, options)) < kernel.nbytes / 4
    assert kernel.astype(np.float16).tobytes() in small.read_bytes()


@pytest.mark.parametrize(
    ("layer", "shape", "x"),
    [
        ("Conv", (96, 1011, 7, 7), (1, 1011, 7, 7)),
        ("ConvTranspose<group=3>", (3033, 32, 7, 7), (1, 3033, 1, 1)),
        ("Gemm", (49539, 96), (1, 49539)),
    ],
)
def test_a_batch_norm_is_folded_chunk_by_chunk(tmp_path, layer, shape, x):
    text = f"""(float[{",".join(map(str, x))}] x) => (float[] y) {{
        a = {layer}(x, w) y = BatchNormalization(a, scale, mean, mean, variance) }}"""
    kernel, statistics = noise(*shape), {"mean": noise(96), "variance": abs(noise(96, seed=2)) + 1}
    model = saved(
        tmp_path / "a.onnx", parsed(text, w=kernel, scale=noise(96, seed=1), **statistics)
    )
    small, options = (
        tmp_path / "small.onnx",
        ShrinkOptions(slim=True, dtype="float32", no_verify=True),
    )
    assert peak_bytes(lambda: shrink(model, small, options)) < kernel.nbytes / 2
    assert "BatchNormalization" not in {node.op_type for node in onnx.load(small).graph.node}
    assert error(outputs(model, x=noise(*x))[0], outputs(small, x=noise(*x))[0]) < 1e-5


def test_constants_that_only_start_alike_are_not_merged(tmp_path):
    first, other = noise(2**12, 64), noise(2**12, 64)
    other[-1, -1] += 1
    text = "(float[N,4096] x) => (float[N,64] p, float[N,64] q, float[N,64] r)"
    text += "{ p = MatMul(x, a) q = MatMul(x, b) r = MatMul(x, c) }"
    model = saved(tmp_path / "model.onnx", parsed(text, a=first, b=other, c=first))
    result = shrink(model, tmp_path / "small.onnx", ShrinkOptions(slim=True))
    assert [weight.name for weight in result.weights] == ["a", "b"]


@pytest.mark.parametrize("dtype", ["FLOAT", "FLOAT16", "BFLOAT16", "INT64", "BOOL", "INT4"])
@pytest.mark.parametrize("raw", [True, False])
def test_a_large_tensor_of_any_type_is_read_and_written_back(tmp_path, dtype, raw):
    number = getattr(onnx.TensorProto, dtype)
    values = (np.arange(99 * 101) % 3).astype(helper.tensor_dtype_to_np_dtype(number))
    tensor = numpy_helper.from_array(values.reshape(99, 101), "table")
    if not raw:
        tensor = helper.make_tensor("table", number, [99, 101], values)
    tensor.doc_string, tensor.data_location = "a table", onnx.TensorProto.DEFAULT
    proto = parsed(ENDS + "{ y = Neg(x) }")
    proto.graph.initializer.append(tensor)
    model = read_onnx(saved(tmp_path / "model.onnx", proto))
    (written,) = onnx.load_from_string(serialized(model)).graph.initializer
    read = model.graph.initializers["table"].const_value.numpy()
    assert np.array_equal(read.astype("f4").ravel(), values.astype("f4"))
    assert numpy_helper.to_array(written).tobytes() == numpy_helper.to_array(tensor).tobytes()
    assert written.doc_string == "a table"


@pytest.mark.parametrize("damage", ["short", "long", "empty", "negative", "other type", "length"])
def test_values_that_do_not_fit_their_shape_are_refused(tmp_path, damage):
    proto = parsed(ENDS + "{ y = MatMul(x, w) }", w=KERNEL)
    (tensor,) = proto.graph.initializer
    match damage:
        case "short" | "long":
            tensor.dims[0] += 1 if damage == "short" else -1
        case "empty":
            tensor.ClearField("raw_data")
        case "negative":
            tensor.dims[:] = [-64, -64]
        case "other type":
            tensor.CopyFrom(helper.make_tensor("w", 1, KERNEL.shape, KERNEL.ravel()))
            tensor.data_type = onnx.TensorProto.INT32
        case "length":
            (tmp_path / "data").write_bytes(tensor.raw_data)
            onnx.external_data_helper.set_external_data(tensor, "data", 0, 64)
            tensor.ClearField("raw_data")
    (model := tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
    with pytest.raises(InputError, match=r"damaged ONNX model: .*w (does not fit|has no type or)"):
        inspect(model)


def test_text_that_is_not_utf_8_is_refused(tmp_path):
    model = write(tmp_path / "model.onnx")
    model.write_bytes(model.read_bytes().replace(b"a, b", b"a,\xffb"))
    with pytest.raises(InputError, match="not UTF-8"):
        inspect(model)


@pytest.mark.parametrize("changed", ["model.onnx", "data"])
def test_an_input_that_changes_during_the_run_is_refused(tmp_path, changed):
    model = write(tmp_path / "model.onnx", **(EXTERNAL if changed == "data" else {}))

    def change(stage, done, total):
        if stage == "Planning":
            (tmp_path / changed).write_bytes((tmp_path / changed).read_bytes() + b"\0")

    with pytest.raises(InputError, match="changed while it was being read"):
        shrink(model, tmp_path / "small.onnx", progress=change)
    assert not (tmp_path / "small.onnx").exists()


def test_each_long_stage_reports_its_progress(tmp_path):
    stages, options = {}, ShrinkOptions(no_verify=True)
    model = write(tmp_path / "model.onnx")
    shrink(model, tmp_path / "small.onnx", options, lambda stage, *_: stages.setdefault(stage))
    assert {"Reading", "Planning", "Building", "Writing"} <= set(stages)


@pytest.mark.parametrize("dtype", ["float16", "uint8"])
@pytest.mark.parametrize("place", PLACES)
def test_editing_in_place_gives_the_same_file(tmp_path, place, dtype):
    """An unchecked run edits the model itself, unless it also saves a plan."""
    model, files = write(tmp_path / "model.onnx", PLACES[place]), set()
    for saving in {}, {"save_plan": tmp_path / "plan.json"}:
        options = ShrinkOptions(dtype=dtype, no_verify=True, **saving)
        files.add(Path(shrink(model, tmp_path / "small.onnx", options).output).read_bytes())
    assert len(files) == 1


def test_nodes_that_are_out_of_order_are_sorted(tmp_path):
    model = write(tmp_path / "model.onnx", "{ y = Neg(a) a = MatMul(x, w) }")
    onnx.checker.check_model(shrink(model, tmp_path / "small.onnx").output)
    assert error(-X @ KERNEL, run(tmp_path / "small.onnx")) < 1e-3


def test_too_many_nodes_are_refused(tmp_path, monkeypatch):
    model = write(tmp_path / "model.onnx", "{ a = Neg(x) b = Neg(a) y = MatMul(b, w) }")
    monkeypatch.setattr(limits, "ONNX_NODES", 3)
    assert np.array_equal(load_tensor(model, "w"), KERNEL)
    monkeypatch.setattr(limits, "ONNX_NODES", 2)
    with pytest.raises(InputError, match="more than 2 nodes, which is past graphhalf's limit"):
        inspect(model)
