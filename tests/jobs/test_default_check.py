"""The check that runs unasked, and the three states of a release of OpenCV."""

import re
import shlex

import cv2
import numpy as np
import onnx_ir as ir
import pytest

from graphhalf import CheckFailed, ShrinkOptions, UsageError, inspect, shrink, verify
from graphhalf.onnx import model as onnx_model
from tests.conftest import DIGITS, other_python
from tests.end_to_end.test_interface import run_without
from tests.graphs import error, noise
from tests.onnx.models import outputs, parsed, saved

CONV = "Conv<kernel_shape=[1,1]>"
KERNEL = noise(16, 16, 1, 1) / 4
AS_IT_IS = ShrinkOptions(no_repair=True)


@pytest.fixture
def write(tmp_path):
    return lambda text, **constants: saved(tmp_path / "model.onnx", parsed(text, **constants))


@pytest.fixture
def small(tmp_path):
    return tmp_path / "small.onnx"


@pytest.fixture
def plain(write):
    body = f"{{ a = {CONV}(x, k) b = Relu(a) y = {CONV}(b, l) }}"
    return write(f"(float[N,16,H,W] x) => (float[N,16,H,W] y) {body}", k=KERNEL, l=KERNEL[::-1])


@pytest.fixture
def gate(write):
    """Every release takes the product for a HardSwish of `a`."""
    body = f"""{{ a = {CONV}(x, k) h = HardSigmoid<alpha=0.16666667, beta=0.5>(a)
        y = Mul(h, x) }}"""
    return write(f"(float[1,16,6,6] x) => (float[1,16,6,6] y) {body}", k=KERNEL)


def states(result):
    return {each.release: each.state for each in result.opencv}


def installed(result):
    return next(each for each in result.opencv if each.release == "4.14")


def in_opencv(path, x, names):
    net = cv2.dnn.readNet(path)
    net.setInput(x)
    return net.forward(names)


def test_only_the_release_that_ran_is_claimed(cli, plain, small):
    result = shrink(plain, small)
    assert result.opencv_releases == ("4.14",) and result.not_checked is None
    assert states(result) == dict.fromkeys(["4.10", "5.0", "5.1"], "not_checked") | {
        "4.14": "right"
    }
    outcome = cli("--input", plain, "--output", small)
    assert len(outcome.out.splitlines()) <= 12 and not outcome.err
    assert "right in 4.14; not checked in 4.10, 5.0 and 5.1" in outcome.out
    assert "max abs" in cli("--input", plain, "--output", small, "--verbose").out


def test_nothing_is_claimed_without_a_run(cli, plain, small, tmp_path):
    result = shrink(plain, small, ShrinkOptions(no_verify=True))
    assert result.verification is None and result.opencv_releases == () and result.opencv_line
    own = shrink(DIGITS, tmp_path / "small.pb")
    assert own.opencv_releases == () and "--verify" in own.not_checked and own.opencv_line
    assert states(own)["5.1"] == "failing"
    with pytest.raises(UsageError, match="--no-verify"):
        ShrinkOptions(no_verify=True, opencv="4.10")


def test_naming_a_release_checks_a_frozen_graph_too(cli, tmp_path):
    words = ["--input", DIGITS, "--output", tmp_path / "small.pb", "--opencv", "4.14", "--json"]
    assert cli(*words).json["opencv_releases"] == ["4.14"]
    assert inspect(DIGITS, opencv="4.14").opencv_releases == ("4.14",)


def test_a_misreading_is_marked_and_fails_only_a_named_release(cli, gate, small):
    failing = installed(result := shrink(gate, small, AS_IT_IS))
    assert failing.state == "failing" and failing.node == "y (Mul)" and failing.remedy
    x = noise(1, 16, 6, 6)
    assert error(outputs(small, x=x)[0], in_opencv(small, x, ["y"])[0]) > 0.1
    assert result.written and result.opencv_releases == () and result.opencv_line

    words = ["--input", gate, "--output", small, "--no-repair"]
    assert "misreads" in cli(*words, "--quiet").err
    small.write_bytes(b"earlier")
    assert cli(*words, "--opencv", "4.14").code == 1 and small.read_bytes() == b"earlier"
    assert cli("verify", gate, gate, "--opencv", "4.14").code == 1


def spoil_slimming(monkeypatch, change):
    slim = onnx_model.slim

    def spoiled(model, *arguments):
        merged = slim(model, *arguments)
        change(next(node for node in model.graph if node.op_type == "Relu"))
        return merged

    monkeypatch.setattr(onnx_model, "slim", spoiled)


def test_a_preparation_that_changes_the_function_is_refused(cli, plain, small, monkeypatch):
    spoil_slimming(monkeypatch, lambda node: setattr(node, "op_type", "Abs"))
    for flags in ([], ["--tolerance", "1000"]):
        outcome = cli("--input", plain, "--output", small, "--slim", *flags)
        assert outcome.code == 1 and "The first layer that differs is b." in outcome.err
    assert not small.exists()


def test_breaking_what_the_installed_release_ran_is_refused(cli, plain, small, monkeypatch):
    def add_trilu(node):  # it changes no value, but OpenCV 4 cannot run it
        graph, value = node.graph, node.outputs[0]
        graph.insert_after(node, trilu := ir.node("Trilu", [value, far := ir.val("far")]))
        far.const_value = ir.tensor(np.array(-(10**6)), name="far")
        graph.register_initializer(far)
        value.replace_all_uses_with(trilu.outputs[0])
        trilu.replace_input_with(0, value)

    spoil_slimming(monkeypatch, add_trilu)
    outcome = cli(*(words := ["--input", plain, "--output", small, "--slim"]))
    assert outcome.code == 1 and "it runs the original, but not" in outcome.err
    advice = re.search(r"--runtime \w+", outcome.err)[0].split()
    assert cli(*words, *advice).code == 0


def test_a_fault_at_a_second_size_is_found_and_its_remedy_works(cli, write, small):
    body = """{ s = Shape(x) i = Constant<value = int64[1] {0}>() n = Gather(s, i)
        r = Constant<value = int64[1] {-1}>() t = Concat<axis=0>(n, r) f = Reshape(x, t)
        y = MatMul(f, w) }"""
    model = write(f"(float[N,4,4,4] x) => (float[N,32] y) {body}", w=noise(64, 32))
    failing = installed(shrink(model, small, AS_IT_IS))
    assert failing.state == "failing" and "second input size" in failing.problem
    flags = shlex.split(re.search("--input-shape .*", failing.remedy)[0])
    assert cli("--input", model, "--output", small, "--opencv", "4.14", *flags).code == 0
    x = noise(1, 4, 4, 4)
    assert error(outputs(model, x=x)[0], in_opencv(small, x, ["y"])[0]) < 1e-2
    assert verify(model, small).passed


def test_a_node_with_no_repair_is_named_with_a_cut_that_works(cli, write, small):
    body = f"""{{ a = {CONV}(x, k) b = Sigmoid(a) n = Constant<value = int64[1] {{3}}>()
        y, i = TopK(b, n) }}"""
    model = write(f"(float[1,16,6,6] x) => (float[1,16,6,3] y) {body}", k=KERNEL)
    words = ["--input", model, "--output", small]
    words += ["--opencv-python", other_python("GRAPHHALF_OPENCV410_PYTHON")]
    outcome = cli(*words, "--opencv", "4.14")
    assert outcome.code == 1 and "(TopK)" in outcome.out and "4.14 can run" in outcome.out
    flags = shlex.split(re.search("--prune .*", outcome.out)[0])
    assert flags[-1] == "b" and cli(*words, *flags, "--json").json["opencv_releases"] == ["4.10"]


def test_a_known_fault_stays_although_no_input_met_it(write, small):
    body = f"{{ a = {CONV}(x, k) y = Softplus(a) }}"
    model = write(f"(float[1,16,6,6] x) => (float[1,16,6,6] y) {body}", k=KERNEL)
    result = shrink(model, small, AS_IT_IS)
    assert set(states(result).values()) == {"failing"} and result.opencv_line is None
    x = 100 * noise(1, 16, 6, 6)
    assert not np.allclose(in_opencv(small, x, ["y"])[0], outputs(small, x=x)[0], atol=0.1)


def test_a_few_weights_that_float16_spoils_stay_float32(cli, write, small, tmp_path):
    """The outputs are small differences between nearly equal sums."""
    near = np.float32(1 + 1e-3 * noise(64, 64))
    constants = {"first": abs(noise(64, 64, seed=1)), "near": near, "last": noise(64, 64, seed=2)}
    body = """{ a = MatMul(x, first) b = MatMul(a, near) m = ReduceMean<axes=[1]>(b)
        c = Sub(b, m) y = MatMul(c, last) }"""
    model = write(f"(float[1,64] x) => (float[1,64] y) {body}", **constants)
    outcome = cli("--input", model, "--output", small, "--save-plan", plan := tmp_path / "p.json")
    assert "near stays float32" in outcome.out and "2 weights  to float16" in outcome.out
    x = abs(noise(1, 64))
    assert error(outputs(model, x=x)[0], outputs(small, x=x)[0]) < 0.01
    with pytest.raises(CheckFailed) as failure:
        shrink(model, small, ShrinkOptions(verify=True))
    assert failure.value.result.verification.blame == ("near",)

    plan.write_text(plan.read_text().replace('"float32"', '"float16"'))
    replayed = shrink(model, small, ShrinkOptions(plan=plan))
    assert {weight.storage for weight in replayed.weights} == {"float16"}
    assert "--samples" in replayed.verification.warnings[0]


def test_made_up_input_suits_tokens_masks_and_pixels(write, small):
    inputs = "int64[B,T] ids, int64[B,T] token_type_ids, float[B,T] mask, uint8[B,T,32] pixels"
    body = """{ a = Gather(words, ids) b = Gather(kinds, token_type_ids) p = Cast<to=1>(pixels)
        s = Sum(a, b, p) total = ReduceSum(mask) y = Div(s, total) }"""
    model = write(
        f"({inputs}) => (float[B,T,32] y) {body}", words=noise(40, 32), kinds=noise(2, 32)
    )
    check = shrink(model, small).verification.runtimes[0]
    assert check.status == "passed" and 0 < check.outputs[0].relative_error < 1e-3


def test_a_random_output_proves_nothing_either_way(write, small):
    body = "{ a = MatMul(x, w) r = RandomNormalLike(a) y = Add(a, r) }"
    result = shrink(write(f"(float[1,32] x) => (float[1,32] y) {body}", w=noise(32, 32)), small)
    assert result.written and result.opencv_releases == ()


@pytest.mark.parametrize(
    ("declared", "first", "flag"),
    [("string[1,32]", "Cast<to=1>", "--samples"), ("float[]", "Relu", "--input-shape")],
)
def test_what_cannot_be_made_up_is_written_as_not_checked(write, small, declared, first, flag):
    body = f"{{ a = {first}(x) y = MatMul(a, w) }}"
    result = shrink(write(f"({declared} x) => (float[1,32] y) {body}", w=noise(32, 32)), small)
    assert result.written and flag in result.not_checked and result.opencv_releases == ()
    with pytest.raises(UsageError, match=flag):
        shrink(small, None, ShrinkOptions(opencv="4.14", dry_run=True))


def test_without_a_runtime_the_model_is_written_and_the_extra_is_named(plain, small):
    done = run_without(["onnxruntime", "cv2"], "--input", plain, "--output", small)
    assert done.returncode == 0 and small.exists() and 'pip install ".[onnx]"' in done.stdout
