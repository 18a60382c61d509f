"""Loading each kind of TensorFlow model, and replacing its variables with their values."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import text_format

from graphhalf.checkpoint.catalog import read_catalog
from graphhalf.checkpoint.locating import find_prefix, name_with_step
from graphhalf.checkpoint.reading import Reader
from graphhalf.core.running import Feed
from graphhalf.core.signature import NamedEnds
from graphhalf.errors import InputError, UsageError, did_you_mean, reraised_as
from graphhalf.graphdef.freezing.in_tensorflow import from_tensorflow, rename_nodes, to_tensorflow
from graphhalf.graphdef.freezing.obstacles import check_freezable
from graphhalf.graphdef.graph import Graph
from graphhalf.graphdef.reference import Unfrozen
from graphhalf.graphdef.rewrites.names import grant_free_names
from graphhalf.graphdef.rewrites.pruning import pruned
from graphhalf.graphdef.scopes import Scope, node_name, remove_attrs
from graphhalf.graphdef.signature import checked_names, resolve_signature
from graphhalf.precision.floats import Array
from graphhalf.runtimes.tensorflow import tensor_name
from graphhalf.support import private_tensorflow
from graphhalf.support.files import decode_text
from graphhalf.support.optional import require
from graphhalf.support.text import listed

Source = tuple[Graph, Unfrozen]


def from_keras(path: Path) -> Source:
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    tf, keras = require("tensorflow"), require("keras", "Reading a Keras model")
    remedy = "Load it with the Keras that wrote it, and export it as a SavedModel."
    if keras.backend.backend() != "tensorflow":
        raise InputError(f"{path} needs Keras's TensorFlow backend. Set KERAS_BACKEND=tensorflow.")
    with _explained(path, f"Keras {keras.__version__} cannot load it in safe mode", remedy):
        model = keras.saving.load_model(path, compile=False, safe_mode=True)
    if not getattr(model, "inputs", None):
        raise InputError(f"{path} does not record the model's inputs. {remedy}")

    inputs = [_valid_name(tensor.name) for tensor in model.inputs]

    def forward(*values: Any) -> Any:
        nested = keras.tree.pack_sequence_as(model.input, values) if len(values) > 1 else values[0]
        return model(nested, training=False)

    with _explained(path, "it cannot be frozen", remedy):
        specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in model.inputs]
        traced = tf.function(forward).get_concrete_function(*specs)
        check_freezable(from_tensorflow(str(path), traced.graph.as_graph_def()))
        frozen = private_tensorflow.variables_to_constants(traced)
    structure = traced.structured_outputs
    keys = sorted(structure) if isinstance(structure, dict) else getattr(model, "output_names", [])
    if len(set(keys)) != len(frozen.outputs):
        keys = [f"output_{index}" for index in range(len(frozen.outputs))]
    outputs = [_valid_name(key) for key in keys]

    def call(feed: Feed) -> Mapping[str, Array]:
        values = [tf.cast(feed[name], spec.dtype) for name, spec in zip(inputs, specs, strict=True)]
        return dict(zip(outputs, map(np.asarray, tf.nest.flatten(forward(*values))), strict=True))

    graph = from_tensorflow(str(path), frozen.graph.as_graph_def())
    _name_after_variables(graph, traced, model.variables)
    fed, fetched = ([tensor.name for tensor in ends] for ends in (frozen.inputs, frozen.outputs))
    rename_nodes(
        graph, dict(zip(inputs, fed, strict=True)), dict(zip(outputs, fetched, strict=True))
    )
    return graph, Unfrozen(tuple(outputs), call)


def _name_after_variables(graph: Graph, traced: Any, variables: Sequence[Any]) -> None:
    """A frozen variable has the name of the op that first read it, which tells a user little."""
    paths = {id(variable.handle): _valid_name(variable.path) for variable in variables}
    wishes = (
        (placeholder.op.name, path)
        for handle, placeholder in traced.graph.captures
        if (path := paths.get(id(handle)))
    )
    grant_free_names(graph, wishes)


def from_saved_model(path: Path, key: str | None) -> Source:
    folder = path if path.is_dir() else path.parent
    file = next(
        f for f in (path, *(folder / f"saved_model.pb{x}" for x in ("", "txt"))) if f.is_file()
    )
    meta_graphs = _parsed(file, private_tensorflow.new_saved_model()).meta_graphs
    serving = [meta for meta in meta_graphs if "serve" in meta.meta_info_def.tags] or meta_graphs
    if not serving:
        raise InputError(f"{file} holds no graph. Export the model again.")
    meta = serving[0]

    keys = sorted(name for name in meta.signature_def if not name.startswith("__"))
    if not keys:
        raise InputError(f"{path} has no signature. Save it with one, as model.export() does.")
    key = key or (keys[0] if len(keys) == 1 else "serving_default")
    if key not in keys:
        raise UsageError(
            f"{path} has no signature {key}.{did_you_mean(key, keys)} "
            f"Choose one with --signature: {listed(keys, 10)}."
        )
    inputs, outputs = (
        {_valid_name(name): ends[name].name for name in sorted(ends)}
        for ends in (meta.signature_def[key].inputs, meta.signature_def[key].outputs)
    )
    if not all((*inputs.values(), *outputs.values())):
        raise InputError(f"{path}: {key} has sparse or ragged tensors. Export it with dense ones.")
    has_variables = meta.saver_def.restore_op_name
    prefix = find_prefix(folder / "variables" / "variables") if has_variables else None
    source = _restored(path, meta, prefix, inputs, outputs)
    rename_nodes(source[0], inputs, outputs)
    return source


def from_checkpoint(path: Path, inputs: Sequence[str], outputs: Sequence[str]) -> Source:
    prefix = find_prefix(path)
    file = path if path.suffix == ".meta" else prefix.with_name(f"{name_with_step(prefix)}.meta")
    if not file.is_file():
        raise InputError(
            f"{path} is a checkpoint with no graph: {file.name} is missing. Export a SavedModel, "
            "or convert the checkpoint itself with `graphhalf checkpoint`."
        )
    if not outputs:
        raise UsageError(
            f"{path} is a checkpoint, whose .meta graph does not say what its outputs are. "
            "Name them with --outputs."
        )
    meta = _parsed(file, require("tensorflow").compat.v1.MetaGraphDef())
    nodes = {node.name for node in meta.graph_def.node}
    fed, fetched = (
        {name: name for name in checked_names(str(path), flag, names, nodes)}
        for flag, names in (("--inputs", inputs), ("--outputs", outputs))
    )
    return _restored(path, meta, prefix, fed, fetched)


def _restored(
    path: Path,
    meta: Any,
    prefix: Path | None,
    inputs: Mapping[str, str],
    outputs: Mapping[str, str],
) -> Source:
    """A session serves for TensorFlow 1 and 2, and revives no optimizer, which can fail."""
    tf = require("tensorflow")
    whole = from_tensorflow(str(path), meta.graph_def)
    for scope in whole.scopes.values():
        for node in scope.nodes.values():
            node.ClearField("device")
            if scope.function is None:  # shapes inferred by an old release can be refused now
                remove_attrs(node, "_output_shapes")
    signature = resolve_signature(whole.main, NamedEnds([*inputs.values()], [*outputs.values()]))
    check_freezable(pruned(whole, signature.outputs, signature.inputs))

    saver = meta.saver_def
    restoring = [saver.restore_op_name, saver.filename_tensor_name] if prefix else []
    needed = pruned(
        whole, [*signature.outputs, *signature.input_names, *restoring], signature.inputs
    )
    _add_readers(needed.main)
    remedy = "Check that its files are whole and belong together, and that it has no custom op."
    with _explained(path, "it cannot be frozen", remedy), tf.Graph().as_default():
        tf.import_graph_def(to_tensorflow(needed), name="")
        session = tf.compat.v1.Session()
        if prefix:
            reader = Reader(read_catalog(prefix))  # its prefix is safe from TensorFlow's globbing
            session.run(restoring[0], {restoring[1]: reader.tensorflow_prefix})
        ends = [node_name(name) for name in (*signature.outputs, *signature.input_names)]
        frozen = tf.compat.v1.graph_util.convert_variables_to_constants(
            session, session.graph.as_graph_def(), ends
        )
    frozen.versions.CopyFrom(session.graph.graph_def_versions)

    def call(feed: Feed) -> Mapping[str, Array]:
        values = {tensor_name(inputs.get(name, name)): value for name, value in feed.items()}
        results = session.run({key: tensor_name(name) for key, name in outputs.items()}, values)
        return {key: np.asarray(value) for key, value in results.items()}

    return from_tensorflow(str(path), frozen), Unfrozen(tuple(outputs), call)


def _add_readers(scope: Scope) -> None:
    """TensorFlow's converter fetches each variable from a node that may be absent."""
    for node in [node for node in scope.nodes.values() if node.op == "VarHandleOp"]:
        if (name := f"{node.name}/Read/ReadVariableOp") not in scope.nodes:
            scope.add(name, "ReadVariableOp", [node.name]).attr["dtype"].CopyFrom(
                node.attr["dtype"]
            )


def _parsed(file: Path, message: Any) -> Any:
    with _explained(file, "it is damaged", "Download or export it again."):
        data = file.read_bytes()
        if file.suffix == ".pbtxt":
            return text_format.Parse(decode_text(data), message)
        message.ParseFromString(data)
    return message


def _valid_name(key: str) -> str:
    return re.sub(
        r"^[^A-Za-z0-9.]+|:0$", "", re.sub(r"[^\w./:-]|:(?!0$)", "_", key, flags=re.ASCII)
    )


def _explained(path: Path, problem: str, remedy: str) -> AbstractContextManager[None]:
    return reraised_as(InputError, f"{path}: {problem}: {{}}. {remedy}")
