"""Every use of a private TensorFlow API, each with the reason that no public one serves."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from graphhalf.support.optional import require

_SUBSTITUTION_LOCK = threading.RLock()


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


def op_definition(op: str) -> Any:
    """Returns the OpDef of an op, or None if it is unknown. No public API says what is stateful."""
    return require("tensorflow.python.framework.op_def_registry").get(op)


def eagerly() -> Any:
    """Returns a context in which ops run at once. The public `init_scope` stays in a TF 1 graph."""
    return require("tensorflow.python.eager.context").eager_mode()


def restore_intercepting_variables(
    checkpoint: Any, prefix: str, take: Callable[[str, Any], bool]
) -> Any:
    """Runs `checkpoint.restore`, but offers each saved variable's key and object to `take` first.

    That includes objects created later, whose types no public hook reveals. Whatever `take`
    declines, and all state that is no variable, is restored as usual.
    """
    module = require("tensorflow.python.checkpoint.restore")
    with _SUBSTITUTION_LOCK:
        stock = module.CheckpointPosition

    class Position(stock):  # type: ignore[misc, valid-type]
        def restore(self, *arguments: Any, **options: Any) -> None:
            with walking_with_these_positions():
                super().restore(*arguments, **options)

        def is_simple_variable(self) -> bool:
            return False  # or the saved value would become an initializer, in its saved type

        def gather_ops_or_named_saveables(self) -> Any:
            values = self.object_proto.attributes
            is_variable = [value.name for value in values] == ["VARIABLE_VALUE"]
            if is_variable and take(values[0].checkpoint_key, self.trackable):
                return [], {}, [], {}
            return super().gather_ops_or_named_saveables()

    @contextmanager
    def walking_with_these_positions() -> Iterator[None]:
        """Makes TensorFlow create our Position objects, by replacing its class for a while."""

        def new_position(checkpoint: Any, proto_id: int) -> Any:
            is_ours = checkpoint.save_path_string is prefix  # not some other thread's restore
            return (Position if is_ours else usual)(checkpoint, proto_id)

        with _SUBSTITUTION_LOCK:
            usual, module.CheckpointPosition = module.CheckpointPosition, new_position
            try:
                yield
            finally:
                module.CheckpointPosition = usual

    with walking_with_these_positions():
        return checkpoint.restore(prefix)


def storage_of_keras_variable(variable: Any, value: Any) -> Any:
    """Returns the `tf.Variable` inside a Keras 3 variable, or any other variable as it is.

    While Keras builds a model by tracing it, its public `assign` is discarded and there is no
    storage yet. Then `value` becomes the initializer, and the result is None.
    """
    if not hasattr(variable, "_deferred_initialize"):
        return variable
    if variable._value is None:
        variable._initializer = lambda shape, dtype: value
    return variable._value


def new_saved_model() -> Any:
    """Returns an empty SavedModel message.

    The public loaders cannot edit a graph before loading.
    """
    return require("tensorflow.core.protobuf.saved_model_pb2").SavedModel()
