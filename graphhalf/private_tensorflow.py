"""Every use of a private TensorFlow API, each with the reason that no public one serves."""

from collections.abc import Sequence
from typing import Any

from graphhalf.optional import require


def variables_to_constants(function: Any) -> Any:
    """Freezes a concrete function. TensorFlow 2 has no public way to do so."""
    module = require("tensorflow.python.framework.convert_to_constants")
    # Lowering loops to Switch and Merge leaves stray placeholders behind for LSTMs.
    return module.convert_variables_to_constants_v2(
        function, lower_control_flow=False, aggressive_inlining=True
    )


def run_grappler(graph_def: Any, keep: Sequence[str], passes: Sequence[str]) -> Any:
    """Optimises a GraphDef. In public, Grappler only runs inside a session, for one device."""
    tf = require("tensorflow")
    config = tf.compat.v1.ConfigProto()
    options = config.graph_options.rewrite_options
    options.optimizers.extend(passes)
    options.min_graph_nodes = -1
    options.function_optimization = options.AGGRESSIVE

    meta_graph = tf.compat.v1.MetaGraphDef(graph_def=graph_def)
    meta_graph.collection_def["train_op"].node_list.value.extend(keep)  # read as the fetches
    return require("tensorflow.python.grappler.tf_optimizer").OptimizeGraph(config, meta_graph)


def eagerly() -> Any:
    """A context in which ops run at once. The public `init_scope` stays in a TensorFlow 1 graph."""
    return require("tensorflow.python.eager.context").eager_mode()
