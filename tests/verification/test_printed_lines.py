"""The lines that the summary prints run in each release of OpenCV, and give the right numbers."""

import subprocess

import cv2
import numpy as np
import onnx
import pytest
import tensorflow as tf
from onnx import helper, numpy_helper

from graphhalf import ShrinkOptions, VerifyOptions, shrink, verify
from tests.graphs import build, error, noise, placeholder, run_tensorflow, save
from tests.releases import PYTHONS, WITH_IMPORTER

KERNEL = noise(3, 3, 3, 64)
PIXELS = np.random.default_rng(0).integers(256, size=(6, 6, 3), dtype=np.uint8)
TEXT_GRAPH = """# The Cast is left out, as in the text graphs of detectors.
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_UINT8 } } }
node {
  name: "conv" op: "Conv2D" input: "x" input: "kernel"
  attr { key: "padding" value { s: "VALID" } }
  attr { key: "strides" value { list { i: [1, 1, 1, 1] } } }
}
"""


@pytest.fixture
def model(tmp_path):
    def layers():
        x = tf.cast(placeholder(1, 6, 6, 3, dtype=tf.uint8), tf.float32)
        return tf.nn.conv2d(x, tf.constant(KERNEL, name="kernel"), 1, "VALID", name="conv")

    cv2.imwrite(str(tmp_path / "photo.png"), PIXELS)
    return save(build(layers), tmp_path / "model.pb")


def assert_lines_run(result, model, releases):
    lines = ["import cv2, numpy as np", "path = 'photo.png'", *result.preprocessing]
    lines += [result.opencv_line, "net.setInput(blob)", "np.save('y.npy', net.forward())"]
    expected = run_tensorflow(model, PIXELS[None])
    for release in releases:
        subprocess.run([PYTHONS[release], "-c", "\n".join(lines)], cwd=model.parent, check=True)
        got = np.load(model.parent / "y.npy")
        assert (
            error(expected, got if got.shape == expected.shape else np.moveaxis(got, 1, -1)) < 1e-3
        )


def test_an_onnx_model_that_takes_uint8(model, tmp_path):
    options = ShrinkOptions(verify=True, samples=tmp_path / "photo.png")
    result = shrink(model, tmp_path / "small.onnx", options)
    assert_lines_run(result, model, PYTHONS.keys() - {"4.5"})


@pytest.mark.parametrize(
    ("encoding", "line_end", "is_rewritten"),
    [
        ("utf-8", "\r\n", False),
        ("utf-8", "\r", True),
        ("utf-8-sig", "\n", True),
        ("utf-16", "\n", True),
    ],
)
def test_a_text_graph_as_an_editor_saves_it(model, tmp_path, encoding, line_end, is_rewritten):
    (config := tmp_path / "own.pbtxt").write_text(TEXT_GRAPH, encoding, newline=line_end)
    options = ShrinkOptions(verify=True, samples=tmp_path / "photo.png", config=config)
    result = shrink(model, tmp_path / "small.pb", options)
    assert [check.status for check in result.verification.runtimes] == ["passed"] * 2
    assert ("own.pbtxt" not in result.opencv_line) == is_rewritten
    assert_lines_run(result, model, WITH_IMPORTER)


def test_a_layer_that_opencv_fused_away_does_not_cost_the_result(tmp_path, opencv50):
    """OpenCV 5.0 misreads this gate, and has no value for the convolution inside it."""
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["a"], kernel_shape=[3, 3]),
        helper.make_node("GlobalAveragePool", ["a"], ["b"]),
        helper.make_node("Conv", ["b", "v"], ["c"], kernel_shape=[1, 1]),
        helper.make_node("HardSigmoid", ["c"], ["d"], alpha=1 / 6, beta=0.5),
        helper.make_node("Mul", ["d", "a"], ["y"]),
    ]
    x, y = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in (("x", [1, 3, 8, 8]), ("y", [1, 32, 6, 6]))
    )
    weights = map(numpy_helper.from_array, (noise(32, 3, 3, 3), noise(32, 32, 1, 1) / 8), "wv")
    graph, opsets = helper.make_graph(nodes, "gate", x, y, weights), [helper.make_opsetid("", 17)]
    onnx.save(
        helper.make_model(graph, opset_imports=opsets, ir_version=8), path := tmp_path / "a.onnx"
    )
    checks = {
        x.runtime: x for x in verify(path, path, VerifyOptions(opencv_python=opencv50)).runtimes
    }
    assert checks["onnxruntime"].status == "passed"
    assert "first at y (Mul)" in checks["opencv"].problem
