"""No output is lost on the way, and a name gives its old value or is gone."""

import cv2
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

from graphhalf import ShrinkOptions, inspect, shrink, verify
from tests.graphs import (
    batch_norm,
    build,
    const,
    control_flow_v1,
    conv,
    error,
    load,
    nodes_of,
    noise,
    placeholder,
    run_tensorflow,
    save,
    v1,
    weight,
)

X = noise(1, 64)
OUTPUTS = {
    *("y", "mask", "anchors", "priors", "names", "size", "best", "best:1"),
    *("branch/Merge", "loop/Exit", "loop/Exit_1"),
}


def many_outputs():
    x, kernel = placeholder(None, 64), const("recurrent", 64, 64)
    y = x @ weight("w", 64, 64)
    tf.identity(y > 0, "mask")
    tf.identity(const("table", 10, 4), "anchors")
    const("priors", 5, 4)
    tf.identity(tf.constant(["cat", "dog"]), "names")
    tf.shape(y, name="size")
    tf.math.top_k(y, 3, name="best")
    with control_flow_v1():
        tf.cond(tf.reduce_sum(x) > 0, lambda: y * 2, lambda: y * 3, name="branch")
        step = lambda i, h: (i + 1, tf.tanh(h @ kernel))  # noqa: E731
        tf.while_loop(lambda i, h: i < 3, step, [0, x], name="loop")
    weight("unused", 40, 40), const("training/Adam/m", 40, 40), tf.constant(0, name="global_step")
    return tf.sigmoid(y)


def fetch(model, names, x):
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(load(model), name="")
        return session.run([x if ":" in x else f"{x}:0" for x in names], {"x:0": x})


@pytest.mark.parametrize(("name", "slim"), [("s.pb", True), ("s.onnx", False), ("s.onnx", True)])
def test_every_output_survives_slimming_and_converting(tmp_path, name, slim):
    model, names = save(build(many_outputs), tmp_path / "model.pb"), sorted(OUTPUTS)
    assert set(inspect(model).outputs) == OUTPUTS
    result = shrink(model, small := tmp_path / name, ShrinkOptions(slim=slim, verify=True))
    if name.endswith(".pb"):
        got = fetch(small, names, X)
    else:
        got = onnxruntime.InferenceSession(small).run(names, {"x": X})
    for wanted, value in zip(fetch(model, names, X), got, strict=True):
        if wanted.dtype == object:
            assert np.array_equal(wanted.astype(str), value.astype(str))
        else:
            assert error(wanted, value.astype(float)) < 2e-3
    assert {x.name for check in result.verification.runtimes for x in check.outputs} == OUTPUTS
    assert not {"unused", "training/Adam/m"} & {each.name for each in result.weights}
    assert verify(model, small).passed


def layers():
    first = conv(placeholder(1, 6, 6, 16), "first", 64)
    second = conv(batch_norm(tf.nn.bias_add(first, weight("bias", 64), name="a"), "b"), "c", 64)
    return tf.nn.relu(tf.nn.relu(second * weight("gain", 64), "d"), "e") + 1


@pytest.mark.parametrize(
    "options", [{"dtype": "uint8"}, {"slim": True}, {"dtype": "uint8", "slim": True}]
)
def test_a_name_gives_its_old_value_or_is_gone(tmp_path, options):
    model, x = save(build(layers), tmp_path / "model.pb"), noise(1, 6, 6, 16)
    shrink(model, small := tmp_path / "small.pb", ShrinkOptions(**options))
    before = nodes_of(load(model))
    computed = {name for name, node in before.items() if node.op not in ("Const", "Identity")}
    for name in (computed | {"y"}) & nodes_of(load(small)).keys() - {"x"}:
        assert error(run_tensorflow(model, x, name), run_tensorflow(small, x, name)) < 0.03, name


def test_so_does_a_name_in_a_text_graph_of_the_user(tmp_path):
    model = save(build(layers), tmp_path / "model.pb")
    config = shrink(model, tmp_path / "half.pb").text_graph
    result = shrink(model, tmp_path / "small.pb", ShrinkOptions(dtype="uint8", config=config))
    old = cv2.dnn.readNetFromTensorflow(str(model), config).getLayerNames()
    new = cv2.dnn.readNetFromTensorflow(result.output, result.text_graph).getLayerNames()
    assert "first/conv" in old and "first/conv" not in new and "b" in new


def test_the_summary_counts_the_text_graph(cli, tmp_path):
    model, small = save(build(layers), tmp_path / "model.pb"), tmp_path / "small.pb"
    summary = cli("--input", model, "--output", small).out
    shipped = small.stat().st_size + small.with_suffix(".pbtxt").stat().st_size
    assert f"({shipped / model.stat().st_size:.1%} of the size, with its text graph)" in summary
