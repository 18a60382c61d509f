"""Freezing a SavedModel or a checkpoint, in a session that holds only what the outputs need.

That serves for TensorFlow 1 and 2, and revives no optimizer, which can fail. A check loads the
model a second time, with TensorFlow's own loader, so that it shares no mistake with this one.
Neither runs an op that reaches outside the process, except to read the model's own files.
"""

import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import text_format

from graphhalf.checkpoint.catalog import read_catalog
from graphhalf.checkpoint.locating import find_prefix, meta_file
from graphhalf.checkpoint.reading import Reader
from graphhalf.core.running import Feed
from graphhalf.core.signature import RequestedSignature
from graphhalf.errors import InputError, UsageError, did_you_mean, reraised_as
from graphhalf.graphdef.freezing.in_tensorflow import from_tensorflow, rename_nodes, to_tensorflow
from graphhalf.graphdef.freezing.names import Frozen, valid_name
from graphhalf.graphdef.freezing.obstacles import check_freezable, keeps_state
from graphhalf.graphdef.inference import checked_values, default_flags, for_inference
from graphhalf.graphdef.ir.scopes import node_name, remove_attrs
from graphhalf.graphdef.reference import Unfrozen
from graphhalf.graphdef.rewrites.pruning import pruned
from graphhalf.graphdef.signature import checked_names, resolve_signature
from graphhalf.precision.floats import Array
from graphhalf.runtimes.side_effects import EXPORT_WITHOUT_IT, remove_side_effects
from graphhalf.runtimes.tensorflow import tensor_name
from graphhalf.support import private_tensorflow
from graphhalf.support.files import decode_text, scratch_folder
from graphhalf.support.optional import require
from graphhalf.support.text import listed

_INIT_SIGNATURE, _INIT_COLLECTIONS = (
    "__saved_model_init_op",
    ("saved_model_main_op", "legacy_init_op"),
)


class _Step(NamedTuple):
    """An op that loading runs, and the file names that it is fed."""

    op: str
    feed: Mapping[str, bytes | str]


class _Saved(NamedTuple):
    """A SavedModel or a checkpoint that is ready to be frozen."""

    meta: Any
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    """`inputs` and `outputs` both map the name that a user knows to the name of the tensor."""
    steps: Sequence[_Step]
    load: Callable[[Any, Collection[str]], object]
    """Loads the model into a session with TensorFlow's own loader, given the tensors to be fed."""


def freeze_saved_model(path: Path, key: str | None) -> Frozen:
    """Freezes the signature `key` of a SavedModel, or its default signature."""
    folder = path if path.is_dir() else path.parent
    files = (path, folder / "saved_model.pb", folder / "saved_model.pbtxt")
    file = next(filter(Path.is_file, files))
    meta = _serving_graph(file, _parsed(file, private_tensorflow.new_saved_model()).meta_graphs)
    inputs, outputs = _signature(path, meta, key)
    reader = Reader(read_catalog(find_prefix(folder))) if meta.saver_def.restore_op_name else None
    steps = [_restoring(meta, reader)] if reader else []

    def load(session: Any, fed: Collection[str]) -> None:
        tags, loader = meta.meta_info_def.tags, require("tensorflow").compat.v1.saved_model
        assets = _assets(meta, folder)
        loading = [*steps, *(_Step(op, assets) for op in _init_ops(meta))]
        harmless = private_tensorflow.new_saved_model()
        harmless.meta_graphs.append(_without_side_effects(path, meta, outputs, fed, loading))
        with scratch_folder() as scratch:
            (scratch / "saved_model.pb").write_bytes(harmless.SerializeToString())
            for part in ("variables", "assets"):
                _link_or_copy(folder / part, scratch / part)
            loader.load(session, list(tags), str(scratch), clear_devices=True)

    saved = _Saved(meta, inputs, outputs, [*steps, *_initializing(meta, folder)], load)
    source = _frozen(path, saved, {})
    rename_nodes(source[0], inputs, outputs)
    return source


def freeze_checkpoint(path: Path, named: RequestedSignature) -> Frozen:
    """Freezes a TensorFlow 1 checkpoint with its .meta graph. The outputs must be named."""
    prefix = find_prefix(path)
    file = path if path.suffix == ".meta" else meta_file(prefix)
    if not file.is_file():
        raise InputError(
            f"{path} is a checkpoint with no graph: {file.name} is missing. Export a SavedModel, "
            "or convert the checkpoint itself with `graphhalf checkpoint`."
        )
    if not named.outputs:
        raise UsageError(
            f"{path} is a checkpoint, whose .meta graph does not say what its outputs are. "
            "Name them with --outputs."
        )
    v1 = require("tensorflow").compat.v1
    meta = _parsed(file, v1.MetaGraphDef())
    nodes = {node.name for node in meta.graph_def.node}
    fed, fetched = (
        {name: name for name in checked_names(str(path), flag, names, nodes)}
        for flag, names in (("--inputs", named.inputs), ("--outputs", named.outputs))
    )
    reader = Reader(read_catalog(prefix))
    restoring = _restoring(meta, reader)

    def load(session: Any, inputs: Collection[str]) -> None:
        harmless = _without_side_effects(path, meta, fetched, inputs, [restoring])
        v1.train.import_meta_graph(harmless, clear_devices=True)
        session.run(*_restoring(meta, reader))

    return _frozen(path, _Saved(meta, fed, fetched, [restoring], load), named.values)


def _serving_graph(file: Path, graphs: Sequence[Any]) -> Any:
    tags = [set(meta.meta_info_def.tags) for meta in graphs]
    if not graphs:
        raise InputError(f"{file} holds no graph. Export the model again.")
    if {"serve"} in tags:
        return graphs[tags.index({"serve"})]
    serving = [meta for meta, own in zip(graphs, tags, strict=True) if "serve" in own] or graphs
    if len(serving) > 1:
        names = listed([f"{{{','.join(sorted(own))}}}" for own in tags])
        raise InputError(f"{file} has graphs for {names}. Export one with the tag serve alone.")
    return serving[0]


def _signature(path: Path, meta: Any, key: str | None) -> tuple[dict[str, str], dict[str, str]]:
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
        {valid_name(name): tensors[name].name for name in sorted(tensors)}
        for tensors in (meta.signature_def[key].inputs, meta.signature_def[key].outputs)
    )
    if not all((*inputs.values(), *outputs.values())):
        raise InputError(f"{path}: {key} has sparse or ragged tensors. Export it with dense ones.")
    return inputs, outputs


def _restoring(meta: Any, reader: Reader) -> _Step:
    """Returns the step that restores the variables from the checkpoint.

    The reader's prefix is safe from TensorFlow's globbing for as long as the reader lives.
    """
    saver = meta.saver_def
    return _Step(saver.restore_op_name, {saver.filename_tensor_name: reader.tensorflow_prefix})


def _initializing(meta: Any, folder: Path) -> list[_Step]:
    """Returns the step that runs the init op, which can change variables such as averages."""
    return [_Step(op, _assets(meta, folder)) for op in _init_ops(meta)]


def _init_ops(meta: Any) -> list[str]:
    """Returns the name of the op that loading runs after the restore, if there is one."""
    named = [meta.collection_def[key] for key in _INIT_COLLECTIONS if key in meta.collection_def]
    names = [name for collection in named for name in collection.node_list.value]
    if _INIT_SIGNATURE in meta.signature_def:
        names = [meta.signature_def[_INIT_SIGNATURE].outputs[_INIT_SIGNATURE].name]
    return [node_name(name) for name in names[:1]]


def _assets(meta: Any, folder: Path) -> dict[str, str]:
    """Returns the path to feed for each asset. A path that leaves the folder is refused."""
    assets = list(meta.asset_file_def)
    if not assets and "saved_model_assets" in meta.collection_def:
        for packed in meta.collection_def["saved_model_assets"].any_list.value:
            packed.Unpack(asset := type(meta)().asset_file_def.add())
            assets.append(asset)
    for name in (Path(each.filename) for each in assets):
        if name.anchor or ".." in name.parts:
            raise InputError(
                f"{folder} names the asset {name}, which is outside its folder. "
                "Export the model again."
            )
    return {each.tensor_info.name: str(folder / "assets" / each.filename) for each in assets}


def _without_side_effects(
    path: Path, meta: Any, outputs: Mapping[str, str], fed: Collection[str], steps: Sequence[_Step]
) -> Any:
    """Returns a copy of the MetaGraphDef that TensorFlow's own loaders can be trusted with."""
    meta = deepcopy(meta)
    remove_side_effects(
        meta.graph_def,
        [*outputs.values(), *(f"^{node_name(step.op)}" for step in steps)],
        fed,
        own_files=[name for step in steps for name in step.feed],
        label=str(path),
        remedy=EXPORT_WITHOUT_IT,
    )
    for key in meta.collection_def.keys() - {*_INIT_COLLECTIONS, "saved_model_assets"}:
        del meta.collection_def[key]  # it may name a node that is gone
    return meta


def _link_or_copy(folder: Path, link: Path) -> None:
    """Makes the folder available under another path. Windows may not allow a link."""
    if folder.is_dir():
        try:
            link.symlink_to(folder.absolute(), target_is_directory=True)
        except OSError:
            shutil.copytree(folder, link)


def _frozen(path: Path, saved: _Saved, settings: Mapping[str, float]) -> Frozen:
    tf = require("tensorflow")
    whole = from_tensorflow(str(path), saved.meta.graph_def)
    for scope in whole.scopes.values():
        for node in scope.nodes.values():
            node.ClearField("device")
            if scope.function is None:  # shapes inferred by an old release can be refused now
                remove_attrs(node, "_output_shapes")
    named = RequestedSignature([*saved.inputs.values()], [*saved.outputs.values()])
    signature, fixed = resolve_signature(whole.main, named), dict[str, Array]()
    loading = [name for step in saved.steps for name in (step.op, *step.feed)]
    if keeps_state(pruned(whole, signature.outputs, signature.inputs)):  # perhaps only to train
        fixed = checked_values(whole.main, settings)
        flags = default_flags(whole.main, but=[*map(node_name, named.inputs)]) | fixed
        inputs = [name for name in signature.input_names if name not in fixed]
        whole = for_inference(whole, flags, [*signature.outputs, *inputs, *loading])
        signature = resolve_signature(whole.main, RequestedSignature(inputs, signature.outputs))

    io_names = [node_name(name) for name in (*signature.outputs, *signature.input_names)]
    needed = pruned(whole, [*io_names, *loading], signature.inputs)
    fetches = [*io_names, *(f"^{node_name(step.op)}" for step in saved.steps)]
    own_files = [name for step in saved.steps for name in step.feed]
    graph_def = to_tensorflow(needed, fetches, own_files, EXPORT_WITHOUT_IT)
    check_freezable(pruned(from_tensorflow(str(path), graph_def), signature.outputs))
    _add_readers(graph_def)
    remedy = "Check that its files are complete and belong together, and that it has no custom op."
    with_remedy = reraised_as(InputError, f"{path}: it cannot be frozen: {{}}. {remedy}")
    with with_remedy, tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        tf.import_graph_def(graph_def, name="")
        for step in saved.steps:
            session.run(*step)
        frozen = tf.compat.v1.graph_util.convert_variables_to_constants(
            session, graph.as_graph_def(), io_names
        )
    frozen.versions.CopyFrom(graph.graph_def_versions)
    return from_tensorflow(str(path), frozen), _as_tensorflow_loads_it(saved, fixed)


def _as_tensorflow_loads_it(saved: _Saved, fixed: Feed) -> Unfrozen:
    @cache
    def session(fed: frozenset[str]) -> Any:
        tf = require("tensorflow")
        with tf.Graph().as_default():
            saved.load(loaded := tf.compat.v1.Session(), fed)
        return loaded

    def call(feed: Feed) -> Mapping[str, Array]:
        fed = {
            tensor_name(saved.inputs.get(name, name)): x for name, x in {**fixed, **feed}.items()
        }
        fetches = {key: tensor_name(x) for key, x in saved.outputs.items()}
        results = session(frozenset(fed)).run(fetches, fed)
        return {key: np.asarray(value) for key, value in results.items()}

    return Unfrozen(tuple(saved.outputs), call, tuple(fixed))


def _add_readers(graph_def: Any) -> None:
    """Adds a ReadVariableOp for each variable, under the name that TensorFlow's freezer fetches."""
    names = {node.name for node in graph_def.node}
    for node in [node for node in graph_def.node if node.op == "VarHandleOp"]:
        if (name := f"{node.name}/Read/ReadVariableOp") not in names:
            reader = graph_def.node.add(name=name, op="ReadVariableOp", input=[node.name])
            reader.attr["dtype"].CopyFrom(node.attr["dtype"])


def _parsed(file: Path, message: Any) -> Any:
    with reraised_as(InputError, f"{file}: it is damaged: {{}}. Download or export it again."):
        data = file.read_bytes()
        if file.suffix == ".pbtxt":
            return text_format.Parse(decode_text(data), message)
        message.ParseFromString(data)
    return message
