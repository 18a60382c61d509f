import re
from html.parser import HTMLParser

import numpy as np
import pytest
import tensorflow as tf

import graphhalf
from graphhalf import ShrinkOptions, shrink
from tests.conftest import DIGIT_IMAGES, DIGITS, TESTDATA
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

HOSTILE = "<img src=x onerror=alert(1)>\"'&[bold]\x1b[2J\x07‮\n"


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


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data + "\n"


def test_names_stay_text_in_the_terminal_and_in_the_page(cli, tmp_path):
    graph_def = build(lambda: placeholder(1, 8) @ weight("w", values=noise(8, 64) * 1e6))
    nodes_of(graph_def)["w/read"].input[0] = nodes_of(graph_def)["w"].name = HOSTILE
    model, report = save(graph_def, tmp_path / "model.pb"), tmp_path / "report.html"
    for outcome in (
        cli("--input", model, "--dry-run", "--report", report),
        cli("inspect", model),
        cli("inspect", model, "--tensor", HOSTILE[1:]),
    ):
        assert "[bold]\\x1b[2J\\x07\\u202e\\n" in outcome.out + outcome.err
        assert (outcome.out + outcome.err).replace("\n", "").isprintable()
    page = Page(report)
    assert "<img src=x onerror=alert(1)>\"'&[bold]\\x1b" in page.text
    assert not {"img", "script", "link"} & {*page.tags}
    assert not {"src", "href", "onerror"} & page.attributes


def test_the_report_shows_every_weight_the_check_and_the_budget(tmp_path):
    np.save(tmp_path / "x.npy", np.load(DIGIT_IMAGES)[:16])
    report = tmp_path / "report.html"
    options = ShrinkOptions(max_error=0.01, samples=tmp_path / "x.npy", report=report)
    result = shrink(DIGITS, tmp_path / "small.pb", options)
    page = Page(report)
    assert page.tags.count("svg") == 2 and "Check passed" in page.text
    assert all(f"\n{w.name}\n" in page.text and w.detail in page.text for w in result.weights)
    errors = {w.storage: w.rounding_error for w in result.weights}
    assert errors["float32"] == 0 and 0.001 < errors["uint8"] < 0.05
