"""Sound ONNX files with parts that onnx-ir does not handle by itself."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from graphhalf import ShrinkOptions, UsageError, inspect, shrink, verify
from tests.graphs import error, noise
from tests.onnx.models import outputs, parsed, saved

X, KERNEL = noise(2, 64), noise(64, 64, seed=1) / 8
ENDS = "(float[N,64] x) => (float[N,64] y)"
WITH_ML = '<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 2]> g '
either_way = pytest.mark.parametrize("slim", [False, True])


@pytest.fixture
def shrunk(tmp_path):
    """Shrinks a model, and returns the paths of the original and of the result."""

    def run(proto, saving=None, **options):
        model = saved(tmp_path / "model.onnx", proto, **saving or {})
        result = shrink(model, small := tmp_path / "small.onnx", ShrinkOptions(**options))
        assert result.bytes_after == small.stat().st_size < 0.7 * result.bytes_before
        inspect(model)
        return model, small

    return run


def sparse(name, seed):
    values = numpy_helper.from_array(noise(50, seed=seed), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.arange(50) * 65), [64, 64])


@either_way
@pytest.mark.parametrize("place", ["initializer", "constant", "optional input", "branch"])
def test_sparse_tensors_stay_sparse(shrunk, place, slim):
    last = "y = MatMul(b, second)"
    if place == "branch":
        last = """c = Constant<value = bool {1}>() y = If(c) <
            then_branch = t () => (float[N,64] p) { p = MatMul(b, second) },
            else_branch = e () => (float[N,64] q) { q = Neg(b) }>"""
    proto = parsed(f"{ENDS} {{ a = MatMul(x, w) b = MatMul(a, first) {last} }}", w=KERNEL)
    graph, second = proto.graph, sparse("second", 2)
    graph.sparse_initializer.append(sparse("first", 1))
    if place == "constant":
        graph.node.insert(0, helper.make_node("Constant", [], ["second"], sparse_value=second))
    elif place == "branch":
        graph.node[-1].attribute[0].g.sparse_initializer.append(second)
    else:
        graph.sparse_initializer.append(second)
    if place == "optional input":
        graph.input.append(helper.make_tensor_value_info("second", 1, [64, 64]))
    model, small = shrunk(proto, slim=slim, verify=True)
    assert error(outputs(model, x=X)[0], outputs(small, x=X)[0]) < 1e-3
    assert second.values.raw_data in small.read_bytes()
    assert onnx.load(small).graph.input == graph.input


def classifier(labels):
    text = "(float[N,64] x) => (y) { a = MatMul(x, w) p = Softmax(a) y = ai.onnx.ml.ZipMap(p) }"
    proto = parsed(WITH_ML + text.replace("(y)", "(float y)"), w=KERNEL)
    is_text = isinstance(labels[0], str)
    name = "classlabels_strings" if is_text else "classlabels_int64s"
    proto.graph.node[-1].attribute.append(helper.make_attribute(name, labels))
    key = onnx.TensorProto.STRING if is_text else onnx.TensorProto.INT64
    scores = helper.make_map_type_proto(key, helper.make_tensor_type_proto(1, []))
    proto.graph.output[0].type.CopyFrom(helper.make_sequence_type_proto(scores))
    return proto


@either_way
@pytest.mark.parametrize("labels", [[*range(64)], [f"größe {n}" for n in range(64)]])
def test_a_model_that_ends_in_a_map(shrunk, labels, slim):
    model, small = shrunk(proto := classifier(labels), slim=slim, verify=True)
    for wanted, got in zip(outputs(model, x=X)[0], outputs(small, x=X)[0], strict=True):
        assert got == pytest.approx(wanted, abs=1e-3)
    assert onnx.load(small).graph.output == proto.graph.output
    proto.graph.initializer[0].CopyFrom(numpy_helper.from_array(2 * KERNEL, "w"))
    assert verify(model, saved(small, proto)).blame == ("w",)


def test_a_map_can_be_cut_off(shrunk):
    _, small = shrunk(classifier([*range(64)]), outputs="a", prune=True)
    assert error(X @ KERNEL, outputs(small, x=X)[0]) < 1e-3


def test_a_sequence_of_uneven_tensors_is_checked(shrunk):
    text = """(float[N,64] x) => (seq(float[N,M]) y) {
        a = MatMul(x, w) y = SplitToSequence<axis=1>(a, sizes) }"""
    proto = parsed(text, w=KERNEL, sizes=np.array([4, 60]))
    model, small = shrunk(proto, slim=True, verify=True)
    assert error(X @ KERNEL, np.hstack(outputs(small, x=X)[0])) < 1e-3
    proto.graph.initializer[0].CopyFrom(numpy_helper.from_array(2 * KERNEL, "w"))
    assert not verify(model, saved(small, proto)).passed


@pytest.mark.parametrize("kind", ["map", "sequence"])
def test_an_input_that_is_no_tensor_shrinks_but_cannot_be_checked(shrunk, kind):
    if kind == "map":
        words = ",".join(map(str, range(64)))
        declared, x = "map(int64, float[])", {3: 1.0, 9: 2.0}
        first = f"ai.onnx.ml.DictVectorizer<int64_vocabulary=[{words}]>"
    else:
        declared, x, first = "seq(float[N,64])", [X, X], "ConcatFromSequence<axis=0>"
    text = f"({declared} x) => (float[M,64] y) {{ a = {first}(x) y = MatMul(a, w) }}"
    with pytest.raises(UsageError, match=f"x is a {kind}.* --no-verify"):
        shrunk(parsed(WITH_ML + text, w=KERNEL), verify=True)
    model, small = shrunk(parsed(WITH_ML + text, w=KERNEL), slim=True)
    assert error(outputs(model, x=x)[0], outputs(small, x=x)[0]) < 1e-3


@either_way
@pytest.mark.parametrize("text", [{"value_strings": ["größe", "猫"]}, {"value_string": "猫"}])
def test_text_that_is_not_ascii(shrunk, text, slim):
    proto = parsed(ENDS + "{ y = MatMul(x, w) }", w=KERNEL)
    proto.graph.node.append(helper.make_node("Constant", [], ["names"], **text))
    proto.graph.output.append(helper.make_tensor_value_info("names", onnx.TensorProto.STRING, None))
    model, small = shrunk(proto, slim=slim, verify=True)
    assert np.array_equal(outputs(model, x=X)[1], outputs(small, x=X)[1])


def test_the_binary_attributes_of_a_custom_op_stay(shrunk):
    proto = parsed(ENDS + "{ a = MatMul(x, w) y = own.Op(a) }", w=KERNEL)
    proto.opset_import.append(helper.make_opsetid("own", 1))
    attributes = {"blob": b"\xff", "blobs": [b"\xff", b"\0"], "tables": [sparse("table", 0)]}
    proto.graph.node[1].attribute.extend(helper.make_attribute(*x) for x in attributes.items())
    _, small = shrunk(proto, slim=True)
    assert onnx.load(small).graph.node[-1].attribute == proto.graph.node[1].attribute


@pytest.mark.parametrize("dtype", ["float16", "uint8"])
def test_external_data_at_an_odd_offset(shrunk, dtype):
    text = "(float[N,64] x) => (float[N,1027] y) { a = MatMul(x, w) y = Where(mask, a, a) }"
    proto = parsed(text, mask=noise(1027) > 0, w=(kernel := noise(64, 1027)))
    _, small = shrunk(proto, {"save_as_external_data": True, "location": "data"}, dtype=dtype)
    assert error(X @ kernel, outputs(small, x=X)[0]) < 0.02


@either_way
@pytest.mark.parametrize("named", ["imports", "nodes", "both"])
def test_the_long_name_of_the_default_domain(shrunk, named, slim):
    text = f"""<ir_version: 8, opset_import: ["": 17, "own": 1]> g {ENDS} {{
        a = Gemm(x, w) b = BatchNormalization(a, s, s, s, s) y = own.f(b) }}
        <domain: "own", opset_import: ["": 17]> f (u) => (v) {{ v = Softmax(u) }}"""
    proto = parsed(text, w=KERNEL, s=abs(X[0]) + 1)
    (wanted,) = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"x": X})
    function = proto.functions[0]
    imports = [proto.opset_import[0], function.opset_import[0]]
    nodes = [*proto.graph.node[:2], *function.node]
    for holder in {"imports": imports, "nodes": nodes, "both": imports + nodes}[named]:
        holder.domain = "ai.onnx"
    _, small = shrunk(proto, slim=slim)
    assert error(wanted, outputs(small, x=X)[0]) < 2e-3
    assert {x.domain: x.version for x in onnx.load(small).opset_import} == {"": 17, "own": 1}


def test_steps_for_training_are_not_dropped_silently(tmp_path):
    proto = parsed(ENDS + "{ y = MatMul(x, w) }", w=KERNEL)
    proto.training_info.add().algorithm.name = "step"
    result = shrink(saved(tmp_path / "model.onnx", proto), tmp_path / "small.onnx")
    assert "steps for training" in result.warnings[0]
    assert error(X @ KERNEL, outputs(result.output, x=X)[0]) < 1e-3
