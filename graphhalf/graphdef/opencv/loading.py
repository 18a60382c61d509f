"""Deciding how OpenCV will load a finished graph: alone, with a text graph, or not at all."""

from typing import NamedTuple

from graphhalf.graphdef.graph import Graph
from graphhalf.graphdef.opencv import importer, standalone, text_file
from graphhalf.graphdef.opencv.own_text_graph import Config
from graphhalf.graphdef.opencv.text_graph import CannotCarry, make_text_graph
from graphhalf.graphdef.schema import DT_BFLOAT16
from graphhalf.graphdef.scopes import Scope, attr
from graphhalf.support.text import listed

_TENSORFLOW_ONLY = "bfloat16 is for TensorFlow only"


class Loading(NamedTuple):
    text_graph: bytes | None
    loads: bool
    notes: tuple[str, ...]


def prepare_for_opencv(
    main: Scope, is_standalone: bool, config: Config | None, new_config: Graph | None
) -> Loading:
    """May edit the graph. `new_config` is the user's text graph, if it had to change."""
    if _has_bfloat16(main):
        return Loading(None, False, (f"{_TENSORFLOW_ONLY}: OpenCV cannot load it.",))
    if is_standalone:
        standalone.hide_casts(main)

    if config and new_config:
        note = f"The 8-bit scales need extra nodes, so use the new text graph, not {config.path}."
        loading = Loading(text_file.render(new_config.proto), True, (note,))
    elif config:
        loading = Loading(None, True, ())
    else:
        loading = _without_config(main, is_standalone)
    if (importer.installed_version() or (0, 0)) >= importer.FIRST_WITHOUT_IMPORTER:
        note = f"The OpenCV installed here is 5.1 or newer and reads no .pb. {importer.USE_ONNX}"
        return loading._replace(notes=(*loading.notes, note))
    return loading


def why_not_loadable(main: Scope, *, has_text_graph: bool) -> str | None:
    """For a graph that is by design not one for OpenCV."""
    if _has_bfloat16(main):
        return _TENSORFLOW_ONLY
    if not has_text_graph and _has_casts(main):
        return "the shrunk graph has Casts and no text graph; shrink it with --standalone"
    return None


def _has_bfloat16(main: Scope) -> bool:
    constants = (node for node in main.nodes.values() if node.op == "Const")
    return any(attr(node, "dtype", "type") == DT_BFLOAT16 for node in constants)


def _has_casts(main: Scope) -> bool:
    return any(standalone.is_weight_cast(main, node) for node in main.nodes.values())


def _without_config(main: Scope, is_standalone: bool) -> Loading:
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
            return Loading(text_file.render(text.graph.proto), True, tuple(notes))
    if missing := importer.missing_ops(main):
        notes.append(
            f"OpenCV's TensorFlow importer lacks {listed(missing)}, so it needs custom layers or "
            f"a text graph of yours, as for the original. {importer.USE_ONNX}"
        )
    return Loading(None, not has_casts, tuple(notes))
