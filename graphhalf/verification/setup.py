"""Settling what a check feeds, and which outputs it compares."""

from collections.abc import Sequence
from dataclasses import dataclass

from graphhalf.core.running import Feed
from graphhalf.core.signature import Signature
from graphhalf.graphdef import outputs
from graphhalf.graphdef.opencv.own_text_graph import Config
from graphhalf.graphdef.scopes import node_name
from graphhalf.graphdef.signature import checked_names, resolve_signature
from graphhalf.jobs.opening import Model
from graphhalf.options import VerifyOptions
from graphhalf.verification.samples import make_feeds


@dataclass(frozen=True)
class Setup:
    """What to feed and what to compare."""

    signature: Signature
    opencv_outputs: tuple[str, ...]
    """A user's text graph can have other names than the graph."""
    feeds: Sequence[Feed]
    warnings: tuple[str, ...]


def set_up(
    model: Model, config: Config | None, options: VerifyOptions, known: Signature | None = None
) -> Setup:
    """`known` is the signature of the shrunk model, where that has settled it."""
    main, net = model.main, config.graph.main if config else None
    nodes = main.nodes.keys() | (net.nodes.keys() if net else set())
    named = checked_names(main.graph.label, "--outputs", options.outputs, nodes)
    inputs = options.inputs or (known.input_names if known else ())
    names = [name for name in named if node_name(name) in main.nodes]
    warnings: list[str] = []
    if not names:
        names = list(known.outputs if known else model.outputs)
    if not names:
        inputs = checked_names(main.graph.label, "--inputs", inputs, main.nodes)
        names, warnings = outputs.outputs_to_compare(main, inputs)
    shapes = options.input_shapes or {
        x.name: [size for size in x.shape if size is not None]
        for x in (known.inputs if known else ())
        if x.shape and None not in x.shape
    }
    signature = resolve_signature(main, inputs, names, shapes)

    in_opencv = list(signature.outputs)
    if net:
        in_opencv = [name for name in named if name in net.nodes] or outputs.outputs_of_config(net)
    if not options.samples:
        warnings.append(
            "Random input is weak evidence, either way. Give real inputs with --samples."
        )
    feeds = make_feeds(main, signature.inputs, options)
    return Setup(signature, tuple(in_opencv), feeds, tuple(warnings))
