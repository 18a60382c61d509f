"""Reading an ONNX file, leaving its large tensors on disk, and refusing one that is damaged."""

import logging
import math
from collections.abc import Iterable
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import onnx
import onnx_ir as ir

from graphhalf.errors import InputError, reraised_as
from graphhalf.onnx.external_data import DataFiles
from graphhalf.onnx.messages import (
    FLOAT_DATA,
    RAW_DATA,
    ROUTES,
    from_message,
    is_sparse,
    parse,
)
from graphhalf.onnx.tensors import ParsedTensor, StreamedTensor, is_large, replace_tensors
from graphhalf.onnx.values import graphs_of
from graphhalf.support import limits, wire
from graphhalf.support.chunks import opener_of, read_chunks
from graphhalf.support.progress import Progress, no_progress

_OLDEST_OPSET = 7
_MOST_AXES = 32  # as in NumPy 1

# Without a handler, Python prints each traceback that onnx-ir logs.
logging.getLogger("onnx_ir").addHandler(logging.NullHandler())


class OnnxFile(NamedTuple):
    """A model as it was read from disk."""

    model: ir.Model
    data_files: set[Path]
    """The files that hold its external data."""
    has_training_steps: bool
    """True if the file also says how to train the model, which `model` leaves out."""


def read_onnx(path: Path) -> ir.Model:
    """Returns the model in an ONNX file, or raises InputError if that is damaged."""
    return read_onnx_file(path).model


def read_onnx_file(path: Path, progress: Progress = no_progress) -> OnnxFile:
    """Reads a model as `read_onnx` does, and also tells what else belongs to the file."""
    damaged = f"{path} is a damaged ONNX model: {{}}. Download or export it again."
    with reraised_as(InputError, damaged):
        progress("Reading", 0, 3)
        skeleton, payloads = _read_skeleton(path)
        proto, files = parse(skeleton), DataFiles(path)
        if not proto.graph.output or not proto.opset_import:
            raise ValueError("it has no graph or no opset, and may be cut short")
        progress("Reading", 1, 3)
        model = from_message(proto, partial(_take_in, files))
        progress("Reading", 2, 3)
        replace_tensors(model, partial(_with_values, payloads, files))
        _check_and_sort(model)
    if (opset := model.opset_imports.get("", _OLDEST_OPSET)) < _OLDEST_OPSET:
        raise InputError(
            f"{path} has opset {opset}, and ONNX Runtime needs {_OLDEST_OPSET} or newer. "
            "Convert it with onnx.version_converter."
        )
    return OnnxFile(model, files.paths, bool(proto.training_info))


def _read_skeleton(path: Path) -> tuple[bytes, list[wire.Payload]]:
    """Returns the file with a token in place of each large tensor, and what those stand for."""
    (open_file, size), payloads = opener_of(path), list[wire.Payload]()

    def is_long(field: wire.Field) -> bool:
        return is_large(field.end - field.body)

    def take_out(fields: list[wire.Field]) -> tuple[wire.Field, list[wire.Piece]] | None:
        # A packed float_data holds the same bytes as raw_data would.
        values = [field for field in fields if field.number in (RAW_DATA, FLOAT_DATA)]
        if len(values) != 1 or not is_long(field := values[0]):
            return None
        chunks = partial(read_chunks, str(path), open_file, field.body, field.end)
        token = wire.token_for(payloads, wire.Payload(field.end - field.body, chunks, field.number))
        return field, [wire.field_header(RAW_DATA, len(token)), token]

    most = dict.fromkeys(("node", "initializer"), limits.ONNX_NODES)
    most["field"] = limits.FIELDS_SCANNED
    try:
        with open_file() as stream:
            pieces = wire.Splicer(stream, ROUTES, is_long, take_out, most).splice(size)
            return wire.read_skeleton(stream, pieces, limits.GRAPH_FILE_BYTES), payloads
    except wire.OverLimit as error:
        raise InputError(
            f"{path} has {error}, which is past graphhalf's limit. If it is not damaged, "
            "split it, or export it without unrolling its loops."
        ) from error
    except ValueError as error:
        raise ValueError("it does not parse, and may be cut short") from error


def _take_in(files: DataFiles, part: onnx.TensorProto) -> None:
    """Moves the external data of a sparse tensor into its message."""
    if isinstance(tensor := ir.serde.deserialize_tensor(part), ir.ExternalTensor):
        part.CopyFrom(ir.serde.serialize_tensor(files.tensor(tensor)))


def _with_values(
    payloads: list[wire.Payload], files: DataFiles, tensor: ir.TensorProtocol
) -> ir.TensorProtocol:
    """Checks a tensor, and connects it to its values if those are not in the message."""
    if isinstance(tensor, ir.serde.TensorProtoTensor):
        tensor = ParsedTensor(tensor.raw)
    name, dtype, shape = tensor.name or "a constant", tensor.dtype, tensor.shape.numpy()
    if dtype == ir.DataType.UNDEFINED or min(shape, default=0) < 0 or len(shape) > _MOST_AXES:
        raise ValueError(f"{name} has no type or an impossible shape")
    if isinstance(tensor, ir.ExternalTensor):
        tensor = files.tensor(tensor)
        if isinstance(tensor, StreamedTensor):
            return tensor
    if dtype.is_string() or is_sparse(tensor):
        if is_sparse(tensor) or len(tensor.raw) == math.prod(shape):
            return tensor
        raise ValueError(f"{name} does not fit its shape")
    data, size = tensor.tobytes(), math.ceil(dtype.itemsize * math.prod(shape))
    if payload := wire.item_for(payloads, data):
        is_float = dtype in (ir.DataType.FLOAT, ir.DataType.COMPLEX64)
        if payload.size == size and (is_float or payload.field == RAW_DATA):
            return StreamedTensor(payload.chunks, dtype, shape, tensor)
    elif len(data) == size:
        if not tensor.raw.raw_data:
            tensor.numpy()  # which fails for a list of another type, or an absurd empty shape
        return tensor
    raise ValueError(f"{name} does not fit its shape")


def _check_and_sort(model: ir.Model) -> None:
    graphs, opset = [*graphs_of(model)], model.opset_imports.get("", _OLDEST_OPSET)
    is_sorted = len(graphs) == 1
    for graph in graphs:
        given = {None, *graph.inputs, *graph.initializers.values()}
        for node in graph:
            _check_node(node, opset)
            if not given.issuperset(node.inputs):
                is_sorted = False
                _check_sources(node.inputs)
            given.update(node.outputs)
        _check_sources(graph.outputs)
    if not is_sorted:
        model.graph.sort()  # which also finds a cycle
        for function in model.functions.values():
            function.sort()


def _check_sources(values: Iterable[ir.Value | None]) -> None:
    for value in filter(None, values):
        if not (value.producer() or value.is_graph_input() or value.is_initializer()):
            raise ValueError(f"nothing gives {value.name}")


def _check_node(node: ir.Node, opset: int) -> None:
    inputs, outputs = (0, 0) if node.domain else _fewest_operands(node.op_type, opset)
    if len(node.inputs) < inputs or len(node.outputs) < outputs:
        raise ValueError(f"a {node.op_type} lacks an input or an output")
    for name, attribute in node.attributes.data.items():
        if attribute.value is None and not attribute.is_ref():
            raise ValueError(f"the attribute {name} of a {node.op_type} has no type")


@lru_cache(maxsize=1024)
def _fewest_operands(op: str, opset: int) -> tuple[int, int]:
    """Returns the fewest inputs and the fewest outputs that a standard op can have."""
    if not onnx.defs.has(op, opset):
        return 0, 0
    schema = onnx.defs.get_schema(op, opset)
    return schema.min_input, schema.min_output
