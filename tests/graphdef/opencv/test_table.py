"""Every line of the table of variants is run in each release, against TensorFlow."""

import cv2
import numpy as np
import pytest
import tensorflow as tf

from graphhalf import ShrinkOptions, shrink
from graphhalf.graphdef.freezing.in_tensorflow import from_tensorflow, to_tensorflow
from graphhalf.graphdef.opencv import text_file
from graphhalf.graphdef.opencv.compatibility import findings_of, named_layers
from graphhalf.graphdef.opencv.repairs import repair_frozen_graph
from graphhalf.graphdef.opencv.table import ONE_AT_A_TIME, RIGHT, VARIANTS
from graphhalf.graphdef.opencv.text_graph import CannotCarry, make_text_graph
from graphhalf.graphdef.rewrites.constants import fold_constants
from graphhalf.graphdef.rewrites.pruning import prune
from tests.graphdef.opencv import blocks
from tests.graphs import build, const, error, noise, placeholder, run_tensorflow, save
from tests.releases import WITH_IMPORTER, Case, verdicts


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
    """The variants that are listed as right, and were in no model that ran rightly."""
    tried = {
        variant
        for variants, verdict in variants_and_verdicts
        if {RIGHT, ONE_AT_A_TIME} & {*verdict.values()}
        for variant in variants
    }
    return {variant for variant, line in table.items() if {RIGHT, ONE_AT_A_TIME} & {*line}} - tried


def worse_than_listed(cases, findings, got):
    """Where a release did worse than the table says."""
    return [
        (case.model.name, release, verdict)
        for case, found, results in zip(cases, findings, got, strict=True)
        for release, verdict in results.items()
        if release in found.likely_releases
        and verdict not in ("y", "1" if release in found.by_release else "y")
    ]


def test_the_table_for_graphs_holds(examples, tmp_path):
    cases, findings, variants, seen = [], [], [], set()
    for graph, x, y in examples:
        for binary, text in routes(graph, x, y):
            files = binary.serialized().to_bytes(), text and text_file.render(text.proto)
            if files not in seen:
                seen.add(files)
                (model := tmp_path / f"{len(cases)} {graph.label}.pb").write_bytes(files[0])
                if text:
                    model.with_suffix(".pbtxt").write_bytes(files[1])
                cases.append(Case(model, text and model.with_suffix(".pbtxt"), x, y, 2e-3))
                findings.append(findings_of(binary.main, text and text.main))
                variants.append(
                    [variant for _, variant in named_layers(binary.main, text and text.main)]
                )
    got = verdicts(cases, WITH_IMPORTER)
    assert worse_than_listed(cases, findings, got) == []
    # Detectors need a text graph that is written by hand, so they have their own test.
    elsewhere = {"a .pb", "PriorBox", "ConcatV2 of prior boxes", "DetectionOutput"}
    assert untried(VARIANTS, zip(variants, got, strict=True)) == elsewhere


def test_the_same_graphs_are_right_as_onnx(examples, tmp_path):
    """These are the graphs that OpenCV 4.14 runs as a `.pb`, so converting must not lose them."""
    cases = []
    for number, (graph, x, y) in enumerate(examples[::2]):
        if "4.14" in findings_of(graph.main, None).likely_releases:
            source = save(to_tensorflow(graph), tmp_path / "source.pb")
            output = tmp_path / f"{number} {graph.label}.onnx"
            shrink(source, output, ShrinkOptions(outputs="y", no_verify=True))
            cases.append(Case(output, None, x, y, 0.01))
    got = verdicts(cases, ["4.14"])
    assert [x.model.name for x, each in zip(cases, got, strict=True) if each["4.14"] == "n"] == []


def test_a_constant_output_is_not_claimed_where_it_cannot_be_fetched(tmp_path):
    def net():
        tf.identity(const("table", 8, 4), name="anchors")
        return placeholder(1, 64) @ const("w", 64, 32)

    model, small = save(build(net), tmp_path / "model.pb"), tmp_path / "small.onnx"
    claimed = shrink(model, small, ShrinkOptions(outputs="y,anchors")).opencv_releases
    can_be_fetched = "anchors" in cv2.dnn.readNet(small).getUnconnectedOutLayersNames()
    assert ("4.14" in claimed) == can_be_fetched
