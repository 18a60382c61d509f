"""Bad input ends in exit code 2 and a message with the cause and the remedy, and loses nothing."""

import gzip
import io
import os
import resource
import signal
import subprocess
import sys
import zipfile

import pytest
import tensorflow as tf
from onnx import helper

import graphhalf
from tests.conftest import DIGITS, TESTDATA
from tests.graphs import build, load, nodes_of, noise, placeholder, run_tensorflow, v1

MODEL = DIGITS.read_bytes()
TEXT = (TESTDATA / "dense.pbtxt").read_text()


def zipped():
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("model.pb", MODEL)
    return stream.getvalue()


def edited(change):
    graph_def = load(DIGITS)
    change(nodes_of(graph_def))
    return graph_def.SerializeToString()


def set_first_size(nodes, size):
    nodes["hidden/kernel"].attr["value"].tensor.tensor_shape.dim[0].size = size


BAD_FILES = {
    "is empty": lambda: b"",
    "truncated": lambda: MODEL[:50_000],
    "Git LFS pointer": lambda: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
    "HTML page": lambda: b"\n\n<!DOCTYPE html>\n<html><body>Sign in</body></html>",
    "gzip archive": lambda: gzip.compress(MODEL),
    "zip archive": zipped,
    "TFLite model": lambda: b"\x1c\0\0\0TFL3" + bytes(64),
    "ONNX model": lambda: helper.make_model(helper.make_graph([], "g", [], [])).SerializeToString(),
    "HDF5 file": lambda: b"\x89HDF\r\n\x1a\n" + bytes(64),
    "not a TensorFlow graph": lambda: b"Dear colleague, the model is attached.\n",
    "not a valid text graph: 3:": lambda: TEXT.replace('op: "Placeholder"', "oops").encode(),
    "not frozen": lambda: build(lambda: placeholder(1, 4) @ v1.Variable(noise(4, 4))),
    "names no node": lambda: edited(lambda nodes: nodes["scores"].input.append("ghost")),
    "more than one node": lambda: MODEL + MODEL,
    "bytes of content, but the shape": lambda: edited(lambda nodes: set_first_size(nodes, 511)),
    "not fully known": lambda: edited(lambda nodes: set_first_size(nodes, -1)),
    "past the limit": lambda: edited(lambda nodes: set_first_size(nodes, 2**50)),
    "nested more than": lambda: b"node { " + b"attr { value { func { " * 2000,
    "more than 1,000,000 nodes": lambda: b"\n\0" * 1_000_001,
}


@pytest.fixture
def output(tmp_path):
    """A good file from before, which each test must leave as it is, with nothing beside it."""
    (tmp_path / "out").mkdir()
    path = tmp_path / "out" / "small.pb"
    path.write_bytes(b"good")
    yield path
    assert path.read_bytes() == b"good" and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_recognized(cli, tmp_path, output, cause):
    content = BAD_FILES[cause]()
    path = tmp_path / "model.pb"
    path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    outcome = cli("--input", path, "--output", output)
    assert outcome.code == 2 and outcome.out == ""
    assert cause in outcome.err and str(path) in outcome.err


def test_a_missing_file_gets_a_suggestion(cli, output):
    outcome = cli("--input", TESTDATA / "digit_cnn.pb", "--output", output)
    assert outcome.code == 2 and "does not exist" in outcome.err and "digits_cnn.pb" in outcome.err


def test_a_file_over_2_gb_is_refused_unread(cli, tmp_path, output):
    with (tmp_path / "huge.pb").open("wb") as stream:
        stream.write(MODEL)
        stream.truncate(2**31)
    assert "limit of 2 GB" in cli("--input", tmp_path / "huge.pb", "--output", output).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--dtype float8", "choose from"),
        ("--standalon", "Did you mean --standalone"),
        ("--samples a.npy", "only with --verify"),
        ("--tolerance 0", "only with --verify"),
        ("--outputs scores", "only with --verify"),
        ("--verify --scale 2", "needs --samples"),
        ("--verify --runtime onnxruntime", "cannot run a .pb"),
        ("--verify --input-shape 1,9,9,1", "does not fit"),
        ("--verify --input-shape big", "write it as"),
        ("--verify --outputs score", "Did you mean scores"),
        ("--max-error 0.01", "needs --samples"),
        ("--max-error 5 --samples a.npy", "between 0 and 1"),
        ("--max-error 0.01 --samples a.npy --dtype uint8", "cannot go with --max-error"),
        ("--plan plan.json --ops all", "cannot go with --plan"),
        ("--prune", "needs --outputs"),
        ("--dtype bfloat16 --standalone", "cannot load bfloat16"),
        ("--dtype float32 --ops all", "narrows nothing"),
        ("--ops all Conv2D", "either all or a list of ops"),
        ("--signature serve", "is for a SavedModel"),
        ("--config missing.pbtxt", "cannot read it"),
        ("--report no/such/folder/report.html", "does not exist"),
    ],
)
def test_flags_that_make_no_sense_are_refused(cli, output, flags, message):
    outcome = cli("--input", DIGITS, "--output", output, *flags.split())
    assert outcome.code == 2 and message in outcome.err


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
@pytest.mark.parametrize("flag", ["--output", "--report", "--save-plan"])
def test_the_input_is_never_overwritten(cli, tmp_path, flag, link):
    source = target = tmp_path / "model.pb"
    source.write_bytes(MODEL)
    if link:
        link(source, target := tmp_path / "alias.pb")
    written = {"--output": tmp_path / "small.pb", flag: target}
    outcome = cli("--input", source, *(word for pair in written.items() for word in pair))
    assert outcome.code == 2 and "same file as --input" in outcome.err
    assert source.read_bytes() == MODEL


def test_ctrl_c_while_writing_loses_nothing(output):
    def interrupt(stage, done, total):
        if stage == "Writing":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        graphhalf.shrink(DIGITS, output, progress=interrupt)


def test_a_full_disk_loses_nothing(output):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    command = [sys.executable, "-Bm", "graphhalf", "--input", DIGITS, "--output", output]
    done = subprocess.run(command, preexec_fn=limit_file_size, capture_output=True, text=True)
    assert done.returncode == 2
    assert "cannot write it" in done.stderr and "Traceback" not in done.stderr


def test_an_input_that_changes_midway_is_noticed(tmp_path, output):
    source = tmp_path / "model.pb"
    source.write_bytes(MODEL)
    with pytest.raises(graphhalf.InputError, match="changed while"):
        graphhalf.shrink(source, output, progress=lambda *_: source.write_bytes(MODEL + b"\x18\1"))


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: ("\n# café\n\n" + text).encode("latin-1"),
        lambda text: " ".join(text.split()).encode(),
    ],
)
def test_a_text_graph_is_read_however_it_was_saved(tmp_path, encode):
    source = tmp_path / "modèle [final] (1).pb"
    source.write_bytes(encode(TEXT))
    result = graphhalf.shrink(source, tmp_path / "petit é [2].pb")
    graphhalf.shrink(TESTDATA / "dense.pbtxt", tmp_path / "plain.pb")
    assert result.weights[0].storage == "float16"
    assert load(result.output) == load(tmp_path / "plain.pb")
    assert run_tensorflow(load(result.output), noise(1, 8)).dtype == tf.float32


def test_with_nothing_to_convert_the_output_is_a_copy(cli, tmp_path):
    versions_first = b'"\x02\x08\x01' + MODEL  # protobuf itself would write them last
    (tmp_path / "model.pb").write_bytes(versions_first)
    flags = ["--output", tmp_path / "copy.pb", "--ops", "Conv3D"]
    outcome = cli("--input", tmp_path / "model.pb", *flags)
    assert outcome.code == 0 and "unchanged copy" in outcome.err
    assert (tmp_path / "copy.pb").read_bytes() == (tmp_path / "model.pb").read_bytes()
