"""Makes the tiny checkpoints beside this file: `python testdata/checkpoint/make.py`.

They seed the fuzzer, and let the index reader be tested without TensorFlow. `int8_v1` stands for
what users have stored, and must open in every release, so it is never made again.
"""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from graphhalf.checkpoint.converting import convert_checkpoint

HERE = Path(__file__).parent


def save_named(folder: str, write_version: int) -> None:
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        kernel = v1.get_variable(
            "dense/kernel",
            shape=(4, 3),
            initializer=np.arange(-6, 6, dtype=np.float32).reshape(4, 3) / 4,
            partitioner=v1.fixed_size_partitioner(2),
        )
        bias = v1.get_variable("dense/bias", initializer=[0.5, 0.25, -1.0])
        v1.get_variable("title", initializer="tiny", dtype=tf.string, trainable=False)
        step = v1.train.get_or_create_global_step()
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(bias + kernel), step)
        session.run(v1.global_variables_initializer())
        saver = v1.train.Saver(write_version=write_version, save_relative_paths=True)
        (HERE / folder).mkdir(exist_ok=True)
        saver.save(session, str(HERE / folder / "model.ckpt"), 7, write_meta_graph=False)


def save_objects() -> None:
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2, name="dense")], name="tiny")
    model.compile("adam", "mse")
    model.train_on_batch(np.ones((1, 3)), np.ones((1, 2)))
    tf.train.Checkpoint(model=model).write(str(HERE / "objects" / "ckpt-1"))


if __name__ == "__main__":
    save_named("named", tf.compat.v1.train.SaverDef.V2)
    save_named("single_file", tf.compat.v1.train.SaverDef.V1)
    save_objects()
    if not (HERE / "int8_v1").exists():
        convert_checkpoint(HERE / "named", HERE / "int8_v1", dtype="int8")
