import gc
import json
import os
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from graphhalf.checkpoint.converting import convert_checkpoint
from graphhalf.checkpoint.listing import load_variable
from graphhalf.checkpoint.reading import Reader
from graphhalf.checkpoint.restoring import restore_checkpoint, restore_on_create
from graphhalf.errors import InputError, UsageError
from tests.checkpoint import models
from tests.checkpoint.stock import (
    VALUE,
    assert_identical,
    joined,
    new_session,
    normal,
    partitioned,
    save,
    save_partitioned,
    v1,
)
from tests.conftest import ROOT

FLOATS = ["float32", "float16", "bfloat16"]


def zeros(shape, dtype="float16", **options):
    return tf.Variable(tf.zeros(shape, dtype), **options)


def as_type(values, dtype):
    return values.astype(np.float32).astype(tf.as_dtype(dtype).as_numpy_dtype)


def save_objects(folder, **values):
    variables = {name: tf.Variable(value, name=name) for name, value in values.items()}
    return tf.train.Checkpoint(**variables).write(folder / "model")


@pytest.fixture
def reads(monkeypatch):
    """The keys whose values have been read, in order."""
    keys, stored = [], Reader.stored
    monkeypatch.setattr(Reader, "stored", lambda self, key: keys.append(key) or stored(self, key))
    return keys


@pytest.mark.parametrize("saved", [*FLOATS, "int8"])
def test_any_type_restores_into_a_mix_of_types(tmp_path, saved):
    values = normal(4, 3)
    save_objects(tmp_path, step=np.int64(7), **dict.fromkeys(FLOATS, values))
    prefix = convert_checkpoint(tmp_path, tmp_path / "out", dtype=saved).output
    expected = load_variable(prefix, "float32")
    if saved == "int8":
        expected = expected * load_variable(prefix, f"float32{VALUE}/graphhalf_int8_scales_v1")

    def variables():
        floats = {dtype: zeros((4, 3), dtype, name=dtype) for dtype in FLOATS}
        return floats | {"step": zeros((), "int64", name="step")}

    objects = variables()
    restore_checkpoint(prefix, tf.train.Checkpoint(**objects)).assert_complete()
    with new_session() as session:
        in_graph = variables()
        session.graph.finalize()
        restore_checkpoint(prefix, session).assert_complete()
        in_graph = session.run(in_graph)
    for restored in (objects, in_graph):
        assert restored["step"] == 7
        for dtype in FLOATS:
            assert_identical(restored[dtype], as_type(expected, dtype))


@pytest.mark.parametrize(
    ("library", "optimizer"),
    [
        (keras, keras.optimizers.Adam),
        (tf_keras, tf_keras.optimizers.Adam),
        (tf_keras, tf_keras.optimizers.legacy.Adam),
    ],
)
def test_a_keras_model_and_its_optimizer_restore_before_they_are_built(
    tmp_path, library, optimizer
):
    def state(model):
        variables = model.optimizer.variables
        return variables() if library is tf_keras else variables

    model = models.trained(library, optimizer())
    tf.train.Checkpoint(model).save(tmp_path / "model")
    narrow = models.sequential(library, "bfloat16", built=False)
    narrow.compile(optimizer(), "mse")
    status = restore_checkpoint(tmp_path, narrow)
    narrow(models.INPUTS)
    status.assert_complete()
    assert narrow.weights[0].dtype == "bfloat16"
    models.assert_rounded(narrow.weights, model.weights)

    if optimizer is tf_keras.optimizers.legacy.Adam:
        for weight in narrow.trainable_weights:
            narrow.optimizer.add_slot(weight, "m")
        slots = [
            [m.optimizer.get_slot(w, "m") for w in m.trainable_weights] for m in (narrow, model)
        ]
        models.assert_rounded(*slots)
    else:
        narrow.optimizer.build(narrow.trainable_weights)
        models.assert_rounded(state(narrow), state(model))


@pytest.mark.parametrize("library", [keras, tf_keras])
@pytest.mark.parametrize("policy", ["float16", "mixed_float16"])
def test_a_built_keras_model_restores_under_any_policy(tmp_path, library, policy):
    model, narrow = models.sequential(library), models.sequential(library, policy)
    narrow.compile("adam", "mse")  # an optimizer may start afresh
    restore_checkpoint(tf.train.Checkpoint(model).write(tmp_path / "m"), narrow).assert_complete()
    models.assert_rounded(narrow.weights, model.weights)


def test_keras_3_keeps_what_is_restored_while_it_traces_a_model(tmp_path):
    class Net(keras.Model):
        def __init__(self, dtype):
            super().__init__(dtype=dtype)
            self.dense = keras.layers.Dense(2, dtype=dtype)

        def call(self, inputs):
            return self.dense(inputs)

    model, narrow = Net("float32"), Net("float16")
    model(models.INPUTS)
    restore_checkpoint(tf.train.Checkpoint(model).write(tmp_path / "model"), narrow)
    narrow(keras.Input((3,)))
    models.assert_rounded(narrow.weights, model.weights)


def test_a_keras_3_weight_that_tensorflow_cannot_see_is_missing(tmp_path):
    layer = keras.layers.Layer(name="layer")
    layer.add_weight(shape=(2,), name="hidden")
    with pytest.raises(InputError, match="no value for layer/hidden"):
        restore_checkpoint(tf.train.Checkpoint(layer).write(tmp_path / "model"), layer)


def test_a_later_variable_is_read_once_and_only_when_it_is_created(tmp_path, reads):
    folder = tmp_path / "run [1]"
    save_objects(tmp_path / "run", a=normal(3), b=normal(4))
    (tmp_path / "run").rename(folder)
    module = tf.Module()
    restore_checkpoint(folder, module)
    gc.collect()  # the restore must outlive its status
    assert not reads
    module.a = variable = zeros(3)
    assert_identical(variable, as_type(normal(3), "float16"))

    variable.assign([1, 2, 3])
    module.b = zeros(4, "bfloat16")
    module.alias = module.a = variable
    assert variable.numpy().tolist() == [1, 2, 3]
    assert_identical(module.b, as_type(normal(4), "bfloat16"))
    assert reads == [f"a{VALUE}", f"b{VALUE}"]


def test_a_variable_made_inside_a_function_starts_from_the_saved_value(tmp_path):
    module = tf.Module()
    restore_checkpoint(save_objects(tmp_path, w=np.float32([1, 2])), module)

    @tf.function
    def count():
        if not hasattr(module, "w"):
            module.w = tf.Variable(lambda: tf.zeros(2, "float16"))
        return module.w.assign_add([1, 1])

    assert [count().numpy().tolist() for _ in range(2)] == [[2, 3], [3, 4]]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak of memory from /proc")
def test_no_second_copy_of_the_model_is_held(tmp_path):
    command = [sys.executable, "-m", "tests.checkpoint.memory", tmp_path / "model"]
    # With a fixed threshold, malloc gives each freed tensor back to the system at once.
    environment = os.environ | {"MALLOC_MMAP_THRESHOLD_": "65536"}
    tensors = json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))
    assert 0 < tensors["built first"] < 4 and 0 < tensors["built later"] < 4
    assert tensors["second copy"] > 20  # the measure would see one


def test_everything_that_does_not_fit_is_named_before_anything_changes(tmp_path):
    prefix = save_objects(tmp_path, good=normal(2), wide=normal(2, 3), count=np.int64(1))
    root = tf.train.Checkpoint(good=zeros(2), wide=zeros((3, 2)), count=zeros(()), new=zeros(1))
    with pytest.raises(InputError) as raised:
        restore_checkpoint(prefix, root)
    assert "no value for new" in str(raised.value)
    assert "wide (wide) is 2x3 in the checkpoint but 3x2 in the model" in str(raised.value)
    assert "count (count) is int64 in the checkpoint but float16" in str(raised.value)
    assert not root.good.numpy().any()


def test_the_status_follows_the_model(tmp_path):
    prefix = save_objects(tmp_path, a=normal(2), b=normal(2), c=normal(2))
    root = tf.train.Checkpoint(a=zeros(2), extra=zeros(2))
    status = restore_checkpoint(prefix, root, allow_missing=True)
    assert (status.restored, status.missing) == ((f"a{VALUE}",), ("extra",))
    root.b, root.late = zeros(2), zeros(2)
    assert (status.unused, status.missing) == ((f"c{VALUE}",), ("extra", "late"))
    with pytest.raises(InputError, match=r"no value for extra, late; no variable has taken c\."):
        status.assert_complete()
    with pytest.raises(InputError, match=r"c \(c\) is 2 in the checkpoint but 5"):
        root.c = zeros(5)


@pytest.mark.parametrize(("name", "warned"), [("w", False), ("misspelt", True)])
def test_tensorflow_warns_in_the_end_only_if_a_weight_was_never_used(
    tmp_path, caplog, name, warned
):
    prefix = save_objects(tmp_path, w=normal(2), learning_rate=0.1)
    gc.collect()  # of what other tests have left
    caplog.clear()
    module = tf.Module()
    restore_checkpoint(prefix, module)
    setattr(module, name, zeros(2))
    del module
    gc.collect()
    assert ("unrestored values" in caplog.text) == warned


def test_a_weight_that_overflows_or_underflows_is_refused(tmp_path):
    mask = np.float32([1, -np.inf])
    prefix = save_objects(
        tmp_path, huge=np.float32([np.inf, 7e4]), tiny=normal(2) * 1e-9, mask=mask
    )
    with pytest.raises(InputError, match=r"huge.*overflows float16"):
        restore_checkpoint(prefix, tf.train.Checkpoint(huge=zeros(2)))
    with pytest.raises(InputError, match=r"tiny.*underflow.* float32"):
        restore_checkpoint(prefix, tf.train.Checkpoint(tiny=zeros(2)))
    root = tf.train.Checkpoint(tiny=tf.Variable([0.0, 0.0]), mask=zeros(2))
    restore_checkpoint(prefix, root)
    assert root.tiny.numpy().all()
    assert_identical(root.mask, mask.astype(np.float16))


def test_other_state_restores_as_usual_and_so_does_tensorflow_afterwards(tmp_path):
    def state(dtype):
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, -1.0)
        return tf.train.Checkpoint(w=zeros(2, dtype), table=table)

    saved, restored = state("float32"), state("float16")
    saved.table.insert(np.int64([1]), [0.1])
    prefix = saved.save(tmp_path / "model")
    restore_checkpoint(prefix, restored)
    assert restored.table.lookup(np.int64([1])) == np.float32(0.1)
    assert restored.save_counter == 1
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not equal original dtype"):
        restored.restore(prefix).expect_partial()


def test_a_name_based_checkpoint_restores_into_objects(source):
    root = tf.train.Checkpoint(anything=zeros((4, 3), name="x"))
    assert restore_checkpoint(source, root).unused == ("bias",)
    assert_identical(root.anything, as_type(normal(4, 3), "float16"))
    with pytest.raises(InputError, match="no variables yet"):
        restore_checkpoint(source, tf.Module())
    root.clone = zeros((4, 3), name="x")
    with pytest.raises(InputError, match="2 variables are named x"):
        restore_checkpoint(source, root)


@pytest.mark.parametrize("dtype", FLOATS)
def test_float16_slices_restore_into_other_partitions(tmp_path, dtype):
    values = normal(7, 4).astype(np.float16)
    prefix = save_partitioned(tmp_path / "model", values, parts=3)
    with new_session() as session:
        variable = partitioned("w", (7, 4), dtype, parts=2, axis=1)
        restore_checkpoint(prefix, session).assert_complete()
        assert_identical(joined(session, variable, axis=1), as_type(values, dtype))


def test_a_session_restores_reference_variables_and_tables(tmp_path):
    def build(dtype):
        table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, -1.0, name="table")
        return v1.Variable(tf.cast(normal(2), dtype), name="w", use_resource=False), table

    with new_session() as session:
        variable, table = build("float32")
        session.run([variable.initializer, table.insert(np.int64([1]), [0.1])])
        v1.train.Saver().save(session, str(tmp_path / "model"), write_meta_graph=False)
    with new_session() as session:
        variable, table = build("float16")
        restore_checkpoint(tmp_path, session)
        assert_identical(session.run(variable), as_type(normal(2), "float16"))
        assert session.run(table.lookup(np.int64([1]))) == np.float32(0.1)


def test_a_session_names_what_does_not_fit(source):
    with new_session() as session:
        zeros((4, 3), name="x"), zeros(1, name="new")
        assert restore_checkpoint(source, session, allow_missing=True).missing == ("new",)
        zeros(9, name="bias")
        with pytest.raises(InputError, match="no value for new; bias is 3 in the checkpoint but 9"):
            restore_checkpoint(source, session)


def test_a_wrong_target_is_explained(source):
    with pytest.raises(UsageError, match="Cannot restore into a list"):
        restore_checkpoint(source, [zeros(1)])
    with new_session(), pytest.raises(UsageError, match="pass the session"):
        restore_checkpoint(source, tf.train.Checkpoint())


@pytest.mark.parametrize("dtype", FLOATS)
def test_new_variables_of_a_graph_start_from_the_saved_values(tmp_path, reads, dtype):
    tensors = {"layer/w": normal(300, 40), "layer/b": normal(40), "parts": normal(5, 2)}
    save(tmp_path / "model", tensors)
    with new_session() as session:
        with restore_on_create(tmp_path) as status:
            with v1.variable_scope("layer"):
                w, b = v1.get_variable("w", (300, 40), dtype), zeros(40, dtype, name="b")
            parts = partitioned("parts", (5, 2), dtype, parts=2)
        status.assert_complete()
        assert not reads and session.graph.as_graph_def().ByteSize() < tensors["layer/w"].size * 2
        session.run(v1.global_variables_initializer())
        values = [*session.run([w, b]), joined(session, parts)]
    for actual, expected in zip(values, tensors.values(), strict=True):
        assert_identical(actual, as_type(expected, dtype))
    assert reads.count("layer/w") == 1


def test_new_eager_variables_start_from_the_saved_values(source):
    with restore_on_create(source):
        assert_identical(zeros((4, 3), name="x"), as_type(normal(4, 3), "float16"))
        with pytest.raises(InputError, match="several variables are named x"):
            zeros((4, 3), name="x")
    assert not zeros(3, name="bias").numpy().any()


@pytest.mark.parametrize("context", [tf.init_scope, new_session])
def test_a_new_variable_that_does_not_fit_is_named(source, context):
    with context(), restore_on_create(source):
        with pytest.raises(InputError, match=r"no variable biass. Did you mean bias"):
            zeros(3, name="biass")
        with pytest.raises(InputError, match="bias is 3 in the checkpoint but 4"):
            zeros(4, name="bias")


def test_every_replica_is_restored(tmp_path):
    """Logical devices can only be set up in a process that has not yet used TensorFlow."""
    command = [sys.executable, "-m", "tests.checkpoint.mirrored", tmp_path]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stderr
