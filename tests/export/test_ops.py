"""Each op that is converted gives in ONNX Runtime what it gives in TensorFlow."""

import json
from functools import cache

import numpy as np
import onnx_ir as ir
import onnxruntime
import pytest
import tensorflow as tf

from graphhalf.core.signature import RequestedSignature
from graphhalf.export.conversion import CHANNELS_FIRST_KEY, convert
from graphhalf.export.ops.table import ACCEPTED_OPS
from graphhalf.graphdef.freezing.in_tensorflow import from_tensorflow
from graphhalf.graphdef.signature import resolve_signature
from tests.export.op_cases import CASES, RANDOM_OPS, Case
from tests.graphs import noise, v1


def graph_of(cases):
    """One graph for all the cases, its feed, and the case of each output."""
    feed, owners = {}, {}
    with tf.Graph().as_default() as graph:
        for number, case in enumerate(cases):
            inputs = []
            for array in map(np.asarray, case.arrays):
                shape = list(array.shape)
                if case.is_open and not inputs:
                    shape[:3] = [None] * len(shape[:3])
                feed[name := f"input_{len(feed)}"] = array
                inputs.append(v1.placeholder(tf.as_dtype(array.dtype), shape, name))
            with tf.name_scope(f"case_{number}"):
                for result in tf.nest.flatten(case.function(*inputs)):
                    owners[tf.identity(result, "output").op.name] = case
    return graph, feed, owners


@cache
def graph_of_group(group):
    return graph_of(CASES[group])


def run_both(graph, feed, outputs, repair=True):
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with v1.Session(graph=graph, config=config) as session:
        expected = session.run([f"{x}:0" for x in outputs], {f"{x}:0": feed[x] for x in feed})
    main = from_tensorflow("graph", graph.as_graph_def()).main
    model, _ = convert(main, resolve_signature(main, RequestedSignature(outputs=outputs)), repair)
    session = onnxruntime.InferenceSession(ir.to_proto(model).SerializeToString())
    images = json.loads(model.metadata_props[CHANNELS_FIRST_KEY])
    feed = {name: x.transpose(0, 3, 1, 2) if name in images else x for name, x in feed.items()}
    return expected, session.run(outputs, {x.name: feed[x.name] for x in session.get_inputs()})


def agrees(expected, got, tolerance):
    expected = np.asarray(expected)
    if (expected.shape, expected.dtype) != (got.shape, got.dtype):
        return False
    if expected.dtype == object:
        return np.array_equal(expected.astype(str), got.astype(str))
    if expected.dtype.kind != "f":
        return np.array_equal(expected, got)
    tolerance = max(tolerance, 2 * float(np.finfo(expected.dtype).eps))
    ordinary = np.abs(expected[np.abs(expected) < 50])
    return np.allclose(got, expected, tolerance, tolerance * ordinary.max(initial=0), True)


def differences(graph, feed, owners, repair=True):
    expected, got = run_both(graph, feed, list(owners), repair)
    return [
        f"{name}, {case}: expected {wanted}, got {result}"
        for (name, case), wanted, result in zip(owners.items(), expected, got, strict=True)
        if not agrees(wanted, result, case.tolerance)
    ]


@pytest.mark.parametrize("group", CASES)
def test_onnx_runtime_gives_tensorflows_values(group):
    assert not differences(*graph_of_group(group))


def test_random_ops_keep_their_distributions_and_stay_independent():
    cases = [Case(function, (noise(20_000),)) for function in RANDOM_OPS.values()]
    graph, feed, owners = graph_of(
        [c._replace(function=lambda x, f=c.function: [f(x), f(x)]) for c in cases]
    )
    expected, got = run_both(graph, feed, list(owners))
    for wanted, result in zip(expected, got, strict=True):
        assert (wanted.shape, wanted.dtype) == (result.shape, result.dtype)
        assert np.allclose([wanted.mean(), wanted.std()], [result.mean(), result.std()], atol=0.15)
    for first, second in zip(got[::2], got[1::2], strict=True):
        assert np.mean(first == second) < 0.7


def test_every_accepted_op_has_a_case():
    present = set(RANDOM_OPS)
    for graph_def in (graph_of_group(group)[0].as_graph_def() for group in CASES):
        present |= {node.op for node in graph_def.node}
        present |= {node.op for f in graph_def.library.function for node in f.node_def}
    assert sorted(ACCEPTED_OPS - present) == []
