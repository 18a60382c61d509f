import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from graphhalf.checkpoint.listing import Variable, list_variables, load_variable
from graphhalf.errors import InputError
from tests.checkpoint import models
from tests.checkpoint.stock import (
    VALUE,
    assert_identical,
    bfloat16,
    load,
    new_session,
    normal,
    save,
    save_partitioned,
    v1,
)
from tests.checkpoint.tables import TESTDATA


def roles(path):
    return {variable.name: variable.role for variable in list_variables(path)}


@pytest.mark.parametrize("folder", ["named", "single_file"])
def test_a_variable_is_described_whole(folder):
    variables = {variable.name: variable for variable in list_variables(TESTDATA / folder)}
    kernel = Variable("dense/kernel", "float32", (4, 3), 48, "weight", slices=2, label=None)
    assert variables["dense/kernel"] == kernel
    assert variables["global_step"] == Variable("global_step", "int64", (), 8, "other", 1, None)
    values = np.arange(-6, 6, dtype=np.float32).reshape(4, 3) / 4
    assert_identical(load_variable(TESTDATA / folder, "dense/kernel"), values)


def test_roles_by_name(tmp_path):
    matrices = {
        "weight": """w w/ExponentialMovingAverage optimal/kernel adamant/kernel block/w/kernel
            optim/w/ExponentialMovingAverage learning_rate step""",
        "optimizer": """w/Adam w/Adam_1 OptimizeLoss/w/Momentum optim/w Adam/w/m w/adam_v w_slot_vr
            training/RMSprop/w/rms w/my_optimizer train/w/my_optimizer_1""",
        "other": "table-values",
    }
    scalars = {
        "weight": "temperature w/scale",
        "optimizer": "beta1_power train/beta2_power_1 current_loss_scale Adam/decay train/lr",
        "other": "global_step optim/global_step epoch",
    }
    tensors, expected = {"table-keys": np.int64([1, 2])}, {"table-keys": "other"}
    for value, names_by_role in ((normal(2, 2), matrices), (np.float32(1), scalars)):
        for role, names in names_by_role.items():
            tensors |= dict.fromkeys(names.split(), value)
            expected |= dict.fromkeys(names.split(), role)
    assert roles(save(tmp_path / "model", tensors)) == expected


def test_only_the_variable_is_a_weight_whichever_optimizer_trained_it(tmp_path):
    with new_session() as session:
        weight = v1.get_variable("layer/w", initializer=normal(2, 2))
        for optimizer in (
            v1.train.AdadeltaOptimizer(),
            v1.train.AdagradOptimizer(0.1),
            v1.train.AdamOptimizer(name="renamed"),
            v1.train.FtrlOptimizer(0.1),
            v1.train.MomentumOptimizer(0.1, 0.9),
            v1.train.RMSPropOptimizer(0.1, centered=True),
        ):
            optimizer.minimize(tf.reduce_sum(weight))
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "model"), write_meta_graph=False)
    found = roles(tmp_path)
    assert found.pop("layer/w") == "weight"
    assert len(found) > 10 and set(found.values()) == {"optimizer"}


@pytest.mark.parametrize(
    ("library", "optimizer"),
    [
        (keras, lambda: keras.optimizers.LossScaleOptimizer(keras.optimizers.Adam())),
        (tf_keras, tf_keras.optimizers.Adam),
        (tf_keras, tf_keras.optimizers.legacy.Adam),
        (tf_keras, tf_keras.optimizers.legacy.SGD),
    ],
)
def test_the_weights_of_a_keras_checkpoint_are_the_models_own(tmp_path, library, optimizer):
    model = models.trained(library, optimizer())
    tf.train.Checkpoint(model=model, loss=tf_keras.metrics.Mean()).write(tmp_path / "model")
    variables = list_variables(tmp_path)
    names = {getattr(weight, "path", weight.name).removesuffix(":0") for weight in model.weights}
    assert {v.label for v in variables if v.role == "weight"} == names
    others = {v.name for v in variables if v.role == "other"}
    assert others == {"_CHECKPOINTABLE_OBJECT_GRAPH", f"loss/total{VALUE}", f"loss/count{VALUE}"}


def test_a_variable_loads_by_key_path_or_label():
    key = f"model/optimizer/_trainable_variables/0{VALUE}"
    expected = load(TESTDATA / "objects" / "ckpt-1")[key]
    for name in (key, key.removesuffix(VALUE), "tiny/dense/kernel", "tiny/dense/kernel:0"):
        assert_identical(load_variable(TESTDATA / "objects", name), expected)
    with pytest.raises(InputError, match="Did you mean tiny/dense/kernel"):
        load_variable(TESTDATA / "objects", "tiny/dense/kernal")


def test_a_label_that_several_variables_share_is_refused(tmp_path):
    tf.train.Checkpoint(a=tf.Variable(1.0), b=tf.Variable(2.0)).write(tmp_path / "model")
    with pytest.raises(InputError, match=r"ambiguous. Name one of a, b"):
        load_variable(tmp_path, "Variable")


def test_values_load_in_their_stored_type_even_inside_a_graph(tmp_path):
    tensors = {
        "scalar": np.float32(3),
        "empty": normal(0, 3),
        "brain": normal(3).astype(bfloat16),
        "flags": np.array([True, False]),
        "word": np.array(b"ends in zero\0", object),
    }
    save(tmp_path / "model", tensors)
    with tf.Graph().as_default() as graph:
        for name, expected in tensors.items():
            values = load_variable(tmp_path, name)
            assert_identical(values, expected)
            assert values.flags.writeable
    assert not graph.get_operations()


def test_float16_slices_are_joined(tmp_path):
    values = normal(7, 3).astype(np.float16)
    save_partitioned(tmp_path / "model", values, parts=3)
    assert_identical(load_variable(tmp_path, "w"), values)


def test_slices_that_leave_a_gap_are_refused(tmp_path):
    tf.raw_ops.SaveV2(
        prefix=str(tmp_path / "model"),
        tensor_names=["w", "w"],
        shape_and_slices=["4 0,2", "4 1,2"],
        tensors=[normal(2), normal(2)],
    )
    with pytest.raises(InputError, match="cannot read w"):
        load_variable(tmp_path, "w")
