"""Making and reading checkpoints with TensorFlow alone, so that no test trusts our own reader."""

from contextlib import contextmanager

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
bfloat16 = tf.bfloat16.as_numpy_dtype
VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def save(prefix, tensors):
    tf.raw_ops.SaveV2(
        prefix=str(prefix),
        tensor_names=list(tensors),
        shape_and_slices=[""] * len(tensors),
        tensors=[tf.constant(value) for value in tensors.values()],
    )
    return prefix


def load(prefix):
    reader = tf.train.load_checkpoint(str(prefix))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def assert_identical(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.dtype == object:
        assert actual.tolist() == expected.tolist()
    else:
        assert actual.tobytes() == expected.tobytes()


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@contextmanager
def new_session():
    with tf.Graph().as_default(), v1.Session() as session:
        yield session


def partitioned(name, shape, dtype, parts, axis=0):
    partitioner = v1.fixed_size_partitioner(parts, axis)
    return v1.get_variable(name, shape, dtype, v1.zeros_initializer(), partitioner=partitioner)


def save_partitioned(prefix, values, parts, **saver_options):
    with new_session() as session:
        partitioner = v1.fixed_size_partitioner(parts)
        v1.get_variable("w", values.shape, values.dtype, values, partitioner=partitioner)
        session.run(v1.global_variables_initializer())
        return v1.train.Saver(**saver_options).save(session, str(prefix), write_meta_graph=False)


def joined(session, variable, axis=0):
    return np.concatenate(session.run(list(variable)), axis)
