"""Setting a TensorFlow model up as the original in a check."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from graphhalf.core.model import OutputHints, Reference
from graphhalf.core.running import Feed, ModelFile, Run, Runner
from graphhalf.core.signature import RequestedSignature, Signature
from graphhalf.errors import RunError, reraised_as
from graphhalf.graphdef import outputs
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.scopes import Scope, node_name
from graphhalf.graphdef.model import GraphDefModel
from graphhalf.graphdef.opencv import text_file
from graphhalf.graphdef.opencv.layer_names import outputs_of_text_graph
from graphhalf.graphdef.probe import check_affordable
from graphhalf.graphdef.signature import (
    checked_names,
    describe_input,
    is_channels_last,
    likely_outputs,
    resolve_signature,
)
from graphhalf.precision.floats import Array
from graphhalf.runtimes import tensorflow
from graphhalf.support.files import scratch_folder


class Unfrozen(NamedTuple):
    """A model as it was before freezing, so that the freezing gets checked too."""

    outputs: tuple[str, ...]
    """The outputs that its signature or its Keras model declares."""
    call: Callable[[Feed], Mapping[str, Array]]
    fixed: tuple[str, ...] = ()
    """The inputs of `--set-input` that had to be fixed before it could be frozen."""
    is_mixed_precision: bool = False


def with_inputs_set(graph: Graph, outputs: Sequence[str], values: Feed) -> Unfrozen:
    """Returns the graph as an original that is fed the values which the result builds in."""

    @cache
    def session() -> tensorflow.Session:
        return tensorflow.Session(graph.serialized().to_bytes())

    def call(feed: Feed) -> Mapping[str, Array]:
        return dict(zip(outputs, session().run({**values, **feed}, outputs), strict=True))

    return Unfrozen(tuple(outputs), call)


def set_up_reference(
    model: GraphDefModel,
    unfrozen: Unfrozen | None,
    named: RequestedSignature,
    known: Signature | None,
) -> Reference:
    """Returns the model as the original in a check. `known` is the shrunk model's signature."""
    main, own = model.graph.main, model.deployment.own_text_graph
    net = own.graph.main if own else main
    chosen = checked_names(main.graph.label, "--outputs", named.outputs, {*main.nodes, *net.nodes})
    names = [name for name in chosen if node_name(name) in main.nodes]
    if not names and (declared := known or unfrozen):
        names = list(declared.outputs)
    signature, warnings = _settle(main, named, names, known)
    unstable = outputs.after_suppression(main) | outputs.after_suppression(net)
    in_opencv, lists = None, list[str]()
    if own:
        in_opencv = [name for name in chosen if name in net.nodes]
        if not in_opencv:
            lists = [node.name for node in net.with_op("DetectionOutput")]
            in_opencv = [*outputs_of_text_graph(net), *lists]
    elif unstable and not names:
        ends = likely_outputs(main, signature.input_names)
        lists = [x for x in ends if node_name(x) in unstable and x not in signature.outputs]
        signature = replace(signature, outputs=(*signature.outputs, *lists))
    compared = {*signature.outputs, *(in_opencv or ())}
    is_cut = any(main.nodes[node_name(n)].op != "Placeholder" for n in signature.input_names)

    def load() -> Runner:
        if unfrozen and {*signature.outputs} <= {*unfrozen.outputs} and not is_cut:
            return partial(_call, unfrozen, signature.outputs)
        session = tensorflow.Session(model.graph.serialized().to_bytes())
        return partial(session.run, tensors=signature.outputs)

    def run_frozen(feeds: Sequence[Feed], tensors: Sequence[str]) -> Run:
        with scratch_folder() as scratch:
            return tensorflow.TensorFlow().run(model.file(scratch, None), feeds, tensors)

    def file(scratch: Path) -> ModelFile:
        if own is None or own.is_plain_text:
            return model.file(scratch, own.path if own else None)
        (text_graph := scratch / "plain.pbtxt").write_bytes(text_file.render(own.graph.proto))
        return model.file(scratch, text_graph)

    check_affordable(model.graph)
    optional = (name for name, node in main.nodes.items() if node.op == "PlaceholderWithDefault")
    return Reference(
        signature=signature,
        runtime="tensorflow",
        load=load,
        run_inner=run_frozen,
        file=file,
        is_own_file=unfrozen is None,
        is_cut=is_cut and not own and known is None,
        opencv_outputs=in_opencv,
        is_channels_last=partial(is_channels_last, main),
        optional_inputs={name: describe_input(main, name) for name in optional},
        inner_names=main.nodes,
        output_hints=OutputHints(
            class_scores={name for name in compared if outputs.is_class_scores(main, name)},
            sigmoids={name for name in compared if outputs.is_sigmoid(main, name)},
            unordered={name for name in compared if node_name(name) in unstable},
            steadier=outputs.raw_heads(main) if unstable else (),
            only_for_boxes=lists,
        ),
        warnings=warnings,
        is_mixed_precision=bool(unfrozen and unfrozen.is_mixed_precision),
    )


@reraised_as(RunError)
def _call(unfrozen: Unfrozen, outputs: Sequence[str], feed: Feed) -> list[Array]:
    result = unfrozen.call(feed)
    return [result[name] for name in outputs]


def _settle(
    main: Scope, named: RequestedSignature, names: Sequence[str], known: Signature | None
) -> tuple[Signature, Sequence[str]]:
    inputs, warnings = named.inputs or (known.input_names if known else ()), list[str]()
    if not names:
        inputs = checked_names(main.graph.label, "--inputs", inputs, main.nodes)
        names, warnings = outputs.outputs_to_compare(main, inputs)
    shapes = named.shapes or {
        x.name: [size for size in x.shape if size is not None]
        for x in (known.inputs if known else ())
        if x.shape and None not in x.shape
    }
    return resolve_signature(main, RequestedSignature(inputs, names, shapes)), warnings
