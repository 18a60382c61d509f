"""Restores under MirroredStrategy on two logical CPUs, and checks every replica."""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import tf_keras

from graphhalf.checkpoint.restoring import restore_checkpoint, restore_on_create
from tests.checkpoint import models
from tests.checkpoint.stock import assert_identical, normal, save, v1

DEVICES = ["CPU:0", "CPU:1"]
VALUES = normal(4, 3)
SUMMED = {
    "synchronization": tf.VariableSynchronization.ON_READ,
    "aggregation": tf.VariableAggregation.SUM,
}


def zeros(name, **options):
    return tf.Variable(lambda: tf.zeros((4, 3), "float16"), name=name, **options)


def check(variable, expected=VALUES, read=lambda replica: replica.numpy()):
    assert len({replica.device for replica in variable.values}) == 2
    for replica in variable.values:
        assert_identical(read(replica), expected.astype(replica.dtype.as_numpy_dtype))


def check_objects(strategy, folder):
    names = ("existing", "total", "later", "in_replica")
    saved = tf.train.Checkpoint(**{name: tf.Variable(VALUES) for name in names})
    with strategy.scope():
        root = tf.train.Checkpoint(existing=zeros("a"), total=zeros("b", **SUMMED))
        status = restore_checkpoint(saved.write(folder / "objects"), root)
        root.later = zeros("c")

    def create_in_replica():
        if not hasattr(root, "in_replica"):
            root.in_replica = zeros("d")

    strategy.run(create_in_replica)
    status.assert_complete()
    for variable in (root.existing, root.later, root.in_replica):
        check(variable)
    check(root.total, VALUES / 2)


def check_keras(strategy, folder, library, built):
    model = models.sequential(library)
    prefix = tf.train.Checkpoint(model).write(folder / "keras")
    with strategy.scope():
        narrow = models.sequential(library, "bfloat16", built=built)
        status = restore_checkpoint(prefix, narrow)
        narrow.build((None, 3))
    status.assert_complete()
    assert narrow.weights[0].dtype == "bfloat16"
    for weight, original in zip(narrow.weights, model.weights, strict=True):
        check(weight.value if library is keras else weight, np.asarray(original))


def check_names(strategy, prefix):
    with strategy.scope(), restore_on_create(prefix):
        inner, inner_total = zeros("w"), zeros("total", **SUMMED)
    with restore_on_create(prefix), strategy.scope():
        outer, outer_total = zeros("w"), zeros("total", **SUMMED)
    for variable, total in ((inner, inner_total), (outer, outer_total)):
        check(variable)
        check(total, VALUES / 2)


def check_session(prefix):
    config = v1.ConfigProto(device_count={"CPU": 2})
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        strategy = v1.distribute.MirroredStrategy(DEVICES)
        with strategy.scope():
            existing = zeros("w")
        restore_checkpoint(prefix, session)
        with strategy.scope(), restore_on_create(prefix):
            inner = zeros("inner")
        with restore_on_create(prefix), strategy.scope():
            outer = zeros("outer")
        session.run([inner.initializer, outer.initializer])
        for variable in (existing, inner, outer):
            check(variable, read=session.run)


def main(folder):
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(DEVICES)
    check_objects(strategy, folder)
    for library in (keras, tf_keras):
        for built in (True, False):
            check_keras(strategy, folder, library, built)
    named = save(folder / "named", dict.fromkeys(("w", "total", "inner", "outer"), VALUES))
    check_names(strategy, named)
    check_session(named)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
