"""Saying which outputs a graph was taken to have, and what was dropped as it was pruned to them."""

from collections.abc import Iterator

from graphhalf.graphdef.scopes import node_name
from graphhalf.graphdef.signature import checked_names, likely_outputs
from graphhalf.jobs.opening import Original
from graphhalf.support.text import listed


def notes_on_pruning(original: Original) -> Iterator[str]:
    """The notes for a graph that is slimmed or converted."""
    if original.model.deployment.own_text_graph:  # which names its own outputs
        return
    main, named = original.model.graph.main, original.ends_or_declared.outputs
    if not (outputs := checked_names(original.label, "--outputs", named, main.nodes)):
        outputs = likely_outputs(main, original.ends.inputs)
        yield f"Its outputs are {listed(outputs, 8)}. --outputs chooses others."
    needed = main.ancestors(map(node_name, outputs), stop_at=map(node_name, original.ends.inputs))
    if unused := [node.name for node in main.with_op("Placeholder") if node.name not in needed]:
        yield f"The outputs do not need {listed(unused)}, which can no longer be fed."
