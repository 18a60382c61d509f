"""Deciding how OpenCV will load a finished graph: alone, with a text graph, or not at all."""

from functools import partial

from graphhalf.core import releases
from graphhalf.core.running import FileKind, Loading
from graphhalf.graphdef.graph import Graph
from graphhalf.graphdef.opencv import importer, standalone, text_file
from graphhalf.graphdef.opencv.deployment import Deployment
from graphhalf.graphdef.opencv.layer_names import layer_names
from graphhalf.graphdef.opencv.text_graph import CannotCarry, make_text_graph
from graphhalf.graphdef.schema import DT_BFLOAT16
from graphhalf.graphdef.scopes import Scope, attr
from graphhalf.graphdef.signature import is_channels_last
from graphhalf.support.text import listed

GRAPH_FILE = FileKind(".pb", "tensorflow", "readNetFromTensorflow")
_TENSORFLOW_ONLY = "bfloat16 is for TensorFlow only"


def loading_of(main: Scope, deployment: Deployment, *, has_text_graph: bool) -> Loading:
    obstacle = _TENSORFLOW_ONLY if _has_bfloat16(main) else None
    if not obstacle and not has_text_graph and _has_casts(main):
        obstacle = "the shrunk graph has Casts and no text graph; shrink it with --standalone"
    net = deployment.own_text_graph.graph.main if deployment.own_text_graph else main
    return Loading(GRAPH_FILE, partial(is_channels_last, main), partial(layer_names, net), obstacle)


def prepare_for_opencv(
    main: Scope, deployment: Deployment, edited_text_graph: Graph | None
) -> tuple[bytes | None, list[str]]:
    """May edit the graph. Gives the text graph to write, if any, and notes for the user."""
    if _has_bfloat16(main):
        return None, [f"{_TENSORFLOW_ONLY}: OpenCV cannot load it."]
    if deployment.standalone:
        standalone.hide_casts(main)

    if (own := deployment.own_text_graph) is None:
        text, notes = _new_text_graph(main, deployment.standalone)
    elif edited_text_graph and edited_text_graph.proto != own.graph.proto:
        text = text_file.render(edited_text_graph.proto)
        notes = [f"The 8-bit scales need extra nodes, so use the new text graph, not {own.path}."]
    else:
        text, notes = None, []
    if (releases.installed_version() or (0, 0)) >= releases.FIRST_WITHOUT_IMPORTER:
        notes.append(
            f"The OpenCV installed here is 5.1 or newer and reads no .pb. {releases.USE_ONNX}"
        )
    return text, notes


def _has_bfloat16(main: Scope) -> bool:
    constants = (node for node in main.nodes.values() if node.op == "Const")
    return any(attr(node, "dtype", "type") == DT_BFLOAT16 for node in constants)


def _has_casts(main: Scope) -> bool:
    return any(standalone.is_weight_cast(main, node) for node in main.nodes.values())


def _new_text_graph(main: Scope, is_standalone: bool) -> tuple[bytes | None, list[str]]:
    has_casts = _has_casts(main)
    is_narrow = has_casts or any(node.op == "Dequantize" for node in main.nodes.values())
    notes = []
    if is_narrow and not is_standalone:
        try:
            text = make_text_graph(main.graph)
        except CannotCarry as obstacle:
            if has_casts:
                notes.append(
                    f"No text graph was written, because {obstacle}. OpenCV cannot load this file "
                    "alone: run again with --standalone, or with --config if you have a text graph."
                )
        else:
            if not text.keeps_output_order:
                notes.append(
                    "OpenCV orders this net's inputs or outputs differently now. Name them in "
                    "setInput() and forward(), or run again with --standalone."
                )
            return text_file.render(text.graph.proto), notes
    if missing := importer.missing_ops(main):
        notes.append(
            f"OpenCV's TensorFlow importer lacks {listed(missing)}, so it needs custom layers or "
            f"a text graph of yours, as for the original. {releases.USE_ONNX}"
        )
    return None, notes
