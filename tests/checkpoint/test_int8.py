import numpy as np
import pytest
import tensorflow as tf

from graphhalf.checkpoint.converting import convert_checkpoint
from graphhalf.checkpoint.listing import list_variables, load_variable
from tests.checkpoint.stock import VALUE, assert_identical, load, normal, save
from tests.checkpoint.tables import TESTDATA

SCALES = "/graphhalf_int8_scales_v1"


@pytest.fixture
def quantize(tmp_path):
    def run(tensors, **options):
        prefix = save(tmp_path / "model", tensors)
        result = convert_checkpoint(prefix, tmp_path / "int8", dtype="int8", **options)
        return result, load(result.output)

    return run


@pytest.mark.parametrize(
    ("name", "shape", "reduced"),
    [
        ("dense/kernel", (600, 500), (0,)),
        ("dense/kernel", (2, 300_000), (0,)),
        ("conv/kernel", (3, 3, 4, 5), (0, 1, 2)),
        ("conv/depthwise_kernel", (3, 3, 4, 1), (0, 1)),
        ("depthwise_conv/pointwise_kernel", (1, 1, 4, 5), (0, 1, 2)),
        ("conv2d_transpose/kernel", (3, 3, 4, 5), (0, 1, 3)),
        ("words/embeddings", (9, 4), (1,)),
    ],
)
def test_scales_are_each_channels_peak_over_127(quantize, name, shape, reduced):
    kernel = normal(*shape)
    _, stored = quantize({name: kernel})
    scales = np.abs(kernel).max(axis=reduced, keepdims=True) / np.float32(127)
    assert_identical(stored[name + SCALES], scales)
    assert_identical(stored[name], np.rint(kernel / scales).astype(np.int8))


def test_per_tensor_stores_one_scale(quantize):
    _, stored = quantize({"w": np.float32([[1, -254], [4, 100]])}, per_tensor=True)
    assert_identical(stored["w" + SCALES], np.float32(2))
    assert stored["w"].tolist() == [[0, -127], [2, 50]]


def test_a_channel_of_zeros_stays_zero(quantize):
    _, stored = quantize({"w": np.float32([[0, 127], [0, -3]])})
    assert stored["w" + SCALES].tolist() == [[0, 1]]
    assert stored["w"].tolist() == [[0, 127], [0, -3]]


def test_only_finite_kernels_are_quantized(quantize):
    tensors = {
        "vector": normal(8),
        "row": normal(1, 8),
        "empty": normal(4, 0),
        "gru/bias": normal(2, 8),
        "norm/moving_variance": normal(1, 8, 1, 1),
        "broken/kernel": np.float32([[1, np.nan], [2, 3]]),
        "broken/kernel/Adam": normal(2, 2),
    }
    result, stored = quantize(tensors)
    assert stored.keys() == tensors.keys()
    for name, values in tensors.items():
        assert_identical(stored[name], values)
    assert "broken/kernel is stored as float32: holds NaN" in result.warnings[0]


@pytest.mark.parametrize(
    ("low", "high", "scales", "levels"),
    [
        (-127.0, 100.0, 1, [[10, -127], [127, 20]]),
        ([-254.0, -1.0], [1.0, 127.0], [[2, 1]], [[5, -127], [100, 20]]),
    ],
)
@pytest.mark.parametrize("leaf", ["kernel", "weights"])
def test_a_range_learnt_in_training_is_used(quantize, leaf, low, high, scales, levels):
    result, stored = quantize(
        {
            f"conv/{leaf}": np.float32([[10, -300], [200, 20]]),
            "conv/kernel_quantizer/quant_min": low,
            "conv/kernel_quantizer/quant_max": high,
        }
    )
    assert stored[f"conv/{leaf}{SCALES}"].tolist() == scales
    assert stored[f"conv/{leaf}"].tolist() == levels
    assert not result.warnings


def test_a_learnt_range_is_found_among_objects(tmp_path):
    quantizer = tf.train.Checkpoint(quant_min=tf.Variable(-254.0), quant_max=tf.Variable(9.0))
    layer = tf.train.Checkpoint(kernel=tf.Variable(normal(2, 2)), kernel_quantizer=quantizer)
    prefix = tf.train.Checkpoint(conv=layer).write(tmp_path / "model")
    result = convert_checkpoint(prefix, tmp_path / "int8", dtype="int8")
    assert load(result.output)[f"conv/kernel{VALUE}{SCALES}"] == 2


@pytest.mark.parametrize("limit", [0.0, np.nan, [1.0, 2.0, 3.0]])
def test_an_unusable_range_is_named_and_not_used(quantize, limit):
    result, stored = quantize(
        {
            "kernel": np.float32([[127, 1], [1, 254]]),
            "kernel_quantizer/quant_min": limit,
            "kernel_quantizer/quant_max": limit,
        }
    )
    assert stored["kernel" + SCALES].tolist() == [[1, 2]]
    assert "no usable range for kernel" in result.warnings[0]


def test_int8_converts_to_each_type_and_keeps_plain_integers(quantize, tmp_path):
    tensors = {"w": normal(5, 4), "huge": normal(5, 4) * 1e6, "codes": np.int8([[1, 2], [3, 4]])}
    result, stored = quantize(tensors)
    decoded = {name: stored[name] * stored[name + SCALES] for name in ("w", "huge")}
    expectations = {
        "int8": stored,
        "float32": tensors | decoded,
        "float16": tensors | decoded | {"w": decoded["w"].astype(np.float16)},
    }
    for dtype, expected in expectations.items():
        actual = load(convert_checkpoint(result.output, tmp_path / "out", dtype=dtype).output)
        assert actual.keys() == expected.keys()
        for name, values in expected.items():
            assert_identical(actual[name], values)


def test_a_stored_checkpoint_of_format_1_opens(tmp_path):
    result = convert_checkpoint(TESTDATA / "int8_v1", tmp_path, dtype="float32")
    original = load_variable(TESTDATA / "named", "dense/kernel")
    error = load(result.output)["dense/kernel"] - original
    assert 0 < np.abs(error).max() <= np.abs(original).max() / 254 * 1.001
    assert list_variables(result.output) == list_variables(TESTDATA / "named")


def test_real_checkpoints_convert_to_int8_and_back(real_models, tmp_path):
    indexes = list(real_models.glob("checkpoints/*/*.index"))
    assert indexes
    for index in indexes:
        folder = tmp_path / index.parent.name / index.stem
        there = convert_checkpoint(index, folder / "there", dtype="int8")
        back = convert_checkpoint(there.output, folder / "back", dtype="float32")
        original, stored, decoded = (load(p) for p in (there.input, there.output, back.output))
        assert decoded.keys() == original.keys()
        for name, values in original.items():
            if np.ndim(values) < 2 or "/Adam" in name:
                assert_identical(stored[name], values)
                assert_identical(decoded[name], values)
            else:
                scales = stored[name + SCALES]
                assert_identical(stored[name], np.rint(values / scales).astype(np.int8))
                assert_identical(decoded[name], stored[name] * scales)
