"""Finding weights and storing them as 16-bit floats, judged by TensorFlow."""

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

from graphhalf import InputError, ShrinkOptions, UsageError, shrink_graph
from tests.graphs import (
    build,
    const,
    control_flow_v1,
    conv,
    error,
    nodes_of,
    noise,
    placeholder,
    run_tensorflow,
    stored_type,
    v1,
    values_for,
    weight,
    with_rounded,
)

X = noise(2, 32)


def shrunk(graph_def, **options):
    return shrink_graph(graph_def, ShrinkOptions(**options))


def narrowed(outcome):
    return {w.name for w in outcome.result.weights if w.storage != "float32"}


def x():
    return placeholder(None, 32)


def through_v1_loop():
    with control_flow_v1():
        outer = weight("w", 32, 32)

        def body(i, h):
            return i + 1, tf.tanh(h @ outer @ const("inner", 32, 32))

        return tf.while_loop(lambda i, h: i < 2, body, [0, x()])[1]


def through_v1_branch():
    with control_flow_v1():
        data, kernel = x(), weight("w", 32, 32)
        return tf.cond(tf.reduce_sum(data) < 1e9, lambda: data @ kernel, lambda: data)


def through_v2_loop():
    kernel = weight("w", 32, 32)
    return tf.while_loop(lambda i, h: i < 2, lambda i, h: (i + 1, h @ kernel), [0, x()])[1]


def through_v2_branch():
    data, kernel = x(), weight("w", 32, 32)
    return tf.cond(tf.reduce_sum(data) < 1e9, lambda: data @ kernel, lambda: data)


def shared_kernel():
    kernel = const("w", 32, 32)
    return x() @ tf.identity(kernel) @ kernel + tf.reduce_sum(kernel)


def awaited_kernel():
    data, kernel = x(), const("w", 32, 32)
    with tf.control_dependencies([kernel]):
        return tf.identity(data) @ tf.identity(kernel)


def as_1d_convolution():
    return tf.nn.conv1d(tf.reshape(x(), [-1, 4, 8]), weight("w", 3, 8, 16), 1, "SAME")


def as_3d_convolution():
    data = tf.reshape(x(), [-1, 2, 2, 2, 4])
    return tf.nn.conv3d(data, weight("w", 2, 2, 2, 4, 32), [1] * 5, "SAME")


def as_transposed_convolution():
    data = tf.reshape(x(), [-1, 2, 2, 8])
    return tf.nn.conv2d_transpose(data, weight("w", 3, 3, 16, 8), [2, 4, 4, 16], 2)


def as_depthwise_convolution():
    data = tf.reshape(x(), [-1, 1, 1, 32])
    return tf.nn.depthwise_conv2d(data, weight("w", 3, 3, 32, 4), [1] * 4, "SAME")


def call(function, *arguments):
    return tf.function(function, autograph=False)(*arguments)


PATTERNS = {
    "identity": lambda: x() @ weight("w", 32, 32),
    "no identity": lambda: x() @ const("w", 32, 32),
    "identity chain": lambda: x() @ tf.identity(tf.identity(weight("w", 32, 32))),
    "kernel first": lambda: tf.matmul(weight("w", 32, 32), x(), transpose_b=True),
    "reshape": lambda: x() @ tf.reshape(weight("w", 4, 256), [32, 32]),
    "slice": lambda: x() @ tf.transpose(weight("w", 64, 32)[:32]),
    "split": lambda: x() @ tf.split(weight("w", 32, 64), 2, axis=1)[1],
    "concat": lambda: x() @ tf.concat([weight("w", 32, 32), tf.zeros([32, 1])], 1),
    "einsum": lambda: tf.einsum("bi,ijk->bjk", x(), weight("w", 32, 4, 8)),
    "batched": lambda: tf.reshape(x(), [2, 1, 32]) @ weight("w", 2, 32, 16),
    "embedding": lambda: tf.gather(weight("w", 32, 64), tf.argmax(x(), 1)),
    "conv1d": as_1d_convolution,
    "conv3d": as_3d_convolution,
    "transposed": as_transposed_convolution,
    "depthwise": as_depthwise_convolution,
    "shared": shared_kernel,
    "control input": awaited_kernel,
    "v1 loop": through_v1_loop,
    "v1 branch": through_v1_branch,
    "v2 loop": through_v2_loop,
    "v2 branch": through_v2_branch,
    "into a function": lambda: call(lambda a, k: a @ k, x(), weight("w", 32, 32)),
    "in a function": lambda: call(lambda a: a @ weight("w", 32, 32) @ const("v", 32, 32), x()),
    "out of a function": lambda: x() @ call(lambda: const("w", 32, 32)),
}


@pytest.mark.parametrize("standalone", [False, True])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_kernel_is_found_and_gives_the_output_of_its_rounded_values(pattern, standalone):
    original = build(PATTERNS[pattern])
    small = shrunk(original, standalone=standalone)
    large = {w.name for w in small.result.weights if w.bytes_before >= 1024}
    assert narrowed(small) == large != set()
    assert small.graph_def.ByteSize() == small.result.bytes_after < original.ByteSize()
    expected = run_tensorflow(with_rounded(original, large), X)
    np.testing.assert_array_equal(run_tensorflow(small.graph_def, X), expected)

    assert shrunk(small.graph_def, standalone=standalone).graph_def == small.graph_def
    wide = shrunk(small.graph_def, dtype="float32").graph_def
    np.testing.assert_array_equal(run_tensorflow(wide, X), expected)
    assert narrowed(shrunk(wide)) == large


@pytest.mark.parametrize("pattern", PATTERNS)
def test_every_pattern_also_goes_to_8_bits_and_back(pattern):
    original = build(PATTERNS[pattern])
    small = shrunk(original, dtype="uint8")
    got = run_tensorflow(small.graph_def, X)
    assert error(run_tensorflow(original, X), got) < 0.03
    assert shrunk(small.graph_def, dtype="uint8").graph_def == small.graph_def
    wide = shrunk(small.graph_def, dtype="float32").graph_def
    assert "Dequantize" not in str(wide)
    assert error(got, run_tensorflow(wide, X)) < 1e-5


def random_graph(rng):
    data, kernels = x(), []
    for layer in range(rng.integers(1, 6)):
        if kernels and rng.random() < 0.3:
            kernel = kernels[rng.integers(len(kernels))]
        else:
            values = values_for(str(rng.random()), 32, 32) * 10.0 ** rng.choice([0, 0, 0, 6, -9])
            kernel = rng.choice([weight, const])(f"w{layer}", values=values.astype("f4"))
        for _ in range(rng.integers(3)):
            kernels.append(kernel)
            step = rng.choice([tf.identity, tf.transpose, tf.stop_gradient, lambda k: k[::-1]])
            kernel = step(kernel)
        with tf.control_dependencies(kernels[-1:] if rng.random() < 0.3 else []):
            data = call(tf.matmul, data, kernel) if rng.random() < 0.3 else data @ kernel
        data = tf.tanh(data + weight(f"b{layer}", 32)) + data * 1e-7
    return data


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs_equal_the_original_with_rounded_weights(seed):
    rng = np.random.default_rng(seed)
    original = build(lambda: random_graph(rng))
    for node in original.node:  # both spellings are valid
        node.input[:] = [
            f"{name}:0" if ":" not in name and name[0] != "^" and rng.random() < 0.3 else name
            for name in node.input
        ]
    dtype, numpy_type = [("float16", np.float16), ("bfloat16", ml_dtypes.bfloat16)][seed % 4 == 0]
    options = {"dtype": dtype, "ops": [[], ["MatMul", "AddV2"], ["all"]][seed % 3]}
    options["standalone"] = seed % 4 == 1

    small = shrunk(original, **options)
    expected = run_tensorflow(with_rounded(original, narrowed(small), numpy_type), X)
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(run_tensorflow(small.graph_def, X), expected)
    assert nodes_of(original).keys() <= nodes_of(small.graph_def).keys()
    assert small.graph_def.ByteSize() <= original.ByteSize()
    assert shrunk(small.graph_def, **options).graph_def == small.graph_def


def test_const_and_identity_become_const_and_cast_under_the_same_names():
    original = build(PATTERNS["identity"])
    nodes = nodes_of(shrunk(original).graph_def)
    assert list(nodes) == list(nodes_of(original))
    assert (nodes["w/read"].op, sorted(nodes["w/read"].attr)) == ("Cast", ["DstT", "SrcT"])
    stored = nodes["w"].attr["value"].tensor.tensor_content
    assert stored == values_for("w", 32, 32).astype("<f2").tobytes()


def test_what_only_looks_like_a_weight_is_left_alone():
    def model():
        data = tf.identity(x() + const("offset", 2, 32) @ tf.ones([32, 32]) * 0)
        joined = tf.concat([tf.identity(data), const("padding", 2, 512)], 1)
        quantized = tf.quantization.fake_quant_with_min_max_args(weight("aware", 544, 8) * 2.0)
        return joined @ quantized

    small = shrunk(build(model), keep=["offset"])
    assert narrowed(small) == set()
    assert "Nothing to convert" in small.result.warnings[0]
    assert small.result.further_savings[0].ops == ("all",)


def test_untouched_fields_survive_even_if_unknown():
    unknown = b"\xfa\x7f\x05hello"
    original = build(PATTERNS["identity"])
    kernel = nodes_of(original)["w"]
    kernel.device = "/device:CPU:0"
    kernel.experimental_debug_info.original_node_names.append("before")
    for message in (original, kernel, kernel.attr["value"].tensor, original.node[-1]):
        message.MergeFromString(unknown)
    small = shrunk(original).graph_def
    assert small.SerializeToString().count(unknown) == 4
    assert small.versions == original.versions and small.node[-1] == original.node[-1]
    assert nodes_of(small)["w"].experimental_debug_info == kernel.experimental_debug_info


@pytest.mark.parametrize(
    ("count", "storage"), [(1024, "float16"), (1000, "float16"), (1, "float32"), (0, "float32")]
)
def test_a_list_of_values_is_converted_only_if_that_saves_bytes(count, storage):
    original = build(PATTERNS["identity"])
    tensor = nodes_of(original)["w"].attr["value"].tensor
    tensor.ClearField("tensor_content")
    tensor.float_val.extend(noise(count))
    small = shrunk(original)
    assert stored_type(small.graph_def, "w") == storage
    expected = run_tensorflow(with_rounded(original, narrowed(small)), X)
    np.testing.assert_array_equal(run_tensorflow(small.graph_def, X), expected)
    assert shrunk(original, keep=["w"]).graph_def == original


@pytest.mark.parametrize("dtype", ["float16", "uint8"])
@pytest.mark.parametrize("width", [1, 2, 3, 8, 30, 60, 100, 1100])
def test_the_file_never_grows(width, dtype):
    original = build(lambda: placeholder(1, 2) @ const("long/" * 40 + "w", 2, width))
    for standalone in (False, True):
        small = shrunk(original, dtype=dtype, standalone=standalone)
        assert small.result.bytes_after <= original.ByteSize()


@pytest.mark.parametrize(
    ("scale", "reason"), [(1e7, "overflow"), (1e-8, "underflow"), (np.inf, "non_finite")]
)
def test_the_range_guard_keeps_float32_and_says_why(scale, reason):
    values = values_for("w", 32, 32) * np.float32(scale)
    small = shrunk(build(lambda: x() @ weight("w", values=values) @ weight("v", 32, 32)))
    assert {w.name: w.reason for w in small.result.weights} == {"w": reason, "v": "selected"}
    assert stored_type(small.graph_def, "w") == "float32"


def mixed_model():
    data = conv(placeholder(1, 4, 4, 8), "conv", 16)
    data = tf.nn.depthwise_conv2d(data, weight("depth", 3, 3, 16, 1), [1] * 4, "SAME")
    const("unused", 32, 32)
    data = tf.reshape(data, [1, -1]) @ weight("dense", 256, 300)
    return tf.nn.bias_add(data, weight("bias", 300))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "conv depth dense"),
        ({"ops": ["Conv2D", "MatMul"]}, "conv dense"),
        ({"ops": "conv2d,BIASADD"}, "conv bias"),
        ({"ops": ["Conv3D"]}, ""),
        ({"ops": ["ALL"]}, "conv depth dense bias unused"),
        ({"keep": ["de*"]}, "conv"),
        ({"keep": ["dense", "conv/read"]}, "depth"),
    ],
)
def test_selection(options, expected):
    assert narrowed(shrunk(build(mixed_model), **options)) == set(expected.split())


def test_the_saving_of_wider_ops_is_what_they_then_save():
    original = build(mixed_model)
    first = shrunk(original, ops=["Conv2D"]).result
    assert [s.ops[-1] for s in first.further_savings] == ["MatMul", "all"]
    for saving in first.further_savings:
        after = shrunk(original, ops=saving.ops).result.bytes_after
        assert first.bytes_after - after == pytest.approx(saving.bytes, rel=0.01)


def test_misspellings_get_a_suggestion():
    with pytest.raises(UsageError, match="Did you mean Conv2D"):
        shrunk(build(mixed_model), ops=["Conv2"])
    assert "Did you mean depth" in shrunk(build(mixed_model), keep=["dept"]).result.warnings[0]


def test_a_const_that_is_an_output_stays_float32_under_its_name():
    small = shrunk(build(mixed_model), ops=["all"]).graph_def
    got = run_tensorflow(small, None, "unused")
    assert got.dtype == np.float32
    np.testing.assert_array_equal(got, values_for("unused", 32, 32).astype("f2"))


def test_widening_a_float16_graph_that_has_no_casts():
    original = build(PATTERNS["identity"])
    bare = v1.GraphDef.FromString(original.SerializeToString())
    node = nodes_of(bare)["w"]
    node.attr["dtype"].type = tf.float16.as_datatype_enum
    node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(values_for("w", 32, 32).astype("f2")))
    expected = run_tensorflow(with_rounded(original, {"w"}), X)
    np.testing.assert_array_equal(
        run_tensorflow(shrunk(bare, dtype="float32").graph_def, X), expected
    )


def test_widening_a_graph_that_computes_in_float16():
    values = values_for("w", 32, 32).astype("f2")
    half = build(lambda: placeholder(2, 32, dtype=tf.float16) @ weight("w", values=values) * 2)
    wide = shrunk(half, dtype="float32")
    got = run_tensorflow(wide.graph_def, X)
    assert got.dtype == np.float32 and error(X @ values.astype("f4") * 2, got) < 1e-6
    assert "inputs and outputs too" in wide.result.warnings[0]


def test_a_leftover_step_counter_does_not_count_as_unfrozen():
    def model():
        v1.Variable(0, name="global_step")
        return PATTERNS["identity"]()

    assert narrowed(shrunk(build(model))) == {"w"}
    with pytest.raises(InputError, match="not frozen: kernel is a variable"):
        shrunk(build(lambda: model() @ v1.Variable(noise(32, 4), name="kernel")))
