"""Applying one repair to a small model, and checking what every repair must keep."""

import atexit
import os
import pickle
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest

from graphhalf.onnx.opencv.repairing import REPAIRS, repair_model
from tests.graphs import noise
from tests.onnx.models import parsed
from tests.releases import PYTHONS

RELEASES = [release for release in PYTHONS if release != "4.5"]  # which reads too little ONNX
needs_standard_runtime = pytest.mark.skipif(
    onnxruntime.__version__.startswith("1.19."),
    reason="ONNX Runtime 1.19 departs from the standard in ceil_mode, and in padding an empty axis",
)
_workers = {}


def repaired(repair, x, body, opset=17, *, producer="", tolerance=1e-4, **initializers):
    """Returns the model after this one repair, or None if the repair left it alone.

    `x` is the type of the input x, and `body` the nodes that compute y from it. This asserts that
    ONNX Runtime computes the same, and that a second run changes nothing. It also asserts that
    each release of OpenCV computes the same after all repairs together.
    """
    before = model_of(x, body, opset, **initializers)
    before.producer_name = producer
    after, made = with_repairs(before, [repair])
    assert not with_repairs(after, [repair])[1]
    assert_same_outputs(before, after, tolerance)
    if not made:
        assert after == with_repairs(before, [])[0]
        return None
    whole, _ = with_repairs(before, REPAIRS if repair in REPAIRS else [repair, *REPAIRS])
    assert_same_outputs(before, whole, tolerance)
    assert wrong_releases(whole) == []
    return after


def model_of(x, body, opset=17, **initializers):
    """Returns the model, with its output declared in the rank and the type that it has."""
    nodes, _, functions = body.partition("FUNCTIONS")
    others = '"com.microsoft": 1, "own": 1'
    head = f'<ir_version: 8, opset_import: ["": {opset}, {others}]>'
    model = parsed(f"{head} g ({x} x) => (float y) {{ {nodes} }} {functions}", **initializers)
    model.graph.output[0].ClearField("type")
    y = outputs_of(model)[0]
    dtype = onnx.helper.np_dtype_to_tensor_dtype(y.dtype)
    model.graph.output[0].type.CopyFrom(onnx.helper.make_tensor_type_proto(dtype, [None] * y.ndim))
    return model


def with_repairs(proto, repairs=REPAIRS):
    """Returns a repaired copy of the model, and the repairs that were made."""
    model = ir.from_proto(onnx.ModelProto.FromString(proto.SerializeToString()))
    made = repair_model(model, repairs)
    return ir.to_proto(model), made


def frames_for(model):
    """Returns an input for each of two sizes of whatever is open. A batch is named n."""
    declared = model.graph.input[0].type.tensor_type
    dtype, frames = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type), []
    for batch, other in ((1, 7), (2, 10)):
        sizes = declared.shape.dim
        shape = [x.dim_value or (other if axis else batch) for axis, x in enumerate(sizes)]
        frames.append((2 * noise(*shape, seed=batch)).astype(dtype))
    return frames


def outputs_of(model):
    """Returns the first output in ONNX Runtime, for each frame."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return [session.run(None, {"x": x})[0] for x in frames_for(model)]


def assert_same_outputs(before, after, tolerance=1e-4):
    onnx.checker.check_model(after)
    assert list(after.graph.output) == list(before.graph.output)
    for wanted, got in zip(outputs_of(before), outputs_of(after), strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        assert _agrees(got, wanted, tolerance)


def wrong_releases(model):
    """Returns the releases of OpenCV that refuse the model, or differ from ONNX Runtime."""
    frames = [(x.tolist(), x.dtype.name) for x in frames_for(model)]
    request, wanted, wrong = (model.SerializeToString(), frames), outputs_of(model), []
    for release in RELEASES:
        got = _ask(release, request)
        if got is None or not all(map(_agrees, map(np.array, got), wanted)):
            wrong.append(release)
    return wrong


def ops(model):
    return [node.op_type for node in model.graph.node]


def attributes(node):
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def stored(model):
    """Returns the model's initializers by their names."""
    return {each.name: onnx.numpy_helper.to_array(each) for each in model.graph.initializer}


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def _agrees(got, wanted, tolerance=1e-3):
    got, wanted = (np.squeeze(x).astype(np.float64) for x in (got, wanted))
    limit = tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-3)
    return got.shape == wanted.shape and np.allclose(got, wanted, 0, limit, equal_nan=True)


def _ask(release, request):
    """One process for each release serves all tests, until an importer crashes it."""
    if release not in _workers:
        read, write = os.pipe()
        command = [PYTHONS[release], Path(__file__).with_name("opencv_worker.py"), str(write)]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[write])
        os.close(write)
        _workers[release] = process, os.fdopen(read, "rb")
        atexit.register(process.communicate)
    process, replies = _workers[release]
    pickle.dump(request, process.stdin)
    process.stdin.flush()
    try:
        return pickle.load(replies)
    except EOFError:
        _workers.pop(release)[1].close()
        return None
