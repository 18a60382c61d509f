"""--slim on frozen graphs, in TensorFlow and OpenCV."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from graphhalf import CheckFailed, ShrinkOptions, VerifyOptions, shrink, verify
from tests.end_to_end.test_interface import OPTIONAL, run_without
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
    opencv_net,
    placeholder,
    run_opencv,
    run_tensorflow,
    save,
    v1,
    weight,
)
from tests.releases import WITH_IMPORTER, Case, verdicts

X = noise(2, 8, 8, 3)


def net():
    x = placeholder(None, 8, 8, 3)
    const("left/over/from/training", 40, 40)
    for block in range(4):
        scope = f"feature_extractor/block_{block}"
        x = tf.nn.relu(
            batch_norm(conv(x, f"{scope}/weights", 16), f"{scope}/norm"), f"{scope}/relu"
        )
    for clone in "ab":
        kernel = weight(f"twin_{clone}", values=noise(3, 3, 16, 16) / 12)
        x = tf.nn.bias_add(
            tf.nn.conv2d(x, kernel, 1, "SAME"), const(f"bias_{clone}", values=X.ravel()[:16])
        )
    return tf.nn.bias_add(tf.reduce_mean(x, [1, 2]) @ weight("dense", 16, 5), weight("bias", 5))


@pytest.fixture
def model(tmp_path):
    return save(build(net), tmp_path / "model.pb")


def test_it_is_smaller_and_gives_the_same_in_every_release(model, tmp_path):
    cases, expected = [], run_tensorflow(model, X)
    for dtype, limit in ("float32", 1e-5), ("float16", 3e-3), ("uint8", 0.03):
        for standalone in (False, True):
            options = {"dtype": dtype, "standalone": standalone}
            plain = shrink(model, tmp_path / "plain.pb", ShrinkOptions(**options))
            small = tmp_path / f"{dtype}_{standalone}.pb"
            result = shrink(model, small, ShrinkOptions(slim=True, **options))
            saved = plain.bytes_after - result.bytes_after
            assert saved > 0.2 * plain.bytes_after and result.slim_saving is None
            assert dtype == "float32" or plain.slim_saving == pytest.approx(saved, rel=0.25)
            assert error(expected, run_tensorflow(small, X)) < limit
            assert result.opencv_releases == ("4.14",)
            cases.append(Case(small, result.text_graph, X, expected, limit))
    assert {verdict for got in verdicts(cases, WITH_IMPORTER) for verdict in got.values()} == {"y"}
    nodes = load(small).node
    assert [node.name for node in nodes if node.op == "Identity"] == ["y"]
    assert not any("Norm" in node.op or "block" in node.name for node in nodes)
    assert opencv_net(small).getUnconnectedOutLayersNames() == ("matmul",)  # as in the original
    wide = shrink(small, tmp_path / "wide.pb", ShrinkOptions(dtype="float32"))
    assert error(run_tensorflow(small, X), run_opencv(wide.output, X, wide.text_graph)) < 1e-4


def test_it_needs_no_extra_and_gives_the_same_bytes_on_every_run(model, tmp_path):
    words = ["--input", model, "--slim", "--dtype", "uint8", "--output"]
    assert run_without(OPTIONAL, *words, tmp_path / "a.pb").returncode == 0
    subprocess.run([sys.executable, "-m", "graphhalf", *words, tmp_path / "b.pb"], check=True)
    assert (tmp_path / "a.pb").read_bytes() == (tmp_path / "b.pb").read_bytes()


def test_reports_keep_and_outputs_go_by_the_original_names(model, tmp_path):
    inner, kept = "feature_extractor/block_1/weights/conv", "feature_extractor/block_2/weights"
    options = ShrinkOptions(slim=True, outputs=["y", inner], keep=[f"{kept}/read", "twin_b"])
    result = shrink(model, small := tmp_path / "small.pb", options)
    reasons = {weight.name: weight.reason for weight in result.weights}
    assert (reasons[kept], reasons["twin_b"], reasons["twin_a"]) == ("keep", "keep", "selected")
    assert reasons["feature_extractor/block_0/weights"] == "selected" and not result.warnings
    assert error(run_tensorflow(model, X, inner), run_tensorflow(small, X, inner)) < 2e-3
    stored = nodes_of(load(model))[kept].attr["value"].tensor.tensor_content
    assert stored in small.read_bytes()


def test_a_check_and_a_plan_see_through_the_short_names(model, tmp_path):
    with pytest.raises(CheckFailed) as failed:
        shrink(model, None, ShrinkOptions(slim=True, verify=True, tolerance=1e-5, dry_run=True))
    assert {*failed.value.result.verification.blame} <= nodes_of(load(model)).keys()

    options = ShrinkOptions(
        slim=True, max_error=0.02, samples=noise(16, 8, 8, 3), save_plan=tmp_path / "p"
    )
    shrink(model, small := tmp_path / "small.pb", options)
    shrink(model, again := tmp_path / "again.pb", ShrinkOptions(plan=tmp_path / "p"))
    assert small.read_bytes() == again.read_bytes() and verify(model, small).passed
    assert "as after --slim" in verify(model, small, VerifyOptions(tolerance=1e-6)).warnings[-1]


@pytest.mark.parametrize("dtype", ["float16", "uint8"])
def test_the_users_text_graph_still_loads_it(model, tmp_path, dtype):
    layers = v1.GraphDef(node=[node for node in load(model).node if node.op != "Const"])
    (config := tmp_path / "own.pbtxt").write_text(str(layers))
    options = ShrinkOptions(slim=True, config=config, dtype=dtype)
    result = shrink(model, small := tmp_path / "small.pb", options)
    assert error(expected := run_tensorflow(model, X), run_tensorflow(small, X)) < 0.03
    assert error(expected, run_opencv(small, X, result.text_graph)) < 0.03


def test_loops_branches_and_functions_still_run(tmp_path):
    def tangled():
        x, kernel = placeholder(2, 32), weight("in_a_loop", 32, 32)
        with control_flow_v1():
            x = tf.while_loop(lambda n, x: n < 3, lambda n, x: (n + 1, x @ kernel), (0, x))[1]
            x = tf.cond(x[0, 0] > 0, lambda: x @ weight("yes", 32, 32) * const("s", 32), lambda: -x)
        return tf.function(lambda x: x @ weight("in_a_function", 32, 32))(x)

    model = save(build(tangled), tmp_path / "model.pb")
    shrink(model, small := tmp_path / "small.pb", ShrinkOptions(slim=True))
    for x in noise(2, 32), -noise(2, 32):
        assert error(run_tensorflow(model, x), run_tensorflow(small, x)) < 3e-3


def test_a_table_keeps_its_initializer(tmp_path):
    def lookup():
        table = v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([7, 9], [1, 2]), 0)
        v1.tables_initializer()
        return tf.gather(weight("rows", 3, 400), table.lookup(placeholder(2, dtype=tf.int32)))

    def run(path):
        with tf.Graph().as_default(), v1.Session() as session:
            tf.import_graph_def(load(path), name="")
            session.run("init_all_tables")
            return session.run("y:0", {"x:0": np.int32([9, 7])})

    model = save(build(lookup), tmp_path / "model.pb")
    shrink(model, small := tmp_path / "small.pb", ShrinkOptions(slim=True))
    assert error(run(model), run(small)) < 1e-3


def test_it_is_suggested_only_where_it_pays(cli, model, tmp_path):
    lean = save(build(lambda: placeholder(1, 99) @ weight("w", 99, 99)), tmp_path / "lean.pb")
    assert "--slim would save about" in cli("--input", model, "--dry-run").out
    assert "--slim" not in cli("--input", lean, "--dry-run").out


def odd_ends():
    x, _ = placeholder(1, 64), placeholder(name="training", dtype=tf.bool)
    boxes = tf.identity(x @ weight("box_kernel", 64, 32), name="boxes")
    scores = x @ weight("score_kernel", 64, 32)
    tf.identity(scores > 0, name="is_found")
    tf.identity(const("table", 100, 4), name="anchors")
    weight("unused", 40, 40)
    with tf.control_dependencies([boxes]):
        return scores * 2


def test_whatever_may_be_an_output_stays(tmp_path):
    model, small = save(build(odd_ends), tmp_path / "model.pb"), tmp_path / "small.pb"
    result = shrink(model, small, ShrinkOptions(slim=True, dtype="float32"))
    for name in ("y", "boxes", "is_found", "anchors"):
        before, after = (run_tensorflow(each, noise(1, 64), name) for each in (model, small))
        np.testing.assert_array_equal(after, before)
    assert "unused" not in {weight.name for weight in result.weights}
    assert (
        "outputs are boxes, is_found, y, anchors." in result.notes[0]
        and "not need training" in result.notes[1]
    )
