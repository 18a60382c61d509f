"""A probe that runs only the stages after a changed weight."""

import numpy as np
import pytest

from graphhalf.core.preparation import Preparation
from graphhalf.onnx import probe, stages
from graphhalf.runtimes.onnxruntime import Session
from graphhalf.sources.inputs import ModelInput
from tests.graphs import error, noise
from tests.onnx.models import outputs, parsed, saved

WEIGHTS = {name: noise(16, 16, seed=seed) / 4 for seed, name in enumerate("pqrstuv")}
FEEDS = [{"x": noise(rows, 16, seed=rows)} for rows in (1, 2, 3)]
_START = "a = MatMul(x, p)  early = Tanh(a)  b = MatMul(early, q)  c = MatMul(b, r)"
BODIES = {
    "a chain": "d = MatMul(c, s)  y = MatMul(d, t)",
    "a skip": "d = MatMul(c, s)  e = MatMul(d, t)  y = Sum(e, a, x)",
    "a shared weight": "d = MatMul(c, q)  e = MatMul(d, s)  y = MatMul(e, t)",
    "a weight that is moved": "w = Transpose(t)  d = MatMul(c, w)  y = MatMul(d, s)",
    "a branch": """d = MatMul(c, s)  m = ReduceMax<keepdims=0>(d)  yes = Greater(m, m)
        y = If(yes)<
            then_branch = one () => (float[N,16] i) { i = MatMul(a, u) },
            else_branch = other () => (float[N,16] j) { k = Add(b, d)  j = MatMul(k, t) }
        >""",
    "a sequence": """list = SequenceConstruct(a, c)  d = MatMul(c, s)  e = MatMul(d, t)
        more = SequenceInsert(list, e)  y = ConcatFromSequence<axis=0>(more)""",
}


def written(path, body, **weights):
    text = f"(float[N,16] x) => (float[M,16] y, float[N,16] early) {{ {_START} {body} }}"
    return saved(path, parsed(text, **WEIGHTS | weights))


def probe_of(path, monkeypatch):
    monkeypatch.setattr(probe, "_FEWEST_VALUES_FOR_STAGES", 0)
    model = ModelInput.at(path, "model").open(Preparation()).model
    return model.probe(model.weights)


@pytest.mark.parametrize("kept_bytes", [0, 2**20])
@pytest.mark.parametrize("body", BODIES)
def test_it_gives_what_a_file_with_those_weights_gives(tmp_path, monkeypatch, body, kept_bytes):
    monkeypatch.setattr(stages, "_MOST_BYTES_KEPT", kept_bytes)
    staged = probe_of(written(tmp_path / "model.onnx", BODIES[body]), monkeypatch)
    for names, feeds in ("t", FEEDS), ("", FEEDS), ("sq", FEEDS), ("r", FEEDS[1:]), ("p", FEEDS):
        swapped = {name: WEIGHTS[name][::-1].copy() for name in names}
        changed = written(tmp_path / "changed.onnx", BODIES[body], **swapped)
        for feed, got in zip(feeds, staged.run(feeds, ["y", "early"], swapped), strict=True):
            assert max(map(error, outputs(changed, **feed), got)) < 1e-5


def test_a_late_weight_runs_only_the_last_stage(tmp_path, monkeypatch):
    staged = probe_of(written(tmp_path / "model.onnx", BODIES["a skip"]), monkeypatch)
    list(staged.run(FEEDS, ["y"], {"s": np.zeros_like(WEIGHTS["s"])}))
    fetched, run = [], Session.run
    monkeypatch.setattr(Session, "run", lambda *words: fetched.append(words[2]) or run(*words))
    list(staged.run(FEEDS, ["y"], {"t": np.zeros_like(WEIGHTS["t"])}))
    assert fetched == [["y"]] * len(FEEDS)
