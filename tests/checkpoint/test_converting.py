import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from graphhalf.checkpoint.converting import convert_checkpoint
from graphhalf.checkpoint.listing import list_variables, load_variable
from graphhalf.errors import InputError
from tests.checkpoint import models
from tests.checkpoint.stock import (
    VALUE,
    assert_identical,
    bfloat16,
    joined,
    load,
    new_session,
    normal,
    partitioned,
    save,
    save_partitioned,
    v1,
)
from tests.checkpoint.tables import TESTDATA

NUMPY_TYPES = {"float16": np.float16, "bfloat16": bfloat16}


def reasons(result):
    return {variable.name: variable.reason for variable in result.variables}


def assert_round_trip(prefix, weights, dtype, folder):
    there = convert_checkpoint(prefix, folder / "there", dtype=dtype)
    back = convert_checkpoint(there.output, folder / "back", dtype="float32")
    original, narrow, wide = load(prefix), load(there.output), load(back.output)
    assert original.keys() == narrow.keys() == wide.keys()
    for name, values in original.items():
        converts = name in weights
        expected = values.astype(NUMPY_TYPES[dtype]) if converts else values
        assert_identical(narrow[name], expected)
        assert_identical(wide[name], expected.astype(np.float32) if converts else values)


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_weights_are_rounded_and_the_rest_is_unchanged(source, tmp_path, dtype):
    assert_round_trip(source, {"x", "bias"}, dtype, tmp_path)


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_weights_of_any_shape_and_number_convert(tmp_path, dtype):
    tensors = {"scalar": np.float32(0.1), "empty": normal(0, 3), "large": normal(2100, 1001)}
    tensors |= {f"small_{number}": normal(2, seed=number) for number in range(600)}
    assert_round_trip(save(tmp_path / "model", tensors), tensors, dtype, tmp_path)


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_real_checkpoints_convert_and_back(real_models, tmp_path, dtype):
    indexes = [*real_models.glob("checkpoints/*/*.index"), *real_models.glob("*/*/*/*.index")]
    assert indexes
    for number, index in enumerate(indexes):
        prefix = index.with_suffix("")
        weights = {
            name
            for name, values in load(prefix).items()
            if np.asarray(values).dtype == np.float32
            and not name.endswith(("/Adam", "/Adam_1", "/Momentum", "_power"))
        }
        assert_round_trip(prefix, weights, dtype, tmp_path / str(number))


def test_the_guard_keeps_and_names_what_would_not_survive(tmp_path):
    tensors = {
        "fine": normal(8),
        "huge": np.float32([1, 70000]),
        "tiny": normal(8) * 1e-8,
        "mask": np.float32([0, -np.inf]),
        "double": normal(8).astype(np.float64),
    }
    result = convert_checkpoint(save(tmp_path / "model", tensors), tmp_path / "out")
    held = {"huge": "overflow", "tiny": "underflow", "mask": "non_finite", "double": "unsupported"}
    assert reasons(result) == {"fine": "selected", **held}
    assert {warning.split()[0] for warning in result.warnings} == held.keys()
    for name in held:
        assert_identical(load(result.output)[name], tensors[name])


def test_each_weight_converts_from_its_own_type_unless_one_is_named(tmp_path):
    half = normal(4).astype(np.float16)
    prefix = save(tmp_path / "model", {"half": half, "full": normal(4)})
    both = convert_checkpoint(prefix, tmp_path / "both", dtype="bfloat16")
    one = convert_checkpoint(prefix, tmp_path / "one", dtype="bfloat16", source_dtype="float16")
    assert [variable.storage for variable in both.variables] == ["bfloat16", "bfloat16"]
    assert reasons(one) == {"full": "not_selected", "half": "selected"}
    assert_identical(load(one.output)["half"], half.astype(np.float32).astype(bfloat16))


def test_keep_takes_keys_paths_and_labels(tmp_path):
    key = f"model/optimizer/_trainable_variables/0{VALUE}"
    for glob in (key, "*/_trainable_variables/0", "*/dense/kernel"):
        result = convert_checkpoint(TESTDATA / "objects", keep=[glob], dry_run=True)
        assert [name for name, why in reasons(result).items() if why == "keep"] == [key]
        assert not result.warnings
    result = convert_checkpoint(TESTDATA / "objects", keep="tiny/dense/kernal", dry_run=True)
    assert "Did you mean tiny/dense/kernel" in result.warnings[0]


def test_drop_optimizer_spares_what_is_kept(tmp_path):
    result = convert_checkpoint(TESTDATA / "named", tmp_path, drop_optimizer=True, keep=["beta1*"])
    names = [variable.name for variable in list_variables(result.output)]
    assert names == ["beta1_power", "dense/bias", "dense/kernel", "global_step", "title"]


def test_a_checkpoint_without_weights_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no weights"):
        convert_checkpoint(save(tmp_path / "model", {"step": 1}), tmp_path / "out")


@pytest.mark.parametrize("write_version", [v1.train.SaverDef.V1, v1.train.SaverDef.V2])
def test_partitioned_float16_restores_in_tensorflow_and_converts_back(tmp_path, write_version):
    values = normal(7, 3)
    prefix = save_partitioned(tmp_path / "model", values, parts=3, write_version=write_version)
    half = convert_checkpoint(prefix, tmp_path / "half")
    full = convert_checkpoint(half.output, tmp_path / "full", dtype="float32")
    assert "partitioned as before: w" in half.warnings[0]
    for result in (half, full):
        assert list_variables(result.output)[0].slices == 3
        with new_session() as session:
            variable = partitioned("w", (7, 3), result.dtype, parts=3)
            v1.train.Saver().restore(session, str(result.output))
            expected = values.astype(np.float16).astype(result.dtype)
            assert_identical(joined(session, variable), expected)


@pytest.mark.parametrize("write_version", [v1.train.SaverDef.V1, v1.train.SaverDef.V2])
def test_shards_are_all_read(tmp_path, write_version):
    config = v1.ConfigProto(device_count={"CPU": 2})
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        for number in range(2):
            with tf.device(f"/job:localhost/replica:0/task:0/cpu:{number}"):
                v1.get_variable(f"w{number}", initializer=normal(3, seed=number))
        session.run(v1.global_variables_initializer())
        saver = v1.train.Saver(sharded=True, write_version=write_version)
        (tmp_path / "run").mkdir()
        saver.save(session, str(tmp_path / "run" / "model"), 5, write_meta_graph=False)
    folder = (tmp_path / "run").rename(tmp_path / "run[1]")
    first, second = sorted(folder.glob("*-of-00002"))
    for path in (folder, folder / "model-5", second):
        result = convert_checkpoint(path, tmp_path / "out")
        assert result.output.name == "model-5"
        for number in range(2):
            expected = normal(3, seed=number).astype(np.float16)
            assert_identical(load(result.output)[f"w{number}"], expected)
    first.unlink()
    with pytest.raises(InputError, match=f"{first.name} is missing"):
        convert_checkpoint(folder, tmp_path / "out")


def test_paths_may_hold_spaces_accents_and_brackets(tmp_path):
    folder = tmp_path / "my run [1] é"
    folder.mkdir()
    for file in (TESTDATA / "named").glob("model*"):
        shutil.copy(file, folder / file.name.replace("model", 'modèle "[a]"'))
    there = convert_checkpoint(folder, folder / "résultat [2]", dtype="bfloat16")
    back = convert_checkpoint(there.output.parent, tmp_path / "back", dtype="float32")
    assert back.output.name == 'modèle "[a]".ckpt-7'
    assert load_variable(back.output, "dense/bias").tolist() == [0.5, 0.25, -1]


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_a_keras_3_model_with_adam_restores_in_tensorflow(tmp_path, dtype):
    model = models.trained(keras)
    prefix = tf.train.Checkpoint(model=model).save(tmp_path / "ckpt")
    result = convert_checkpoint(tmp_path, tmp_path / "out", dtype=dtype)
    narrow = models.sequential(keras, dtype)
    latest = tf.train.latest_checkpoint(tmp_path / "out")
    status = tf.train.Checkpoint(model=narrow).restore(latest).expect_partial()
    status.assert_existing_objects_matched()
    assert {weight.dtype for weight in narrow.weights} == {dtype}
    models.assert_rounded(narrow.weights, model.weights)

    before, after = load(prefix), load(result.output)
    copied = [variable.name for variable in result.variables if variable.role != "weight"]
    assert len(copied) == len(model.optimizer.variables) + 2  # the object graph and the counter
    for name in copied:
        assert_identical(after[name], before[name])


@pytest.mark.parametrize(
    ("library", "optimizer"),
    [(keras, keras.optimizers.Adam), (tf_keras, tf_keras.optimizers.legacy.Adam)],
)
def test_without_its_optimizer_a_checkpoint_is_still_whole(tmp_path, library, optimizer):
    model = models.trained(library, optimizer())
    tf.train.Checkpoint(model=model).write(tmp_path / "ckpt")
    result = convert_checkpoint(tmp_path, tmp_path / "out", dtype="float32", drop_optimizer=True)
    written = list_variables(result.output)
    assert len(written) == len(model.weights) + 1
    assert result.bytes_after == sum(variable.bytes for variable in written)

    plain, training = models.sequential(library), models.trained(library, optimizer())
    tf.train.Checkpoint(model=plain).read(str(result.output)).assert_consumed()
    tf.train.Checkpoint(model=training).read(str(result.output))
    models.assert_rounded(plain.weights, model.weights)
    models.assert_rounded(training.weights, model.weights)


def test_tables_and_iterators_are_copied(tmp_path):
    def state(dtype):
        return tf.train.Checkpoint(
            weight=tf.Variable(tf.ones(2, dtype)),
            table=tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, -1.0),
            iterator=iter(tf.data.Dataset.range(5)),
        )

    saved, restored = state("float32"), state("float16")
    saved.table.insert(["a"], [0.1])
    next(saved.iterator)
    result = convert_checkpoint(saved.write(tmp_path / "ckpt"), tmp_path / "out")
    restored.read(str(result.output)).assert_consumed()
    assert restored.table.lookup(tf.constant("a")) == np.float32(0.1)
    assert next(restored.iterator) == 1
    (iterator,) = (v.name for v in result.variables if v.storage == "variant")
    with pytest.raises(InputError, match="cannot be read as an array"):
        load_variable(result.output, iterator)
