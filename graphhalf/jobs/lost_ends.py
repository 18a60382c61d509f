"""Naming the inputs and outputs that a graph may lose as it is slimmed or converted."""

from collections.abc import Iterator

from graphhalf.graphdef.scopes import node_name
from graphhalf.graphdef.signature import checked_names, doubtful_outputs, possible_outputs
from graphhalf.jobs.opening import Original
from graphhalf.support.text import listed


def warnings_on_converting(original: Original) -> Iterator[str]:
    is_guess = not original.ends_or_declared.outputs
    if is_guess and (lost := doubtful_outputs(original.model.graph.main)):
        yield f"The ONNX model lacks {listed(lost)}. To keep any, name all outputs in --outputs."


def notes_on_slimming(original: Original) -> Iterator[str]:
    if original.model.deployment.own_text_graph:  # which names its own
        return
    main, named = original.model.graph.main, original.ends_or_declared.outputs
    if not (outputs := checked_names(original.label, "--outputs", named, main.nodes)):
        outputs = possible_outputs(main)
        yield f"--slim took {listed(outputs)} for the outputs. --outputs names others."
    needed = main.ancestors(map(node_name, outputs), stop_at=map(node_name, original.ends.inputs))
    if unused := [node.name for node in main.with_op("Placeholder") if node.name not in needed]:
        yield f"The outputs do not need {listed(unused)}, which can no longer be fed."
