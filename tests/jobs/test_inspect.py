import re

import numpy as np
import pytest
import tensorflow as tf

import graphhalf
from graphhalf import ShrinkOptions, shrink
from tests.conftest import DIGITS, TESTDATA
from tests.graphs import (
    build,
    control_flow_v1,
    load,
    nodes_of,
    noise,
    placeholder,
    save,
    v1,
    weight,
)


def test_inspect_describes_a_graph():
    model = graphhalf.inspect(DIGITS)
    assert [(x.name, x.dtype, x.shape) for x in model.inputs] == [
        ("image", "float32", (None, 8, 8, 1))
    ]
    assert (
        model.outputs == ("scores",) and model.ops["Conv2D"] == 2 and not model.opencv_missing_ops
    )
    assert sum(model.bytes_by_part.values()) == DIGITS.stat().st_size
    kernel = tf.make_ndarray(nodes_of(load(DIGITS))["hidden/kernel"].attr["value"].tensor)
    largest = model.weights[0]
    assert (largest.name, largest.min, largest.max) == ("hidden/kernel", kernel.min(), kernel.max())
    np.testing.assert_array_equal(graphhalf.load_tensor(DIGITS, "hidden/kernel/read:0"), kernel)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "uint8"])
def test_inspect_and_a_dry_run_foretell_the_size(tmp_path, dtype):
    small = tmp_path / "small.pb"
    foretold = shrink(DIGITS, small, ShrinkOptions(dtype=dtype, dry_run=True))
    assert not foretold.written and not list(tmp_path.iterdir())
    shrink(DIGITS, small, ShrinkOptions(dtype=dtype))
    assert graphhalf.inspect(DIGITS).sizes[dtype] == foretold.bytes_after == small.stat().st_size


def test_inspect_names_risks_and_missing_ops(cli, tmp_path):
    graph_def = build(lambda: tf.cumsum(placeholder(1, 8) @ weight("w", values=noise(8, 64) * 1e6)))
    out = cli("inspect", save(graph_def, tmp_path / "model.pb")).out
    assert re.search("w: its largest value.*overflows float16", out)
    assert "lacks Cumsum" in out and ".onnx" in out


def test_ops_of_a_training_branch_are_not_missing(tmp_path):
    def model():
        with control_flow_v1():
            data, is_training = placeholder(1, 8), v1.placeholder_with_default(False, [])
            return tf.cond(is_training, lambda: tf.nn.dropout(data, 0.5), lambda: data)

    assert graphhalf.inspect(save(build(model), tmp_path / "model.pb")).opencv_missing_ops == ()


def test_inspect_prints_one_tensor_or_suggests_a_name(cli):
    got = cli("inspect", DIGITS, "--tensor", "logits/bias", "--json").json
    np.testing.assert_array_equal(got["values"], graphhalf.load_tensor(DIGITS, "logits/bias"))
    assert "float32, 10" in cli("inspect", DIGITS, "--tensor", "logits/bias").out
    assert "Did you mean logits/bias" in cli("inspect", DIGITS, "--tensor", "logits/bais").err


def test_inspect_lists_a_checkpoint(cli):
    folder = TESTDATA / "checkpoint" / "named"
    variables = cli("inspect", folder, "--json").json["variables"]
    assert {v["name"]: v["shape"] for v in variables} == dict(tf.train.list_variables(folder))
    assert "optimizer" in cli("inspect", folder).out
    name = next(v["name"] for v in variables if v["role"] == "weight")
    got = cli("inspect", folder, "--tensor", name, "--json").json["values"]
    np.testing.assert_array_equal(got, tf.train.load_variable(str(folder), name))
