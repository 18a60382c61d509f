"""Deciding how OpenCV will load a finished graph: alone, with a text graph, or not at all."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from graphhalf.core.file_kinds import GRAPH_FILE
from graphhalf.core.releases import RELEASES
from graphhalf.core.running import RuntimeHints
from graphhalf.graphdef.inference import scalar_input_remedy
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.schema import DT_BFLOAT16
from graphhalf.graphdef.ir.scopes import Scope, attr
from graphhalf.graphdef.opencv import standalone
from graphhalf.graphdef.opencv.compatibility import Finding, Findings, findings_of, shared_constants
from graphhalf.graphdef.opencv.deployment import Deployment, OwnTextGraph
from graphhalf.graphdef.opencv.layer_names import inner_layers, layer_names
from graphhalf.graphdef.opencv.layouts import restate_layouts
from graphhalf.graphdef.opencv.table import ONE_AT_A_TIME, REFUSED
from graphhalf.graphdef.opencv.text_graph import CannotCarry, make_text_graph
from graphhalf.graphdef.signature import is_channels_last
from graphhalf.support.text import joined

_TENSORFLOW_ONLY = "bfloat16 is for TensorFlow only"
_TRY_STANDALONE = "No text graph can hold this model. Try --standalone --verify, or write ONNX."
_WITH_IMPORTER = len(RELEASES) - 1


class Route(NamedTuple):
    """One way of giving a graph to OpenCV."""

    findings: Findings
    text_graph: Graph | None = None
    """A text graph that has to be written beside the model."""
    notes: tuple[str, ...] = ()
    remedy: str | None = None
    """What to change if a release fails."""

    @property
    def reach(self) -> int:
        """The number of releases that are likely to run the graph."""
        return len(self.findings.likely_releases)


def notes_on_batches(findings: Findings) -> Iterator[str]:
    """Yields a note on the releases that are right only for a batch of one, if that can matter."""
    if all(tensor.shape and tensor.shape[0] == 1 for tensor in findings.inputs):
        return
    if found := {name: x for name, x in findings.by_release.items() if x.verdict == ONE_AT_A_TIME}:
        releases = joined([release for release in RELEASES if release in found])
        variant = next(iter(found.values())).variant
        yield f"Give OpenCV {releases} a batch of one only. On a larger one, this fails: {variant}."


def runtime_hints_of(main: Scope, deployment: Deployment) -> RuntimeHints:
    """Returns what a runtime must know in order to run this graph."""
    obstacle = _TENSORFLOW_ONLY if _bfloat16_in(main) else None
    net = deployment.own_text_graph.graph.main if deployment.own_text_graph else main
    return RuntimeHints(
        GRAPH_FILE,
        partial(is_channels_last, main),
        lambda file, scratch: (file, inner_layers(main)),
        partial(layer_names, net),
        obstacle,
    )


def choose_route(main: Scope, deployment: Deployment, edited_text_graph: Graph | None) -> Route:
    """Returns the route that is likely to work in the most releases. It may edit the graph."""
    if name := _bfloat16_in(main):
        findings = Findings(dict.fromkeys(RELEASES, Finding(REFUSED, name, "bfloat16")))
        return Route(findings, remedy=f"{_TENSORFLOW_ONLY}: use --dtype float16.")
    if deployment.standalone:
        standalone.hide_casts(main)
    if deployment.own_text_graph and edited_text_graph:
        return _with_own_text_graph(main, deployment.own_text_graph, edited_text_graph)

    has_casts = _has_casts(main)
    if deployment.standalone:
        if deployment.is_frozen_here or main.with_op("Dequantize"):  # 8-bit scales upset it too
            restate_layouts(main, None)
        route = Route(findings_of(main, None))
    elif has_casts or main.with_op("Dequantize"):
        route = _with_new_text_graph(main) or Route(findings_of(main, None))
        if not has_casts and route.reach < _WITH_IMPORTER:
            route = max(route, Route(findings_of(main, None)), key=lambda each: each.reach)
    else:  # it needs no text graph, unless that mends it
        route = Route(findings_of(main, None))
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
    return Route(findings_of(main, edited.main), edited if notes else None, tuple(notes))


def _with_new_text_graph(main: Scope) -> Route | None:
    """Tries a text graph without repairs first, since that keeps every layer and its name."""
    routes: list[Route] = []
    for repair in (False, True):
        with suppress(CannotCarry):
            text = make_text_graph(main.graph, repair=repair)
            note = (
                "OpenCV orders this net's inputs or outputs differently now. Name them in "
                "setInput() and forward(), or run again with --standalone."
            )
            notes = () if text.keeps_output_order else (note,)
            routes.append(Route(findings_of(main, text.graph.main), text.graph, notes))
            if routes[-1].reach == _WITH_IMPORTER:
                break
    # Of two that fail alike, the repaired one names a node that no repair helps.
    return max(reversed(routes), key=lambda route: route.reach, default=None)


def _with_remedy(main: Scope, deployment: Deployment, route: Route) -> Route:
    findings, remedy = route.findings, None
    if deployment.standalone:
        if (other := _with_new_text_graph(main)) and other.reach > route.reach:
            remedy = "Leave out --standalone: a text graph mends it."
    elif route.text_graph is not None or _has_casts(main):
        standalone.hide_casts(copy := main.graph.copy().main)
        if (alone := Route(findings_of(copy, None))).reach > route.reach:
            remedy = "Add --standalone: OpenCV's own clean-up mends it."
        elif route.text_graph is None:  # then the Casts are not the cause, so name what is
            causes = {
                release: each._replace(verdict=REFUSED)
                for release, each in alone.findings.by_release.items()
            }
            findings = findings._replace(by_release={**findings.by_release, **causes})
            remedy = scalar_input_remedy(main) or _TRY_STANDALONE
    return route._replace(findings=findings, remedy=remedy or scalar_input_remedy(main))


def _bfloat16_in(main: Scope) -> str | None:
    constants = main.with_op("Const")
    return next((n.name for n in constants if attr(n, "dtype", "type") == DT_BFLOAT16), None)


def _has_casts(main: Scope) -> bool:
    return any(standalone.is_weight_cast(main, node) for node in main.with_op("Cast"))
