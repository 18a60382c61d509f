"""Odd input is read as TensorFlow reads it, or refused in words that a program can use too."""

import numpy as np
import pytest
import tensorflow as tf

import graphhalf
from graphhalf import ShrinkOptions, UsageError, inspect, load_tensor, shrink
from graphhalf.errors import gist
from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.support import limits
from graphhalf.version import __version__
from tests.conftest import DIGITS
from tests.graphs import (
    build,
    const,
    conv,
    error,
    nodes_of,
    noise,
    placeholder,
    run_tensorflow,
    save,
    v1,
)


def test_an_error_is_json_too_and_all_json_has_the_version(cli, tmp_path):
    failure = cli("inspect", tmp_path / "absent.pb", "--json")
    assert failure.code == 2 and failure.json["error"] in failure.err
    assert failure.json["kind"] == "InputError" and cli("--json", "--nonsense").json["error"]
    assert (
        failure.json["version"] == cli("inspect", DIGITS, "--json").json["version"] == __version__
    )


@pytest.mark.parametrize("words", ["--input a", "--output a --output b", "--plan a --plan b"])
def test_a_second_file_is_refused(cli, words):
    outcome = cli("--input", DIGITS, "--dry-run", *words.split())
    assert outcome.code == 2 and "takes one value" in outcome.err


@pytest.mark.parametrize(
    ("flag", "first", "last"),
    [("--dtype", "float16", "uint8"), ("--input-shape", "1,2,3", "1,8,8,1")],
)
def test_a_script_can_override_a_setting_and_is_told_so(cli, tmp_path, flag, first, last):
    command = ["--input", DIGITS, "--output", small := tmp_path / "small.pb", "--verify"]
    assert "The last is used" not in cli(*command, flag, last).err
    expected = small.read_bytes()
    outcome = cli(*command, flag, first, flag, last)
    assert outcome.code == 0 and "The last is used" in outcome.err
    assert small.read_bytes() == expected


def test_an_input_that_is_set_twice_takes_the_last_value(cli, tmp_path):
    model = save(build(lambda: placeholder(1, 4) * placeholder(name="a")), tmp_path / "model.pb")
    small = tmp_path / "small.pb"
    outcome = cli("--input", model, "--output", small, "--set-input", "a=1", "a=3")
    assert outcome.code == 0 and "gives a two values" in outcome.err
    assert error(3 * noise(1, 4), run_tensorflow(small, noise(1, 4))) < 1e-6


@pytest.mark.parametrize(
    "call",
    [
        lambda: shrink(None, "small.pb"),
        lambda: shrink(DIGITS, 3),
        lambda: shrink(DIGITS, "small.pb", {"dtype": "uint8"}),
        lambda: graphhalf.shrink_graph(b"bytes"),
        lambda: graphhalf.verify(DIGITS, DIGITS, progress=None),
        lambda: graphhalf.list_variables(["run"]),
        lambda: graphhalf.convert_checkpoint("run", "out", keep=[1]),
        lambda: load_tensor(DIGITS, 0),
        lambda: ShrinkOptions(dtype=np.float16),
        lambda: ShrinkOptions(tolerance="0.1", verify=True),
        lambda: ShrinkOptions(input_shapes=[1, 8, 8, 1]),
        lambda: ShrinkOptions(standalone="no"),
        lambda: ShrinkOptions(ops=[None]),
    ],
)
def test_a_wrong_type_is_a_usage_error(call):
    with pytest.raises(UsageError):
        call()


def test_a_long_error_ends_with_a_whole_sentence():
    assert gist(ValueError("It failed. " + "word " * 200)) == "It failed"
    assert gist(ValueError("No such layer with config={'name': " + "1, " * 200)) == "No such layer"


@pytest.mark.parametrize(("count", "code"), [(5, 0), (6, 0), (3, 2)])
def test_only_a_file_with_no_layer_is_called_cut_short(cli, tmp_path, count, code):
    """An intact file can end in a constant that nothing reads, and lack its versions."""
    nodes = build(lambda: conv(conv(placeholder(1, 8, 8, 16), "a", 16), "b", 16)).node
    model = save(v1.GraphDef(node=nodes[:count]), tmp_path / "model.pb")
    outcome = cli("--input", model, "--dry-run")
    assert outcome.code == code and ("cut short" in outcome.err) == bool(code)


def test_a_list_that_is_longer_than_its_shape(tmp_path):
    graph_def = build(lambda: placeholder(2, 40) @ const("w", 40, 64))
    tensor = nodes_of(graph_def)["w"].attr["value"].tensor
    tensor.ClearField("tensor_content")
    tensor.float_val.extend([*noise(40 * 64), 1e9])
    shrink(save(graph_def, tmp_path / "model.pb"), small := tmp_path / "small.pb")
    assert 0 < error(noise(2, 40) @ noise(40, 64), run_tensorflow(small, noise(2, 40))) < 1e-3


def test_the_conv_op_spells_its_layout_in_capitals():
    (node := NodeDef(op="Conv")).attr["data_format"].s = b"CHANNELS_FIRST"
    assert ops.is_channels_first(node)


def test_bytes_in_a_text_graphs_string_are_kept(tmp_path):
    text = str(build(lambda: tf.constant("PLACE", name="label"))).encode()
    (model := tmp_path / "model.pbtxt").write_bytes(text.replace(b"PLACE", b"caf\xe9"))
    assert load_tensor(model, "label").tolist() == [b"caf\xe9"]


def test_a_graph_whose_float32_form_would_be_too_large_is_inspected(tmp_path, monkeypatch):
    result = shrink(DIGITS, tmp_path / "small.pb")
    monkeypatch.setattr(limits, "GRAPH_FILE_BYTES", int(result.bytes_after * 1.2))
    assert inspect(result.output).sizes["float32"] > limits.GRAPH_FILE_BYTES
