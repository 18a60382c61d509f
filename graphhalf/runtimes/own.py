"""The runtime that each kind of file is made for, by name."""

from graphhalf.runtimes.base import Runtime
from graphhalf.runtimes.onnxruntime import OnnxRuntime
from graphhalf.runtimes.tensorflow import TensorFlow

OWN_RUNTIMES: dict[str, Runtime] = {each.name: each for each in (TensorFlow(), OnnxRuntime())}
