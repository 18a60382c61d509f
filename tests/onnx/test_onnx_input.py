"""ONNX files as the original, against ONNX Runtime in a default session."""

import random

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from graphhalf import (
    GraphhalfError,
    InputError,
    ShrinkOptions,
    UsageError,
    inspect,
    load_tensor,
    shrink,
    verify,
)
from tests.end_to_end.test_hardening import with_bytes_changed
from tests.end_to_end.test_interface import run_without
from tests.graphs import error, noise

X, KERNEL = noise(3, 64), noise(64, 64, seed=1) / 8
HEAD = '<ir_version: {}, opset_import: ["": {}, "own": 1]> g (float[N,64] x) => (float[N,64] y)'
HOLDER = "w = Constant<value = float[1] {0}>()"
TRUE = "m = ReduceMax<keepdims=0>(x) c = Equal(m, m)"  # a constant would be folded

# Each has the kernel `w`, as an initializer unless it has the holder.
PLACES = {
    "initializer": "{ y = MatMul(x, w) }",
    "constant": f"{{ {HOLDER} y = MatMul(x, w) }}",
    "shared": "{ a = MatMul(x, w) y = Gemm<transB=1>(a, w, x) }",
    "moved": "{ t = Transpose(w) y = MatMul(x, t) }",
    "branch": f"""{{ {TRUE} y = If(c) <
        then_branch = a () => (float[N,64] p) {{ {HOLDER} p = MatMul(x, w) }},
        else_branch = b () => (float[N,64] q) {{ {HOLDER} q = MatMul(x, w) }}> }}""",
    "outer scope": f"""{{ {TRUE} y = If(c) <
        then_branch = a () => (float[N,64] p) {{ p = MatMul(x, w) }},
        else_branch = b () => (float[N,64] q) {{ q = Neg(x) }}> }}""",
    "in a function": f"""{{ a = own.f(x) y = own.f(a) }}
        <domain: "own", opset_import: ["": 17]> f (u) => (v) {{ {HOLDER} v = MatMul(u, w) }}""",
    "into a function": """{ y = own.f(x, w) }
        <domain: "own", opset_import: ["": 17]> f (u, k) => (v) { v = MatMul(u, k) }""",
}


def write(path, body=PLACES["initializer"], ir_version=8, opset=17, values=KERNEL, **saving):
    model, tensor = (
        onnx.parser.parse_model(HEAD.format(ir_version, opset) + body),
        numpy_helper.from_array(values, "w"),
    )
    graphs = [each.g for node in model.graph.node for each in node.attribute]
    nodes = [node for each in (model.graph, *graphs, *model.functions) for node in each.node]
    for node in (node for node in nodes if node.output[0] == "w"):
        node.attribute[0].t.CopyFrom(tensor)
    if HOLDER not in body:
        model.graph.initializer.append(tensor)
    if ir_version < 4:
        model.graph.input.append(helper.make_tensor_value_info("w", 1, values.shape))
    helper.set_model_props(model, {"labels": "a, b"})
    onnx.save(model, path, **saving)
    return path


def run(path, x=X):
    return onnxruntime.InferenceSession(str(path)).run(None, {"x": x})[0]


def interface(path):
    session, model = onnxruntime.InferenceSession(str(path)), onnx.load(path)
    ends = [(x.name, x.type, x.shape) for x in (*session.get_inputs(), *session.get_outputs())]
    return ends, model.ir_version, list(model.opset_import), list(model.metadata_props)


@pytest.fixture
def small(tmp_path):
    return tmp_path / "small.onnx"


@pytest.mark.parametrize(
    ("dtype", "size", "limit"), [("float16", 0.53, 1e-3), ("int8", 0.31, 0.02)]
)
@pytest.mark.parametrize("place", PLACES)
def test_a_weight_is_shrunk_and_widened_wherever_it_is(tmp_path, small, place, dtype, size, limit):
    model = write(tmp_path / "model.onnx", PLACES[place])
    result = shrink(model, small, ShrinkOptions(dtype=dtype))
    onnx.checker.check_model(small, full_check=True)
    assert result.bytes_after == small.stat().st_size < size * result.bytes_before
    assert 0 < error(run(model), run(small)) < limit and interface(small) == interface(model)
    assert not any(w.storage != "float32" for w in shrink(small, tmp_path / "again.onnx").weights)
    wide = shrink(small, tmp_path / "wide.onnx", ShrinkOptions(dtype="float32"))
    assert (
        wide.bytes_after > 0.98 * result.bytes_before and error(run(small), run(wide.output)) < 1e-6
    )


@pytest.mark.parametrize("place", ["constant", "branch", "in a function"])
def test_a_budget_measures_a_weight_wherever_it_is(tmp_path, small, place):
    model = write(tmp_path / "model.onnx", PLACES[place])
    np.save(samples := tmp_path / "x.npy", noise(32, 64))
    for budget, storage in (0.05, "uint8"), (0.002, "float16"):
        options = ShrinkOptions(max_error=budget, samples=samples, save_plan=tmp_path / "plan.json")
        assert storage in {weight.storage for weight in shrink(model, small, options).weights}
        assert error(run(model), run(small)) < budget
    again = shrink(model, tmp_path / "again.onnx", ShrinkOptions(plan=tmp_path / "plan.json"))
    assert small.read_bytes() == (tmp_path / again.output).read_bytes()


@pytest.mark.parametrize("dtype", ["float16", "uint8"])
def test_the_oldest_files_still_run_in_opencv(tmp_path, small, dtype):
    model = write(tmp_path / "model.onnx", ir_version=3, opset=7)
    result = shrink(model, small, ShrinkOptions(dtype=dtype, verify=True))
    onnx.checker.check_model(small)
    exec(result.opencv_line, names := {"cv2": cv2})
    names["net"].setInput(X[:1])
    assert error(run(model)[:1], names["net"].forward()) < 0.02 and interface(small) == interface(
        model
    )


def test_8_bits_are_folded_and_leave_the_activations_alone(tmp_path, small):
    shrink(write(tmp_path / "model.onnx"), small, ShrinkOptions(dtype="uint8"))
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "loaded.onnx")
    onnxruntime.InferenceSession(str(small), options)
    assert [node.op_type for node in onnx.load(tmp_path / "loaded.onnx").graph.node] == ["MatMul"]
    assert error(X @ load_tensor(small, "w"), run(small)) < 1e-6


def test_8_bits_of_the_first_release_still_widen(tmp_path):
    body = "{ k = DequantizeLinear<axis=1>(w, s) y = MatMul(x, k) }"
    codes, steps = (KERNEL * 100).astype("i1"), np.linspace(0.01, 0.02, 64, dtype="f4")
    model = onnx.load(old := write(tmp_path / "old.onnx", body, values=codes))
    model.graph.initializer.append(numpy_helper.from_array(steps, "s"))
    onnx.save(model, old)
    result = shrink(old, tmp_path / "wide.onnx", ShrinkOptions(dtype="float32"))
    assert error(X @ (codes * steps), run(result.output)) < 1e-6
    assert "quantized already" in shrink(old, tmp_path / "small.onnx").warnings[0]


def test_a_large_weight_is_streamed(tmp_path, small):
    body = "{ a = MatMul(x, w) t = Transpose(w) y = MatMul(a, t) }"
    model = write(tmp_path / "model.onnx", body, values=noise(64, 10_000))
    assert shrink(model, small).bytes_after == small.stat().st_size
    assert error(run(model), run(small)) < 1e-3 and interface(small) == interface(model)


def test_external_data_is_read_only_from_the_models_folder(tmp_path, small):
    (folder := tmp_path / "folder").mkdir()
    model, data = (
        write(folder / "model.onnx", save_as_external_data=True, location="data"),
        folder / "data",
    )
    result = shrink(model, small, ShrinkOptions(verify=True))
    assert result.bytes_before > KERNEL.nbytes and error(X @ KERNEL, run(small)) < 1e-3
    with pytest.raises(UsageError, match="would be lost"):
        shrink(model, small, ShrinkOptions(report=data))
    data.rename(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="is missing"):
        inspect(model)
    data.symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="outside the model's folder"):
        inspect(model)


def test_samples_for_an_input_that_is_named_as_in_tensorflow(tmp_path, small):
    model = onnx.load(path := write(tmp_path / "model.onnx"))
    model.graph.input[0].name = model.graph.node[0].input[0] = "x:0"
    onnx.save(model, path)
    np.savez(samples := tmp_path / "x.npz", **{"x:0": X})
    assert (
        shrink(path, small, ShrinkOptions(verify=True, samples=samples)).verification.samples == 3
    )


def test_the_guard_knows_the_use(tmp_path, small):
    tiny = np.where(np.arange(64 * 8) % 2, 1, 1e-9).astype("f4").reshape(8, 64)
    body = "{ m = ReduceMax<axes=[0]>(x) d = Div(m, w) s = ReduceMin<axes=[0]>(d) y = Add(x, s) }"
    result = shrink(
        write(tmp_path / "model.onnx", body, values=tiny), small, ShrinkOptions(ops="all")
    )
    assert [weight.reason for weight in result.weights] == ["underflow"]


def test_pruning_cuts_at_inner_values(tmp_path, small):
    model = write(tmp_path / "model.onnx", "{ a = Relu(x) b = MatMul(a, w) y = Neg(b) }")
    with pytest.raises(UsageError, match="--prune"):
        shrink(model, small, ShrinkOptions(outputs="b", verify=True))
    shrink(model, small, ShrinkOptions(inputs="a", outputs="b", prune=True, verify=True))
    (got,) = onnxruntime.InferenceSession(str(small)).run(["b"], {"a": X})
    assert error(X @ KERNEL, got) < 1e-3 and verify(model, small).passed


def test_a_failed_check_blames_the_weight(tmp_path):
    model, other = write(tmp_path / "a.onnx"), write(tmp_path / "b.onnx", values=KERNEL * 1.5)
    assert verify(model, other).blame == ("w",)


def test_bad_input_is_exit_2_with_the_cause(cli, tmp_path, small):
    model = write(tmp_path / "model.onnx")
    assert "ends in .onnx" in cli("--input", model, "--output", tmp_path / "small.pb").err
    data = model.read_bytes()
    for damaged in (data[: len(data) // 2], data[:2], data[40:]):
        model.write_bytes(damaged)
        outcome = cli("--input", model, "--output", small)
        assert outcome.code == 2 and "damaged" in outcome.err


def test_no_command_needs_tensorflow(tmp_path, small):
    model = write(tmp_path / "model.onnx")
    shrinking = ["--input", model, "--output", small, "--verify", "--report", tmp_path / "r.html"]
    for words in shrinking, ["inspect", small], ["verify", model, small]:
        assert run_without(["tensorflow", "keras", "tf2onnx"], *words).returncode == 0


@pytest.mark.parametrize("place", ["shared", "branch", "in a function"])
def test_seeded_mutations_are_accepted_or_refused_cleanly(tmp_path, small, place):
    rng, outcomes = random.Random(0), set()
    data = write(model := tmp_path / "model.onnx", PLACES[place], values=noise(16, 16)).read_bytes()
    for number in range(300):
        model.write_bytes(with_bytes_changed(data, rng))
        try:
            inspect(model)
            outcomes.add(shrink(model, small, ShrinkOptions(no_verify=number > 30)).written)
        except GraphhalfError:
            outcomes.add(False)
    assert outcomes == {False, True}
