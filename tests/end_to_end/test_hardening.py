"""Graphs that are built to hurt: each must finish, under a cap on memory, without a traceback."""

import random
import resource
import subprocess
import sys

import pytest

from fuzz import graph, graph_reader, labels, onnx_model, onnx_reader, plan, text_graph
from graphhalf.graphdef.ir.schema import DT_FLOAT, GraphDef
from tests.conftest import DIGITS

MEMORY_CAP = 1536 * 2**20


def digits_with(change):
    graph_def = GraphDef.FromString(DIGITS.read_bytes())
    change(graph_def, {node.name: node for node in graph_def.node})
    return graph_def.SerializeToString()


def add_identity(graph_def, name, source):
    graph_def.node.add(name=name, op="Identity", input=[source]).attr["T"].type = DT_FLOAT


def identity_cycle(graph_def, nodes):
    add_identity(graph_def, "a", "b")
    add_identity(graph_def, "b", "a")
    nodes["MatMul"].input[1] = "a"


def long_chain(graph_def, nodes):
    for link in range(100_000):
        add_identity(graph_def, f"n{link}", f"n{link - 1}" if link else "hidden/kernel")
    nodes["MatMul"].input[1] = "n99999"


def huge_constant(graph_def, nodes):
    tensor = nodes["hidden/kernel"].attr["value"].tensor
    tensor.ClearField("tensor_content")
    tensor.float_val.append(0.5)
    for dim in tensor.tensor_shape.dim:
        dim.size = 2**19


def capped(*words):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))

    command = [sys.executable, "-m", "graphhalf", *words]
    done = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True, timeout=300)
    assert "Traceback" not in done.stderr and "Out of memory" not in done.stderr
    return done


@pytest.mark.parametrize("change", [identity_cycle, long_chain, huge_constant])
def test_a_hostile_graph_is_shrunk_and_inspected(tmp_path, change):
    model, small = tmp_path / "model.pb", tmp_path / "small.pb"
    model.write_bytes(digits_with(change))
    assert capped("--input", model, "--output", small, "--dtype", "uint8").returncode == 0
    assert small.stat().st_size < model.stat().st_size
    assert capped("inspect", model).returncode == 0


def test_a_huge_constant_is_never_spelled_out(tmp_path):
    model = tmp_path / "model.pb"
    model.write_bytes(digits_with(huge_constant))
    assert "past the limit" in capped("inspect", model, "--tensor", "hidden/kernel").stderr
    assert "too many to run" in capped("verify", model, model).stderr


def with_bytes_changed(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data))
        data[start : start + rng.choice((1, 1, 1, 0, 4))] = rng.randbytes(1)
    return bytes(data)


@pytest.mark.filterwarnings("ignore:Ignoring unknown external data key")
@pytest.mark.parametrize(
    ("fuzzer", "mutate"),
    [
        *((fuzzer, with_bytes_changed) for fuzzer in (graph, labels, plan, text_graph)),
        *((fuzzer, with_bytes_changed) for fuzzer in (graph_reader, onnx_reader)),
        *((fuzzer, fuzzer.mutate) for fuzzer in (graph, onnx_model)),
    ],
)
def test_seeded_mutations_are_accepted_or_refused_cleanly(tmp_path, fuzzer, mutate):
    rng, seeds = random.Random(0), fuzzer.seeds()
    assert all(fuzzer.read(seed, tmp_path) for seed in seeds)
    outcomes = [fuzzer.read(mutate(rng.choice(seeds), rng), tmp_path) for _ in range(400)]
    assert any(outcomes) and not all(outcomes)
