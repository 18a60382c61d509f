"""Restoring variables by their names, as TensorFlow 1 does."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from graphhalf.checkpoint.assigning import Assigner, replicas_of, share_of
from graphhalf.checkpoint.live_objects import live_variables
from graphhalf.errors import InputError, gist
from graphhalf.support.optional import require
from graphhalf.support.text import listed

_LATER_REPLICA = re.compile(r"/replica_[1-9]\d*/?$")
_PART = re.compile(r"/part_\d+$")


class _Place(NamedTuple):
    """The saved tensor that a graph's variable stands for, and its region of it."""

    name: str
    shape: Any
    region: tuple[slice, ...] = ()


def restore_session(
    assigner: Assigner, session: Any, allow_missing: bool
) -> Callable[[], list[str]]:
    """Restores a session's variables, and returns a function that names those without a value.

    Each value is fed to its variable's initializer, which adds nothing to the graph.
    """
    keys = _unique_keys(assigner)
    parts: dict[str, list[tuple[Any, _Place]]] = {}
    for variable in _global_variables(session.graph):
        if (place := _place_of(variable)).name in keys:
            parts.setdefault(keys[place.name], []).append((variable, place))
    matched = {id(variable) for found in parts.values() for variable, _ in found}

    def find_missing() -> list[str]:
        unmatched = (v for v in _global_variables(session.graph) if id(v) not in matched)
        return list(dict.fromkeys(_place_of(variable).name for variable in unmatched))

    assigner.mark_taken(*parts)
    assigner.refuse(
        [assigner.mismatch(key, v.dtype, place.shape) for key, ((v, place), *_) in parts.items()],
        () if allow_missing else find_missing(),
    )
    _restore_tables(assigner, session, allow_missing)
    for key, found in parts.items():
        value = assigner.value(key, found[0][0].dtype)
        for variable, place in found:
            for replica in replicas_of(variable):
                feed = {replica.initializer.inputs[1]: share_of(variable, value[place.region])}
                session.run(replica.initializer, feed)
    return find_missing


def restore_named(assigner: Assigner, root: Any, allow_missing: bool) -> Callable[[], list[str]]:
    """Restores eager objects from a checkpoint that has no object graph, by the variables' names.

    Returns a function that names the variables without a saved value.
    """
    keys, variables = _unique_keys(assigner), live_variables(root)
    if not any(live.is_required for live in variables):
        raise InputError(
            f"{assigner.catalog.prefix} is matched by names, and the model has no variables yet. "
            "Build it first, or build it inside restore_on_create."
        )
    pairs = [(keys[live.name], live.variable) for live in variables if live.name in keys]
    matched = {id(variable) for _, variable in pairs}

    def find_missing() -> list[str]:
        variables = live_variables(root)
        return [v.name for v in variables if v.is_required and id(v.variable) not in matched]

    takers = Counter(key for key, _ in pairs)
    assigner.mark_taken(*takers)
    assigner.refuse(
        [f"{count} variables are named {key}" for key, count in takers.items() if count > 1]
        + [assigner.mismatch(key, variable.dtype, variable.shape) for key, variable in pairs],
        () if allow_missing else find_missing(),
    )
    for key, variable in pairs:
        assigner.assign(key, variable)
    return find_missing


def creator_of_restored(assigner: Assigner) -> Callable[..., Any]:
    """Returns a creator for `tf.variable_creator_scope` that restores each new variable."""
    tf, keys = require("tensorflow"), _unique_keys(assigner)

    def claim(name: str, dtype: Any, shape: Any) -> str:
        if name not in keys:
            assigner.catalog.find(name)  # raises, and suggests near names
        assigner.refuse([assigner.mismatch(keys[name], dtype, shape)])
        assigner.mark_taken(keys[name])
        return keys[name]

    def create_eagerly(create: Callable[..., Any], **options: Any) -> Any:
        variable = create(**options)
        name = variable.name.removesuffix(":0")
        if _LATER_REPLICA.search(name):  # it has copied the first replica
            return variable
        if keys.get(name) in assigner.restored:  # only a graph makes names unique
            assigner.refuse([f"several variables are named {name}"])
        key = claim(name, variable.dtype, variable.shape)
        count = tf.distribute.get_strategy().num_replicas_in_sync
        with tf.init_scope():
            for replica in replicas_of(variable):
                replica.assign(share_of(variable, assigner.value(key, variable.dtype), count))
        return variable

    def create_in_graph(create: Callable[..., Any], initial_value: Any, **options: Any) -> Any:
        count = tf.distribute.get_strategy().num_replicas_in_sync

        def read() -> Any:
            place = _place_of(variable)
            value = assigner.value(claim(place.name, variable.dtype, place.shape), variable.dtype)
            return share_of(variable, value[place.region], count)

        def saved_value() -> Any:
            # A constant would keep a second copy of the model in the graph.
            usual = initial_value() if callable(initial_value) else initial_value
            usual = tf.convert_to_tensor(usual, options.get("dtype"))
            return tf.ensure_shape(tf.numpy_function(read, [], usual.dtype), usual.shape)

        if _LATER_REPLICA.search(options.get("name") or ""):
            return create(initial_value=initial_value, **options)
        variable = create(initial_value=saved_value, **options)
        name = variable.name.removesuffix(":0")
        if _PART.search(name) and name not in keys:  # only later does it learn its full shape
            claim(_PART.sub("", name), variable.dtype, None)
        else:
            claim(name, variable.dtype, variable.shape)
        return variable

    def creator(create: Callable[..., Any], **options: Any) -> Any:
        is_eager = tf.compat.v1.executing_eagerly_outside_functions()
        return (create_eagerly if is_eager else create_in_graph)(create, **options)

    return creator


def _unique_keys(assigner: Assigner) -> dict[str, str]:
    by_name = assigner.catalog.keys_by_name()
    return {name: keys[0] for name, keys in by_name.items() if len(keys) == 1}


def _global_variables(graph: Any) -> list[Any]:
    """Returns the graph's variables, without the replicas of those that are distributed."""
    variables = graph.get_collection(require("tensorflow").compat.v1.GraphKeys.GLOBAL_VARIABLES)
    replicas = {id(replica) for v in variables for replica in replicas_of(v) if replica is not v}
    return [variable for variable in variables if id(variable) not in replicas]


def _place_of(variable: Any) -> _Place:
    with variable.graph.as_default():
        proto = replicas_of(variable)[0].to_proto()
    if not proto.HasField("save_slice_info_def"):
        return _Place(variable.name.removesuffix(":0"), variable.shape)
    part = proto.save_slice_info_def
    spans = zip(part.var_offset, part.var_shape, strict=True)
    region = tuple(slice(start, start + length) for start, length in spans)
    return _Place(part.full_name, tuple(part.full_shape), region)


def _restore_tables(assigner: Assigner, session: Any, allow_missing: bool) -> None:
    """Restores lookup tables and iterators with TensorFlow's Saver. They are never converted."""
    tf = require("tensorflow")
    saveables = session.graph.get_collection(tf.compat.v1.GraphKeys.SAVEABLE_OBJECTS)
    saved = [s for s in saveables if all(x.name in assigner.catalog.variables for x in s.specs)]
    assigner.refuse([], () if allow_missing else [s.name for s in saveables if s not in saved])
    if not saved:
        return
    try:
        with session.graph.as_default():
            tf.compat.v1.train.Saver(saved).restore(session, assigner.reader.tensorflow_prefix)
    except tf.errors.OpError as error:
        raise InputError(
            f"{assigner.catalog.prefix}: cannot restore {listed([s.name for s in saved])} "
            f"({gist(error)}). Build the model as it was saved, or copy the checkpoint again."
        ) from error
