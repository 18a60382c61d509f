"""Makes the readers of equal Consts read one of them, if they use it in the same way.

OpenCV frees or edits some Consts once a layer has read them, and expects only a layer of the same
kind to ask again. It overwrites 8-bit codes and the operands of sizes, so those stay apart.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection

from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.scopes import control_inputs
from graphhalf.graphdef.ir.tensors import Constant

_COMPUTING_SIZES = {"Add", "AddV2", "Mul", "Pack", "StridedSlice"}


def merge_duplicates(graph: Graph, io_names: Collection[str]) -> dict[str, str]:
    """Merges equal Consts, and maps the name of each duplicate to that of its replacement."""
    scope, alike = graph.main, defaultdict[object, list[Constant]](list)
    for constant in scope.constants():
        name = constant.node.name
        uses = frozenset((edge.node.op, edge.position) for edge in scope.readers(name))
        is_size = constant.dtype != "float32" and any(op in _COMPUTING_SIZES for op, _ in uses)
        is_overwritten = is_size or ("Dequantize", 0) in uses
        if constant.is_numeric and uses and not is_overwritten and name not in io_names:
            signature = constant.dtype, constant.shape, constant.stored_count
            alike[signature, uses, (*control_inputs(constant.node),)].append(constant)

    merged = {}
    for group in (group for group in alike.values() if group[1:]):
        firsts: dict[bytes, Constant] = {}
        for constant in group:
            if (first := firsts.setdefault(_digest(constant), constant)) is not constant:
                scope.redirect(constant.node.name, first.node)
                merged[constant.node.name] = first.node.name
    return merged


def _digest(constant: Constant) -> bytes:
    digest = hashlib.sha256()
    for chunk in constant.stored_chunks():
        digest.update(chunk.tobytes())
    return digest.digest()
