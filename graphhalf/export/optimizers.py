"""tf2onnx's optimizers of the ONNX graph, each kept from the changes that would alter a result."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from graphhalf.export.canonical import without_counter
from graphhalf.export.ops.node import constant_of, is_size
from graphhalf.support.optional import require


def exact_optimizers(merge_by_name: bool) -> dict[str, Any]:
    """Returns a replacement for tf2onnx's table of optimizers."""
    module = require("tf2onnx.optimizer")

    class Merger(module.MergeDuplicatedNodesOptimizer):  # type: ignore[misc, name-defined]
        """Merges equal nodes, but no random ones. tf2onnx would choose by chance which to keep."""

        def _del_nodes_if_duplicated(self, nodes: list[Any], graph: Any) -> None:
            if merge_by_name:
                nodes = sorted(nodes, key=lambda node: without_counter(node.name))
            if not nodes[0].type.startswith(("Multinomial", "Random")):
                super()._del_nodes_if_duplicated(nodes, graph)

    class Transposer(module.TransposeOptimizer):  # type: ignore[misc, name-defined]
        """Moves each Transpose towards the outputs, and merges constants into convolutions."""

        def _handle_nhwc_tranpose(self, transpose: Any) -> Any:
            readers = self._g.find_output_consumers(transpose.output[0])
            if len(readers) == 1 and _widens(self._g, readers[0], transpose):
                return False
            return super()._handle_nhwc_tranpose(transpose)

        def _add_handler(self, transpose: Any, node: Any) -> Any:
            values, order = constant_of(self._g, node.input[1]), transpose.get_attr_value("perm")
            sizes = () if values is None else values.shape
            if any(size > 1 and axis != 1 for size, axis in zip(sizes[::-1], order[::-1])):  # noqa: B905
                return self._handle_node_having_branches(transpose, node)  # it is no bias
            return super()._add_handler(transpose, node)

        def _mul_handler(self, transpose: Any, node: Any) -> Any:
            layer = transpose.inputs[0]
            if layer.type == "Conv" and len(layer.input) == 2 and node.inputs[1].is_const():
                kernel = layer.inputs[1]
                if kernel.is_const() and not self._nodes_has_single_consumer_node([kernel]):
                    return False  # it would scale the kernel for all that share it
            return super()._mul_handler(transpose, node)

    return {**module._optimizers, "optimize_transpose": Transposer, "merge_duplication": Merger}


def exact_pair_mergers() -> dict[tuple[str, ...], Any]:
    """Returns a replacement for tf2onnx's table of functions that merge a node with its readers."""
    usual = require("tf2onnx.optimizer.back_to_back_optimizer")._func_map

    def only_if(condition: Callable[..., bool], merge: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *pair: merge(*pair) if condition(*pair) else []

    return {
        **usual,
        ("Cast",): only_if(_loses_nothing, usual["Cast",]),
        ("Reshape",): only_if(_copies_no_size, usual["Reshape",]),
    }


def _widens(graph: Any, node: Any, transpose: Any) -> bool:
    """Whether a node broadcasts a transposed value to a higher rank."""
    ranks = (graph.get_rank(value) or 0 for value in node.input)
    return max(ranks) > len(transpose.get_attr_value("perm"))


def _loses_nothing(graph: Any, cast: Any, readers: list[Any]) -> bool:
    """Whether the Casts that read a Cast would give the same without it."""
    source, middle = graph.get_dtype(cast.input[0]), cast.get_attr_value("to")
    if all(reader.get_attr_value("to") == middle for reader in readers):
        return True
    if not source:
        return False
    before, after = map(helper.tensor_dtype_to_np_dtype, (source, middle))
    holds_sizes = after.itemsize >= 4 and is_size(graph, cast.input[0])
    return after.kind != "O" and (bool(np.can_cast(before, after)) or holds_sizes)


def _copies_no_size(graph: Any, reshape: Any, readers: list[Any]) -> bool:
    """Whether no Reshape that follows has a zero, which stands for a size of the first one."""
    targets = (constant_of(graph, reader.input[1]) for reader in readers)
    return all(target is None or 0 not in target for target in targets)
