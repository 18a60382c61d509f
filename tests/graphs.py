"""Building graphs with the real TensorFlow, and running them with none of graphhalf's code."""

import subprocess
import zlib
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import tensorflow as tf

v1 = tf.compat.v1


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def values_for(name, *shape):
    """Channels differ in scale, as they do in trained kernels."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    scales = np.exp(rng.uniform(-3, 0, shape[-1])) / np.sqrt(np.prod(shape[:-1]))
    return (rng.normal(size=shape) * scales).astype(np.float32)


def const(name, *shape, values=None):
    return tf.constant(values_for(name, *shape) if values is None else values, name=name)


def weight(name, *shape, values=None):
    """As TensorFlow 1 freezes a variable: a Const and an Identity that is colocated with it."""
    stored = const(name, *shape, values=values)
    with v1.colocate_with(stored):
        return tf.identity(stored, name=f"{name}/read")


def placeholder(*shape, name="x", dtype=tf.float32):
    return v1.placeholder(dtype, shape, name=name)


def conv(x, name, channels, size=3, **options):
    kernel = weight(name, size, size, x.shape[-1], channels)
    return tf.nn.conv2d(x, kernel, 1, "SAME", name=f"{name}/conv", **options)


def batch_norm(x, name):
    channels = x.shape[-1]
    variance = np.random.default_rng(0).uniform(0.001, 0.1, channels).astype("f4")
    gamma, beta, mean = (weight(f"{name}/{part}", channels) for part in ("gamma", "beta", "mean"))
    variance = weight(f"{name}/variance", values=variance)
    return v1.nn.fused_batch_norm(x, gamma, beta, mean, variance, is_training=False, name=name)[0]


def build(function):
    """The GraphDef of what `function` builds. Its result is named `y`."""
    with tf.Graph().as_default() as graph:
        tf.identity(function(), name="y")
    return graph.as_graph_def()


@contextmanager
def control_flow_v1():
    v1.disable_control_flow_v2()
    try:
        yield
    finally:
        v1.enable_control_flow_v2()


def save(graph_def, path):
    path.write_bytes(graph_def.SerializeToString())
    return path


def load(path):
    return v1.GraphDef.FromString(Path(path).read_bytes())


def nodes_of(graph_def):
    return {node.name: node for node in graph_def.node}


def stored_type(graph_def, name):
    return tf.as_dtype(nodes_of(graph_def)[name].attr["dtype"].type).name


def with_rounded(graph_def, names, dtype=np.float16):
    """A copy in which those Consts, named as graphhalf names them, are rounded but stay float32."""
    rounded = v1.GraphDef()
    rounded.CopyFrom(graph_def)
    scopes = [("", rounded.node)]
    scopes += [(f"@{f.signature.name}", f.node_def) for f in rounded.library.function]
    for suffix, nodes in scopes:
        for node in (node for node in nodes if node.name + suffix in names):
            values = tf.make_ndarray(node.attr["value"].tensor).astype(dtype).astype(np.float32)
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(values))
    return rounded


def run_tensorflow(model, x, output="y", **feeds):
    graph_def = load(model) if isinstance(model, Path) else model
    feeds = {"x": x, **feeds} if x is not None else feeds
    # Unoptimized, so that two graphs that hold the same numbers give the same bits.
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        tf.import_graph_def(graph_def, name="")
        return session.run(f"{output}:0", {f"{name}:0": value for name, value in feeds.items()})


def opencv_net(model, text_graph=None):
    return cv2.dnn.readNetFromTensorflow(str(model), str(text_graph or ""))


def run_opencv(model, x, text_graph=None, output=""):
    """Takes and gives NHWC."""
    net = opencv_net(model, text_graph)
    net.setInput(np.ascontiguousarray(np.moveaxis(x, -1, 1)) if x.ndim > 3 else x)
    y = net.forward(output)
    return np.moveaxis(y, 1, -1) if y.ndim > 3 else y


def run_onnx_in(python, model, x):
    """Takes NHWC, and gives what the net gives."""
    folder = Path(model).parent
    np.save(folder / "in.npy", np.ascontiguousarray(np.moveaxis(x, -1, 1)) if x.ndim == 4 else x)
    script = (
        "import sys, cv2, numpy as np; assert cv2.__version__.startswith('5.1');"
        "net = cv2.dnn.readNetFromONNX(sys.argv[1]); net.setInput(np.load('in.npy'));"
        "np.save('out.npy', net.forward())"
    )
    subprocess.run([python, "-c", script, model], cwd=folder, check=True)
    return np.load(folder / "out.npy")


def error(reference, candidate):
    assert np.shape(reference) == np.shape(candidate)
    reference = np.asarray(reference, np.float64)
    return np.linalg.norm(candidate - reference) / np.linalg.norm(reference)
