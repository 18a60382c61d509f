"""Prints how many tensors' worth of memory each kind of restore takes beyond the model itself.

It is a process of its own, and reads resident memory. tracemalloc cannot serve: it misses what
TensorFlow allocates, and counts any NumPy buffer that a variable adopts as its own storage, which
happens whenever the buffer is aligned to 64 bytes.
"""

import json
import re
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf

from graphhalf import restore_checkpoint
from graphhalf.checkpoint.reading import Reader

TENSORS, SHAPE, TENSOR_BYTES = 24, (2**21,), 2**23
MODELS = []  # none is ever freed, which could happen during a later measurement and spoil it


def build(module):
    for number in range(TENSORS):
        setattr(module, f"w{number}", tf.Variable(np.full(SHAPE, number, np.float32)))
    return module


def kilobytes(key):
    return int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def excess(prefix, later):
    module = tf.Module() if later else build(tf.Module())
    MODELS.append(module)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = kilobytes("VmRSS")
    status = restore_checkpoint(prefix, module)
    if later:
        build(module)
    assert len(status.restored) == TENSORS
    return (kilobytes("VmHWM") - before) * 1024 / TENSOR_BYTES - later * TENSORS


def excess_with_a_second_copy(prefix):
    held, stored = [], Reader.stored

    def hoard(reader, name):
        held.append(stored(reader, name))
        return held[-1]

    with mock.patch.object(Reader, "stored", hoard):
        return excess(prefix, later=False)


if __name__ == "__main__":
    MODELS.append(build(tf.Module()))
    saved = tf.train.Checkpoint(MODELS[0]).write(sys.argv[1])
    excess(saved, later=False)  # loads what is loaded only once
    figures = {"built first": excess(saved, later=False), "built later": excess(saved, later=True)}
    json.dump(figures | {"second copy": excess_with_a_second_copy(saved)}, sys.stdout)
