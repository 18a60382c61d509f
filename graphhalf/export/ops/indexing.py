"""Rules for the ops that pick, place and reorder the elements of tensors."""

import numpy as np

from graphhalf.export.ops.node import TO_THE_END, InexactError, Node


def reshape(node: Node) -> str | None:
    """Converts a Reshape to a constant, empty shape. In ONNX a zero would copy a size."""
    target = node.constant(node.inputs[1])
    if target is None or 0 not in target:
        return None
    if -1 in (shape := node.shape(node.outputs[0])):
        raise InexactError("it infers a size of an empty tensor")
    return node.add("Identity", np.zeros(shape, node.dtype(node.inputs[0])))


def slice_by_size(node: Node) -> str | None:
    """Converts Slice. tf2onnx's end overflows if a size is -1 and the bounds are computed."""
    starts, sizes = map(node.constant, node.inputs[1:])
    if sizes is not None and (starts is not None or -1 not in sizes):
        return None
    if starts is not None and (starts <= 1).all():
        return None
    begin, size = (node.cast(value, np.int64) for value in node.inputs[1:])
    end = node.add("Where", node.add("Less", size, 0), TO_THE_END, node.add("Add", begin, size))
    return node.add("Slice", node.inputs[0], begin, end)


def strided_slice(node: Node) -> list[str]:
    """Converts StridedSlice. Going back from before the start gives nothing, unlike in ONNX."""
    _clear_unused_starts(node)
    node.convert_as_usual()
    result = node.graph.get_node_by_output(node.outputs[0])
    if result.type != "Slice" or len(result.input) < 5:
        return []
    data, starts, ends, axes, steps = result.input
    first, strides = node.constant(starts), node.constant(steps)
    if strides is not None and ((strides if first is None else strides[first < -1]) > 0).all():
        return []
    zero = node.number(0, like=ends)
    sizes = node.cast(node.add("Gather", node.add("Shape", data), axes), node.dtype(ends))
    is_before = node.add("Less", node.add("Add", node.add("Min", starts, zero), sizes), zero)
    is_empty = node.add("And", is_before, node.add("Less", steps, zero))
    node.graph.replace_input(result, ends, node.add("Where", is_empty, zero, ends), 2)
    return []


def _clear_unused_starts(node: Node) -> None:
    """Clears each start that tf2onnx would misread: a masked one, and that of `x[-2:0]`."""
    begin, end, strides = map(node.constant, node.inputs[1:])
    if begin is None:
        return

    def flags(mask: str) -> np.typing.NDArray[np.bool_]:
        return np.array([node.attr(mask, 0) >> axis & 1 for axis in range(len(begin))], bool)

    is_cleared = flags("begin_mask") | flags("new_axis_mask")
    if end is not None and strides is not None:
        is_cleared |= (begin < 0) & (end == 0) & (strides > 0) & ~flags("end_mask")
    is_cleared &= ~flags("shrink_axis_mask")
    if begin[is_cleared].any():
        node.set_input(1, np.where(is_cleared, 0, begin).astype(begin.dtype))


def split_by_sizes(node: Node) -> None:
    """Computes the size that SplitV gives as -1, unless tf2onnx can read it from the shape."""
    data, sizes, axis = node.inputs
    known, position = node.constant(sizes), int(node.graph.get_tensor_value(axis))
    if known is not None and (-1 not in known or node.shape(data)[position] >= 0):
        return
    sizes = node.cast(sizes, np.int64)
    # The sum counts the -1 too.
    rest = node.add("Sub", node.size(data, position), node.add("ReduceSum", sizes))
    rest = node.add("Sub", rest, 1)
    node.set_input(1, node.add("Where", node.add("Less", sizes, 0), rest, sizes))


def gather(node: Node) -> None:
    """Counts the axes of a batched GatherV2 from the front, as tf2onnx assumes."""
    if not (batch_dims := node.attr("batch_dims", 0)):
        return
    if batch_dims < 0:
        node.raw.set_attr("batch_dims", batch_dims + len(node.shape(node.inputs[1])))
    if (axis := node.constant(node.inputs[2])) is not None and axis < 0:
        node.set_input(2, int(axis) + len(node.shape(node.inputs[0])))


def reverse(node: Node) -> str | None:
    """Converts ReverseV2. tf2onnx mixes up the axes if there are several."""
    axes = node.constant(node.inputs[1])
    if axes is None or axes.size < 2:
        return None
    back = [-1] * axes.size
    return node.add("Slice", node.inputs[0], back, [-TO_THE_END] * axes.size, axes.tolist(), back)


def reverse_sequence(node: Node) -> None:
    """Refuses axes that ONNX's ReverseSequence does not have."""
    if {node.attr("seq_dim"), node.attr("batch_dim", 0)} != {0, 1}:
        raise InexactError("its batch and time are not the first two axes")


def roll(node: Node) -> None:
    """Makes a single shift a scalar, as tf2onnx assumes."""
    if node.shape(node.inputs[1]) == [1]:
        node.set_input(1, node.add("Squeeze", node.inputs[1]))


def one_hot(node: Node) -> str:
    """Converts OneHot. A negative index gives no class, but ONNX would count it from the end."""
    indices, depth = (node.cast(value, np.int64) for value in node.inputs[:2])
    indices = node.add("Where", node.add("Less", indices, 0), depth, indices)
    on, off = node.inputs[2:]
    if (dtype := node.dtype(on)) == np.float32:
        return node.usual_results(indices, depth, on, off)[0]
    rank = len(node.shape(node.outputs[0]))
    axis = node.attr("axis") % rank
    sizes = [-1] + [1] * (rank - 1 - axis)
    classes = node.add("Reshape", node.add("Range", 0, depth, 1), sizes)
    is_hot = node.add("Equal", node.add("Unsqueeze", indices, [axis]), classes)
    on, off = (node.cast(x, dtype if dtype.kind == "f" else np.int64) for x in (on, off))
    return node.cast(node.add("Where", is_hot, on, off), dtype)


def top_k(node: Node) -> list[str] | None:
    """Converts TopKV2. tf2onnx sorts every type as float32, which rounds the wider ones."""
    data, count = node.inputs
    node.raw.set_attr("sorted", 1)
    if node.dtype(data).name not in ("float64", "int32", "int64"):
        return None
    count = node.add("Reshape", node.cast(count, np.int64), [1])
    values, indices = node.graph.make_node("TopK", [data, count], output_count=2).output
    return [values, node.cast(indices, node.dtype(node.outputs[1]))]


def unique(node: Node) -> None:
    """Refuses float64, which tf2onnx would round to float32."""
    if node.dtype(node.inputs[0]) == np.float64:
        raise InexactError("its input is float64")


def scatter(node: Node) -> str:
    """Converts ScatterNd, which adds up the updates of one place."""
    indices, updates, shape = node.inputs
    zeros = node.add("Expand", node.number(0, like=updates), node.cast(shape, np.int64))
    return node.add("ScatterND", zeros, node.cast(indices, np.int64), updates, reduction="add")


def stitch(node: Node) -> str:
    """Converts DynamicStitch, whose result is as long as its largest index needs."""
    count = len(node.inputs) // 2
    if any(len(node.shape(value)) != 1 for value in node.inputs[:count]):
        raise InexactError("its indices are not vectors")
    indices = node.cast(node.add("Concat", *node.inputs[:count], axis=0), np.int64)
    data = node.add("Concat", *node.inputs[count:], axis=0)
    rows = node.add("Add", node.add("ReduceMax", node.add("Concat", indices, [-1], axis=0)), 1)
    shape = node.add("Concat", rows, node.add("Shape", data, start=1), axis=0)
    column = node.add("Reshape", indices, [-1] + [1] * (len(node.shape(node.outputs[0])) - 1))
    places = node.add("Expand", column, node.add("Shape", data))
    zeros = node.add("Expand", node.number(0, like=data), shape)
    return node.add("ScatterElements", zeros, places, data)


def band(node: Node) -> str:
    """Converts MatrixBandPart. tf2onnx multiplies by a mask, which turns infinity into NaN."""
    data = node.inputs[0]
    rows, columns = (node.add("Range", 0, node.size(data, axis), 1) for axis in (-2, -1))
    below = node.add("Sub", node.add("Unsqueeze", rows, [1]), columns)
    is_kept = []
    for distance, limit in zip((below, node.add("Neg", below)), node.inputs[1:], strict=True):
        limit = node.cast(limit, np.int64)
        is_near = node.add("LessOrEqual", distance, limit)
        is_kept.append(node.add("Or", is_near, node.add("Less", limit, 0)))
    mask = node.add("And", *is_kept)
    if node.dtype(data).kind == "b":
        return node.add("And", mask, data)
    return node.add("Where", mask, data, node.number(0, like=data))


def segments(node: Node) -> str:
    """Converts a reduction by segments, some of which may be empty.

    One more row goes into a spare segment, which is cut off again. So tf2onnx never sees an empty
    input, and the rows that a negative segment number leaves out have somewhere to go.
    """
    inputs, is_sparse = list(node.inputs), node.op.startswith("Sparse")
    data, position = inputs[0], 2 if is_sparse else 1
    shape, dtype = node.shape(data), node.dtype(data)
    if len(node.shape(inputs[position])) != 1:
        raise InexactError("its segment numbers are not a vector")
    if dtype.kind != "f" and not node.op.endswith(("Sum", "Prod", "SumWithNumSegments")):
        raise InexactError(f"its input is {dtype}")

    ids, has_count = node.cast(inputs[position], np.int64), len(inputs) > position + 1
    if has_count:
        spare = node.add("Reshape", node.cast(inputs[-1], np.int64), [1])
        inputs[-1] = node.add("Squeeze", node.add("Add", spare, 1))
    else:
        spare = node.add("Add", node.add("ReduceMax", node.add("Concat", ids, [-1], axis=0)), 1)
    ids = node.add("Where", node.add("Less", ids, 0), spare, ids)
    inputs[position] = ids = node.add("Concat", ids, spare, axis=0)
    node.graph.set_shape(ids, [-1])
    if is_sparse:
        inputs[1] = node.add("Concat", node.cast(inputs[1], np.int64), [0], axis=0)
    else:
        inputs[0] = node.add("Pad", data, [0] * len(shape) + [1] + [0] * (len(shape) - 1))
        node.graph.set_shape(inputs[0], [-1, *shape[1:]])
    declared = node.shape(node.outputs[0])
    node.graph.set_shape(node.outputs[0], [-1, *declared[1:]])
    (result,) = node.usual_results(*inputs)
    node.graph.set_shape(node.outputs[0], declared)

    if node.op in ("UnsortedSegmentMax", "UnsortedSegmentMin"):
        limit = np.finfo(dtype).min if node.op.endswith("Max") else np.finfo(dtype).max
        result = node.add(node.op[-3:], result, np.array(limit))
    elif not has_count and not node.op.endswith(("Sum", "Prod")):
        none = node.add("Expand", -1, node.add("Add", spare, 1))
        marks = node.add("ScatterElements", none, ids, ids)
        is_empty = node.add("Less", node.add("Reshape", marks, [-1] + [1] * (len(shape) - 1)), 0)
        result = node.add("Where", is_empty, node.number(0, like=data), result)
    return node.add("Slice", result, [0], [-1])


def sparse_to_dense(node: Node) -> str:
    """Converts SparseToDense, also with one value for all places, or one number for each."""
    indices, shape, values, default = node.inputs
    if len(node.shape(indices)) < 2:
        indices = node.add("Reshape", indices, [-1, 1])
    values = node.add("Expand", values, node.add("Shape", indices, end=1))
    dense = node.add("Expand", default, node.cast(shape, np.int64))
    return node.add("ScatterND", dense, node.cast(indices, np.int64), values)


def bincount(node: Node) -> None:
    """Flattens the input of Bincount, because tf2onnx would count each row on its own."""
    if len(node.shape(node.inputs[0])) != 1:
        node.set_input(0, node.add("Reshape", node.inputs[0], [-1]))


def greedy_decoder(node: Node) -> list[str]:
    """Converts CTCGreedyDecoder, whose result has no columns if every step is blank."""
    if node.attr("blank_index", -1) not in (-1, node.shape(node.inputs[0])[-1] - 1):
        raise InexactError("its blank is not the last class")
    # tf2onnx multiplies the steps past the end by zero, so they have to be finite.
    logits = node.add("Max", node.inputs[0], np.array(np.finfo(np.float32).min))
    indices, values, shape, scores = node.usual_results(logits, node.inputs[1])
    return [indices, values, node.add("Max", shape, 0), scores]


def inverse_permutation(node: Node) -> str:
    """Converts InvertPermutation, to which tf2onnx gives the wrong type."""
    (order,) = node.inputs
    places = node.cast(node.add("Range", 0, node.size(order, 0), 1), node.dtype(order))
    return node.add("ScatterElements", order, order, places)


def fill_empty_rows(node: Node) -> list[str]:
    """Converts SparseFillEmptyRows. tf2onnx puts the new entries last, and not in their rows."""
    if node.graph.find_output_consumers(node.outputs[3]):
        raise InexactError("an output that is meant for training is read")
    indices, values, was_empty = node.usual_results(*node.inputs, outputs=3)
    rows = node.add("Gather", indices, 0, axis=1)
    inputs = [rows, node.add("Shape", rows)]
    order = node.graph.make_node("TopK", inputs, {"largest": 0}, output_count=2).output[1]
    return [node.add("Gather", indices, order), node.add("Gather", values, order), was_empty]
