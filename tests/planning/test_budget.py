"""--max-error, plan files and --prune."""

import json

import numpy as np
import pytest
import tensorflow as tf

from graphhalf import InputError, ShrinkOptions, shrink
from tests.conftest import DIGIT_IMAGES, DIGITS, TESTDATA
from tests.graphs import (
    build,
    error,
    load,
    nodes_of,
    noise,
    placeholder,
    run_opencv,
    run_tensorflow,
    save,
    weight,
)

IMAGES = np.load(DIGIT_IMAGES)


def within(budget, model, samples, folder, **options):
    np.save(folder / "samples.npy", samples)
    options = ShrinkOptions(max_error=budget, samples=[folder / "samples.npy"], **options)
    return shrink(model, folder / "small.pb", options)


def storage(result):
    return {weight.name: weight.storage for weight in result.weights}


def test_a_tighter_budget_gives_a_larger_file_that_keeps_to_it(tmp_path):
    sizes, unseen = [], IMAGES[64:]
    expected = run_tensorflow(DIGITS, None, "BiasAdd_3", image=unseen)
    for budget in (0.02, 0.001, 0.00001):
        result = within(budget, DIGITS, IMAGES[:64], tmp_path, outputs=["BiasAdd_3"])
        got = run_tensorflow(tmp_path / "small.pb", None, "BiasAdd_3", image=unseen)
        assert error(expected, got) <= budget
        assert (
            error(expected, run_opencv(result.output, unseen, result.text_graph, "MatMul_1"))
            <= budget
        )
        assert (
            result.verification.samples == 16 and result.budget.chosen.bytes == result.bytes_after
        )
        sizes.append(result.bytes_after / result.bytes_before)
    assert sizes == sorted(set(sizes)) and sizes[0] < 0.3 and sizes[-1] > 0.99
    curve = result.budget.curve
    assert [p.error for p in curve] == sorted((p.error for p in curve), reverse=True)
    assert any(0.5 < point.bytes / result.bytes_before < 0.53 for point in curve)  # plain float16


def test_samples_round_better_than_no_data(tmp_path):
    def unseen_error(model):
        expected = run_tensorflow(DIGITS, None, "BiasAdd_3", image=IMAGES[120:])
        return error(expected, run_tensorflow(model, None, "BiasAdd_3", image=IMAGES[120:]))

    fitted = within(0.5, DIGITS, IMAGES[:120], tmp_path, keep=["conv1/*", "logits/*"])
    options = ShrinkOptions(dtype="uint8", keep=["conv1/*", "logits/*"])
    assert storage(shrink(DIGITS, tmp_path / "blind.pb", options)) == storage(fitted)
    assert unseen_error(tmp_path / "small.pb") < 0.8 * unseen_error(tmp_path / "blind.pb")


def touchy_and_tolerant():
    """The first output is a small difference of large terms. Nothing measures the second."""
    x, large = placeholder(None, 64), noise(64, 64, seed=1) * 30
    tf.identity(x @ weight("other_head", 64, 64), name="other")
    touchy = x @ weight("touchy", values=large + noise(64, 64, seed=2))
    return (touchy - x @ weight("exact", values=large)) @ weight("tolerant", 64, 512)


@pytest.mark.parametrize("in_function", [False, True])
def test_only_the_sensitive_weight_is_widened(tmp_path, in_function):
    def model():
        if not in_function:
            return touchy_and_tolerant()
        large = noise(64, 64, seed=1) * 30
        inner = tf.function(
            lambda x: x @ weight("touchy", values=large + noise(64, 64)) - x @ large
        )
        return inner(placeholder(None, 64)) @ weight("tolerant", 64, 512)

    path = save(build(model), tmp_path / "model.pb")
    result = within(0.02, path, noise(32, 64), tmp_path, outputs=["y"], runtimes=["tensorflow"])
    chosen = {name.partition("@")[0]: kind for name, kind in storage(result).items()}
    assert (chosen["touchy"], chosen["tolerant"]) == ("float16", "uint8")
    assert chosen.get("other_head", "float16") == "float16"


def test_an_error_that_only_held_out_samples_show_is_never_a_success(tmp_path):
    def model():
        x, large = placeholder(None, 64), noise(64, 64, seed=1) * 30
        touchy = x @ weight("touchy", values=large + noise(64, 64, seed=2)) - x @ weight(
            "e", values=large
        )
        return touchy * tf.nn.relu(x[:, :1] - 10) + x

    path, samples = save(build(model), tmp_path / "model.pb"), noise(8, 64)
    samples[np.random.default_rng(0).permutation(8)[-1], 0] = 11
    result = within(0.02, path, samples, tmp_path, runtimes=["tensorflow"])
    assert result.budget.curve[0].error == 0 and storage(result)["touchy"] != "uint8"
    assert (
        error(run_tensorflow(path, samples), run_tensorflow(load(result.output), samples)) <= 0.02
    )


def test_a_budget_that_nothing_can_meet_exits_1_and_writes_nothing(cli, tmp_path):
    graph_def = build(lambda: placeholder(None, 64) @ weight("w", 64, 64) + tf.random.normal([64]))
    np.save(tmp_path / "x.npy", noise(8, 64))
    outcome = cli(
        *("--input", save(graph_def, tmp_path / "model.pb"), "--output", tmp_path / "small.pb"),
        *("--max-error", "0.01", "--samples", tmp_path / "x.npy", "--save-plan", tmp_path / "p"),
    )
    assert outcome.code == 1 and "not written" in outcome.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.pb", "x.npy"]


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("searched")
    within(0.005, DIGITS, IMAGES[:32], folder, save_plan=folder / "plan.json")
    return folder


def test_a_plan_repeats_the_same_bytes_without_samples(searched, tmp_path):
    assert json.loads((searched / "plan.json").read_text())["rounding"]
    shrink(DIGITS, tmp_path / "again.pb", ShrinkOptions(plan=searched / "plan.json"))
    assert (tmp_path / "again.pb").read_bytes() == (searched / "small.pb").read_bytes()


def test_a_plan_of_version_1_still_gives_the_same_weights(tmp_path):
    options = ShrinkOptions(plan=TESTDATA / "released" / "plan_v1.json")
    shrink(DIGITS, tmp_path / "again.pb", options)
    expected = run_tensorflow(TESTDATA / "released" / "digits_v1.pb", None, "scores", image=IMAGES)
    got = run_tensorflow(tmp_path / "again.pb", None, "scores", image=IMAGES)
    np.testing.assert_array_equal(got, expected)


def test_a_plan_of_version_2_still_brings_its_options(tmp_path):
    result = shrink(
        DIGITS, tmp_path / "again.pb", ShrinkOptions(plan=TESTDATA / "released" / "plan_v2.json")
    )
    assert result.text_graph is None and "uint8" in {weight.storage for weight in result.weights}
    assert error(run_opencv(DIGITS, IMAGES), run_opencv(result.output, IMAGES)) < 0.02


def test_a_released_graph_still_widens(tmp_path):
    released = TESTDATA / "released" / "digits_v1.pb"
    shrink(released, tmp_path / "wide.pb", ShrinkOptions(dtype="float32"))
    assert not {"Dequantize", "Cast", "Dropout"} & {n.op for n in load(tmp_path / "wide.pb").node}
    assert error(run_opencv(released, IMAGES), run_opencv(tmp_path / "wide.pb", IMAGES)) < 1e-5


def edited(searched, tmp_path, change):
    plan = json.loads((searched / "plan.json").read_text())
    change(plan)
    (tmp_path / "plan.json").write_text(json.dumps(plan), encoding="utf-8-sig")
    return ShrinkOptions(plan=tmp_path / "plan.json", dry_run=True)


def test_a_reviewer_can_edit_a_plan(searched, tmp_path):
    def widen_all(plan):
        for entry in plan["weights"]:
            entry["storage"] = "float16" if entry["storage"] == "uint8" else entry["storage"]

    result = shrink(DIGITS, None, edited(searched, tmp_path, widen_all))
    assert storage(result)["hidden/kernel"] == "float16"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda plan: plan.update(version=99), "version 99"),
        (lambda plan: plan.update(weights_sha256="0"), "different graph"),
        (lambda plan: plan["weights"].pop(), "no entry for"),
        (lambda plan: plan["weights"][0].update(storage="int1"), "unknown storage"),
        (lambda plan: [e.update(offsets="eJwDAAAAAAE=") for e in plan["rounding"]], "does not fit"),
        (lambda plan: plan.clear(), "not a valid plan"),
    ],
)
def test_a_bad_plan_is_refused(searched, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        shrink(DIGITS, None, edited(searched, tmp_path, change))


def test_a_plan_for_a_retrained_model_is_refused(searched, tmp_path):
    retrained = load(DIGITS)
    tensor = nodes_of(retrained)["hidden/kernel"].attr["value"].tensor
    tensor.tensor_content = tensor.tensor_content[:-4] + bytes(4)
    options = ShrinkOptions(plan=searched / "plan.json", dry_run=True)
    with pytest.raises(InputError, match="different graph"):
        shrink(save(retrained, tmp_path / "model.pb"), None, options)


def test_prune_keeps_only_what_the_outputs_need(cli, tmp_path):
    model, small = save(build(touchy_and_tolerant), tmp_path / "model.pb"), tmp_path / "small.pb"
    assert cli("--input", model, "--output", small, "--prune", "--outputs", "other").code == 0
    assert {node.name for node in load(small).node if node.op == "Const"} == {"other_head"}
    assert error(*(run_tensorflow(path, noise(2, 64), "other") for path in (model, small))) < 1e-3
    assert cli("verify", model, small).code == 0
