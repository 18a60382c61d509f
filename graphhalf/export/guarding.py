"""Running tf2onnx so that it converts each node exactly, or stops at it.

On its own it goes on after an error, and passes on any op whose name ONNX happens to have too. It
has no options for that, so parts of it are replaced while it runs.
"""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from graphhalf.errors import gist
from graphhalf.export.ops.loops import check_list_writes, pad_tensor_array
from graphhalf.export.ops.node import InexactError, Node
from graphhalf.export.ops.table import convert_node
from graphhalf.export.optimizers import exact_optimizers, exact_pair_mergers
from graphhalf.export.patterns import CONDITIONS, UNSOUND_REWRITERS
from graphhalf.support.optional import require


class RefusedNodeError(Exception):
    """A node that cannot be converted. The message names it, and says why."""


@contextmanager
def guarded_tf2onnx(merge_by_name: bool) -> Iterator[None]:
    """Within this context, tf2onnx is exact and silent, or raises RefusedNodeError."""
    main = require("tf2onnx.tfonnx")
    replacements = [
        ("tfonnx", "tensorflow_onnx_mapping", _convert_nodes),
        ("tfonnx", "run_rewriters", _only_sound_rewriters(main.run_rewriters)),
        ("optimizer", "_optimizers", exact_optimizers(merge_by_name)),
        ("optimizer.back_to_back_optimizer", "_func_map", exact_pair_mergers()),
        *((f"rewriter.{name}", "GraphMatcher", _matcher(x)) for name, x in CONDITIONS.items()),
    ]
    with ExitStack() as restore:
        for logger in map(logging.getLogger, ("onnx_ir", "tf2onnx")):
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        for module_name, name, replacement in replacements:
            module = require(f"tf2onnx.{module_name}")
            restore.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, replacement)
        yield


def _convert_nodes(
    graph: Any, handlers: Mapping[str, Any], *_: Any, **__: Any
) -> tuple[dict[str, int], dict[str, int], list[Exception]]:
    """Converts every node of a graph. The result stands for tf2onnx's statistics and errors."""
    for raw in list(graph.get_nodes()):
        if raw.need_skip():
            continue
        bodies = list((raw.get_body_graphs() or {}).values())
        for body in bodies:
            body.topological_sort(body.get_nodes())
            _convert_nodes(body, handlers)
            body.topological_sort(body.get_nodes())
        if not bodies:  # else it is the ONNX op that replaced a TensorFlow 1 loop or branch
            _apply(convert_node, Node(graph, raw, handlers))
        raw.skip_conversion = True
    return {}, {}, []


def _apply(step: Callable[[Node], None], node: Node) -> None:
    name = re.sub(r"_raw_output___\d+$", "", node.raw.name)
    try:
        step(node)
    except MemoryError:
        raise
    except Exception as error:
        reason = str(error) if isinstance(error, InexactError) else f"tf2onnx says: {gist(error)}"
        raise RefusedNodeError(
            f"the node {name} ({node.op}) cannot be converted to ONNX exactly: {reason}"
        ) from error


def _only_sound_rewriters(run_rewriters: Callable[..., None]) -> Callable[..., None]:
    def run(graph: Any, rewriters: list[Any], continue_on_error: bool) -> None:
        # A graph with a parent is a loop's body or a branch that a rewriter has just cut out.
        if graph.parent_graph is None:
            for raw in list(graph.get_nodes()):
                _apply(check_list_writes, Node(graph, raw, {}))
                _apply(pad_tensor_array, Node(graph, raw, {}))
        sound = [each for each in rewriters if each.__name__ not in UNSOUND_REWRITERS]
        run_rewriters(graph, sound, continue_on_error)

    return run


def _matcher(condition: Callable[[Any], bool]) -> type:
    class Matcher(require("tf2onnx.graph_matcher").GraphMatcher):  # type: ignore[misc]
        """Finds only those matches of a pattern that meet the condition."""

        def match_ops(self, nodes: list[Any]) -> Iterator[Any]:
            return filter(condition, super().match_ops(nodes))

    return Matcher
