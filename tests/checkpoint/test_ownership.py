"""A conversion replaces and drops only what it has good evidence for."""

import numpy as np
import pytest
import tensorflow as tf

from graphhalf import InputError, UsageError, convert_checkpoint, list_variables, load_variable
from tests.graphs import noise

SQUARE = noise(64, 64)


def train(folder, seed=0):
    return tf.train.Checkpoint(w=tf.Variable(noise(64, 64, seed=seed))).save(folder / "ckpt")


def by_name(prefix, names, slices=None):
    slices = slices or [""] * len(names)
    tensors = [SQUARE] * len(names)
    tf.raw_ops.SaveV2(
        prefix=str(prefix), tensor_names=names, shape_and_slices=slices, tensors=tensors
    )
    return prefix


def test_another_run_is_replaced_only_with_overwrite(cli, tmp_path):
    train(tmp_path / "a"), train(tmp_path / "b", seed=1)
    words = ["checkpoint", "--input", tmp_path / "a", "--output", tmp_path / "b"]
    outcome = cli(*words)
    assert outcome.code == 2 and "--overwrite" in outcome.err
    assert np.array_equal(load_variable(tmp_path / "b", "w"), noise(64, 64, seed=1))
    assert cli(*words, "--overwrite").code == 0
    assert np.array_equal(load_variable(tmp_path / "b", "w"), SQUARE.astype("f2"))


def save_step(folder, step, seed=0):
    root = tf.train.Checkpoint(w=tf.Variable(noise(64, 64, seed=seed)))
    tf.train.CheckpointManager(root, folder, 5).save(step)


@pytest.mark.parametrize("has_state", [True, False])
def test_the_latest_of_another_run_is_displaced_only_with_overwrite(cli, tmp_path, has_state):
    save_step(tmp_path / "a", 100), save_step(tmp_path / "b", 200, seed=1)
    if not has_state:
        (tmp_path / "b" / "checkpoint").unlink()
    words = ["checkpoint", "--input", tmp_path / "a", "--output", tmp_path / "b"]
    outcome = cli(*words)
    assert outcome.code == 2 and "ckpt-200" in outcome.err and "--overwrite" in outcome.err
    assert np.array_equal(load_variable(tmp_path / "b", "w"), noise(64, 64, seed=1))
    assert cli(*words, "--overwrite").code == 0
    assert np.array_equal(load_variable(tmp_path / "b", "w"), SQUARE.astype("f2"))


@pytest.mark.parametrize("step", [2, 3])
def test_our_own_result_gives_way_only_to_the_same_run(tmp_path, step):
    for each in 1, 2:
        save_step(tmp_path / "a", each, seed=each)
        convert_checkpoint(tmp_path / "a", tmp_path / "half")
    save_step(tmp_path / "b", step)
    with pytest.raises(UsageError, match="--overwrite"):
        convert_checkpoint(tmp_path / "b", tmp_path / "half")
    assert np.array_equal(load_variable(tmp_path / "half", "w"), noise(64, 64, seed=2).astype("f2"))


def test_the_variables_of_a_saved_model_are_not_replaced(tmp_path):
    for name in "ab":
        tf.saved_model.save(tf.train.Checkpoint(w=tf.Variable(SQUARE)), tmp_path / name)
    with pytest.raises(UsageError, match="--overwrite"):
        convert_checkpoint(tmp_path / "a", tmp_path / "b" / "variables")


def test_our_own_result_is_replaced_until_training_saves_over_it(tmp_path):
    train(tmp_path / "a")
    convert_checkpoint(tmp_path / "a", tmp_path / "half")
    for _ in range(2):
        convert_checkpoint(tmp_path / "half", tmp_path / "wide", dtype="float32")
    train(tmp_path / "wide")
    with pytest.raises(UsageError, match="--overwrite"):
        convert_checkpoint(tmp_path / "half", tmp_path / "wide", dtype="float32")


@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_a_narrowed_result_of_the_first_release_is_replaced(tmp_path, dtype):
    by_name(tmp_path / "model", ["dense/kernel"])
    convert_checkpoint(tmp_path / "model", tmp_path / "out", dtype=dtype)
    state = tmp_path / "out" / "checkpoint"
    state.write_text(state.read_text().partition("#")[0])
    assert convert_checkpoint(tmp_path / "model", tmp_path / "out", dtype=dtype).output


def test_only_what_shadows_most_weights_is_dropped_and_both_kinds_are_named(tmp_path):
    names = ["a", "a/custom", "b", "b/custom", "b/projection"]
    prefix = by_name(tmp_path / "model", names)
    result = convert_checkpoint(prefix, tmp_path / "out", drop_optimizer=True)
    assert [each.name for each in list_variables(result.output)] == ["a", "b", "b/projection"]
    kept, dropped = result.warnings
    assert "kept: b/projection" in kept and "a/custom" in dropped


def test_a_checkpoint_with_only_some_slices_is_listed_and_copied(tmp_path):
    prefix = by_name(tmp_path / "model", ["w", "whole"], ["128 64 0,64:-", ""])
    assert list_variables(prefix)[0].shape == (128, 64)
    with pytest.raises(InputError, match="only some slices"):
        load_variable(prefix, "w")
    copy = str(convert_checkpoint(prefix, tmp_path / "out").output)
    piece = {"tensor_names": ["w"], "shape_and_slices": ["128 64 0,64:-"], "dtypes": [tf.float32]}
    assert np.array_equal(tf.raw_ops.RestoreV2(prefix=copy, **piece)[0], SQUARE)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_checkpoint_file_as_an_editor_saves_it(tmp_path, encoding):
    train(tmp_path)
    (state := tmp_path / "checkpoint").write_text(state.read_text(), encoding, newline="\r\n")
    assert np.array_equal(load_variable(tmp_path, "w"), SQUARE)
