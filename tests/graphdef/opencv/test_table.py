"""Every line of the tables of forms is run in each release, against TensorFlow."""

import cv2
import numpy as np
import pytest
import tensorflow as tf

from graphhalf import ShrinkOptions, shrink
from graphhalf.core.releases import ONE_AT_A_TIME, RIGHT, UNKNOWN, WRONG
from graphhalf.graphdef.freezing.in_tensorflow import from_tensorflow, to_tensorflow
from graphhalf.graphdef.opencv import text_file
from graphhalf.graphdef.opencv.compatibility import compatibility_of, named_layers
from graphhalf.graphdef.opencv.repairs import repair_frozen_graph
from graphhalf.graphdef.opencv.table import VARIANTS
from graphhalf.graphdef.opencv.text_graph import CannotCarry, make_text_graph
from graphhalf.graphdef.rewrites.constants import fold_constants
from graphhalf.graphdef.rewrites.pruning import prune
from graphhalf.onnx.opencv import compatibility as onnx_compatibility
from graphhalf.onnx.opencv.table import VARIANTS as ONNX_VARIANTS
from graphhalf.onnx.reading import read_onnx
from tests.graphdef.opencv import blocks, onnx_nodes
from tests.graphs import build, const, error, noise, placeholder, run_tensorflow, save
from tests.onnx.packed import shrink_to
from tests.onnx.test_onnx_input import run
from tests.onnx.test_packing import layer_model
from tests.releases import WITH_IMPORTER, Case, broken_promises, verdicts


@pytest.fixture(scope="module")
def examples():
    """Names and graphs, each with an input and TensorFlow's answer to it."""
    found = []
    for name, graph_def, shape in blocks.examples(seed=0, each=1, compositions=60):
        prune(graph := from_tensorflow(name, graph_def), ["y"])
        try:
            y = run_tensorflow(to_tensorflow(graph), x := noise(*shape))
        except tf.errors.InvalidArgumentError:  # the sizes that were drawn do not fit
            continue
        if np.isfinite(y).all() and y.std() > 1e-4:
            found.append((graph, x, y))
    return found


def routes(graph, x, y):
    """The binary and the text graph of each way in which OpenCV can be given a graph."""
    yield graph, None
    for repair in (False, True):
        try:
            yield graph, make_text_graph(graph, repair=repair).graph
        except CannotCarry:
            continue
    fold_constants(frozen := graph.copy(), ["y"])
    repair_frozen_graph(frozen, ["x", "y"], is_standalone=True)
    prune(frozen, ["y"])
    assert error(y, run_tensorflow(to_tensorflow(frozen), x)) < 1e-3, graph.label
    yield frozen, None


def untried(table, variants_and_verdicts):
    """The lines that promise something, and were in no model that ran rightly."""
    tried = {
        variant
        for variants, verdict in variants_and_verdicts
        if {RIGHT, ONE_AT_A_TIME} & {*verdict.values()}
        for variant in variants
    }
    promising = {variant for variant, line in table.items() if set(line) - {WRONG, UNKNOWN}}
    return promising - tried


def test_the_table_for_graphs_holds(examples, tmp_path):
    cases, supports, variants, seen = [], [], [], set()
    for graph, x, y in examples:
        for binary, text in routes(graph, x, y):
            files = binary.serialized().to_bytes(), text and text_file.render(text.proto)
            if files not in seen:
                seen.add(files)
                (model := tmp_path / f"{len(cases)} {graph.label}.pb").write_bytes(files[0])
                if text:
                    model.with_suffix(".pbtxt").write_bytes(files[1])
                cases.append(Case(model, text and model.with_suffix(".pbtxt"), x, y, 2e-3))
                supports.append(compatibility_of(binary.main, text and text.main))
                variants.append(
                    [variant for _, variant in named_layers(binary.main, text and text.main)]
                )
    got = verdicts(cases, WITH_IMPORTER)
    assert broken_promises(cases, supports, got) == []
    # Detectors need a text graph that is written by hand, so they have their own test.
    elsewhere = {"a .pb", "PriorBox", "ConcatV2 of prior boxes", "DetectionOutput"}
    assert untried(VARIANTS, zip(variants, got, strict=True)) == elsewhere


def test_the_table_for_onnx_holds(examples, tmp_path):
    cases = []
    for number, (graph, x, y) in enumerate(examples):
        source = save(to_tensorflow(graph), tmp_path / "source.pb")
        dtype, tolerance = ("uint8", 0.06) if number % 4 == 0 else ("float16", 0.01)
        output = tmp_path / f"{number} {graph.label}.onnx"
        shrink(source, output, ShrinkOptions(dtype=dtype, outputs="y"))
        cases.append(Case(output, None, x, y, tolerance))
    for number, (model, x, y) in enumerate(onnx_nodes.examples()):
        save(model, output := tmp_path / f"by hand {number}.onnx")
        cases.append(Case(output, None, np.moveaxis(x, 1, -1) if x.ndim == 4 else x, y, 1e-3))
    source = layer_model(tmp_path / "dense.onnx", (65, 65), (65,), "MatMul")
    shrink_to(3, source, output := tmp_path / "packed.onnx")
    cases.append(Case(output, None, x := noise(2, 65), run(output, x), 1e-3))
    models = [read_onnx(case.model) for case in cases]
    supports = [onnx_compatibility.compatibility_of(model, ()) for model in models]
    variants = [
        [variant for _, variant in onnx_compatibility.named_nodes(model)] for model in models
    ]
    got = verdicts(cases)
    assert broken_promises(cases, supports, got) == []
    assert untried(ONNX_VARIANTS, zip(variants, got, strict=True)) == {"an ONNX file"}


def test_a_constant_output_is_not_promised_where_it_cannot_be_fetched(tmp_path):
    def net():
        tf.identity(const("table", 8, 4), name="anchors")
        return placeholder(1, 64) @ const("w", 64, 32)

    model, small = save(build(net), tmp_path / "model.pb"), tmp_path / "small.onnx"
    assert "4.14" not in shrink(model, small, ShrinkOptions(outputs="y,anchors")).opencv_releases
    assert "anchors" not in cv2.dnn.readNet(small).getUnconnectedOutLayersNames()
