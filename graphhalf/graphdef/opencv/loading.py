"""Deciding how OpenCV will load a finished graph: alone, with a text graph, or not at all."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from graphhalf.core.file_kinds import GRAPH_FILE
from graphhalf.core.releases import RELEASES, WRONG, Finding, OpenCVCompatibility
from graphhalf.core.running import RuntimeHints
from graphhalf.graphdef.inference import scalar_input_remedy
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.schema import DT_BFLOAT16
from graphhalf.graphdef.ir.scopes import Scope, attr
from graphhalf.graphdef.opencv import standalone
from graphhalf.graphdef.opencv.compatibility import compatibility_of, shared_constants
from graphhalf.graphdef.opencv.deployment import Deployment, OwnTextGraph
from graphhalf.graphdef.opencv.layer_names import inner_layers, layer_names
from graphhalf.graphdef.opencv.layouts import restate_layouts
from graphhalf.graphdef.opencv.text_graph import CannotCarry, make_text_graph
from graphhalf.graphdef.signature import is_channels_last

_TENSORFLOW_ONLY = "bfloat16 is for TensorFlow only"
_TRY_STANDALONE = "No text graph can hold this model. Try --standalone --verify, or ONNX."
_WITH_IMPORTER = len(RELEASES) - 1


class Route(NamedTuple):
    compatibility: OpenCVCompatibility
    text_graph: Graph | None = None
    """One that has to be written."""
    notes: tuple[str, ...] = ()

    @property
    def reach(self) -> int:
        return len(self.compatibility.releases)


def runtime_hints_of(main: Scope, deployment: Deployment, *, has_text_graph: bool) -> RuntimeHints:
    obstacle = _TENSORFLOW_ONLY if _bfloat16_in(main) else None
    if not obstacle and not has_text_graph and _has_casts(main):
        obstacle = "the shrunk graph has Casts and no text graph; shrink it with --standalone"
    net = deployment.own_text_graph.graph.main if deployment.own_text_graph else main
    return RuntimeHints(
        GRAPH_FILE,
        partial(is_channels_last, main),
        lambda file, scratch: (file, inner_layers(main)),
        partial(layer_names, net),
        obstacle,
    )


def choose_route(main: Scope, deployment: Deployment, edited_text_graph: Graph | None) -> Route:
    """May edit the graph."""
    if name := _bfloat16_in(main):
        findings = dict.fromkeys(RELEASES, Finding(WRONG, name, "bfloat16"))
        return Route(OpenCVCompatibility(findings, f"{_TENSORFLOW_ONLY}: use --dtype float16."))
    if deployment.standalone:
        standalone.hide_casts(main)
    if deployment.own_text_graph and edited_text_graph:
        return _with_own_text_graph(main, deployment.own_text_graph, edited_text_graph)

    has_casts = _has_casts(main)
    if deployment.standalone:
        if deployment.is_frozen_here or main.with_op("Dequantize"):  # 8-bit scales upset it too
            restate_layouts(main, None)
        route = Route(compatibility_of(main, None))
    elif has_casts or main.with_op("Dequantize"):
        route = _with_new_text_graph(main) or Route(compatibility_of(main, None))
        if not has_casts and route.reach < _WITH_IMPORTER:
            route = max(route, Route(compatibility_of(main, None)), key=lambda each: each.reach)
    else:  # it needs no text graph, unless that mends it
        route = Route(compatibility_of(main, None))
        if route.reach < _WITH_IMPORTER:
            route = max(route, _with_new_text_graph(main) or route, key=lambda each: each.reach)
    return route if route.reach == _WITH_IMPORTER else _with_remedy(main, deployment, route)


def _with_own_text_graph(main: Scope, config: OwnTextGraph, edited: Graph) -> Route:
    own, notes = config.graph, []
    if not config.is_plain_text:
        notes.append(
            f"OpenCV cannot read the encoding or line ends of {own.label}, "
            "so use the new text graph."
        )
    if edited.proto != own.proto:
        notes.append(
            f"The 8-bit scales change some nodes, so use the new text graph, not {own.label}."
        )
    if shared := shared_constants(main, edited.main):
        edited.main.remove(shared)
        notes.append(f"{own.label} repeats the model's Consts, so use the new text graph instead.")
    return Route(compatibility_of(main, edited.main), edited if notes else None, tuple(notes))


def _with_new_text_graph(main: Scope) -> Route | None:
    """The plain one keeps every layer and its name, so it is tried first."""
    routes: list[Route] = []
    for repair in (False, True):
        with suppress(CannotCarry):
            text = make_text_graph(main.graph, repair=repair)
            note = (
                "OpenCV orders this net's inputs or outputs differently now. Name them in "
                "setInput() and forward(), or run again with --standalone."
            )
            notes = () if text.keeps_output_order else (note,)
            routes.append(Route(compatibility_of(main, text.graph.main), text.graph, notes))
            if routes[-1].reach == _WITH_IMPORTER:
                break
    # Of two that fail alike, the respelled one fails at the node that nothing mends.
    return max(reversed(routes), key=lambda route: route.reach, default=None)


def _with_remedy(main: Scope, deployment: Deployment, route: Route) -> Route:
    compatibility, remedy = route.compatibility, None
    if deployment.standalone:
        if (other := _with_new_text_graph(main)) and other.reach > route.reach:
            remedy = "Leave out --standalone: a text graph mends it."
    elif route.text_graph is not None or _has_casts(main):
        standalone.hide_casts(alone := main.graph.copy().main)
        if len((other_compatibility := compatibility_of(alone, None)).releases) > route.reach:
            remedy = "Add --standalone: OpenCV's own clean-up mends it."
        elif route.text_graph is None:  # then the Casts are not the cause
            compatibility = replace(
                compatibility, findings={**compatibility.findings, **other_compatibility.findings}
            )
            remedy = scalar_input_remedy(main) or _TRY_STANDALONE
    return route._replace(
        compatibility=replace(compatibility, remedy=remedy or scalar_input_remedy(main))
    )


def _bfloat16_in(main: Scope) -> str | None:
    constants = main.with_op("Const")
    return next((n.name for n in constants if attr(n, "dtype", "type") == DT_BFLOAT16), None)


def _has_casts(main: Scope) -> bool:
    return any(standalone.is_weight_cast(main, node) for node in main.with_op("Cast"))
