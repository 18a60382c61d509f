"""Other people's trained models, where they are at hand."""

import json

import pytest

from graphhalf import InputError, ShrinkOptions, inspect, shrink


def test_every_frozen_graph_is_inspected_and_halved(real_models, tmp_path):
    baselines = json.loads((real_models / "models" / "baselines.json").read_text())
    for name, baseline in baselines.items():
        model = real_models / "models" / name / "model.pb"
        result = shrink(model, tmp_path / "small.pb")
        assert result.bytes_after <= (baseline["float16_size"] + 0.01) * result.bytes_before, name
        assert inspect(model).sizes["float16"] == result.bytes_after, name


@pytest.mark.parametrize(
    ("path", "outputs"),
    [("saved_models/mlnet_mnist_conv_tf1", []), ("checkpoints/mlnet_cifar", ["Output"])],
)
def test_tensorflow_1_models_freeze_shrink_and_verify(real_models, tmp_path, path, outputs):
    options = ShrinkOptions(outputs=outputs, verify=True)
    result = shrink(real_models / path, tmp_path / "small.pb", options)
    assert result.verification.passed and result.bytes_after < 0.51 * result.bytes_before


def test_a_stateful_model_is_refused(real_models, tmp_path):
    with pytest.raises(InputError, match="keeps state"):
        shrink(real_models / "saved_models" / "dtln_lstm_tf2_2shards", tmp_path / "small.pb")


def test_the_example_of_tensorflow_serving(real_models, tmp_path):
    source = real_models / "saved_models" / "serving_half_plus_two"
    options = ShrinkOptions(verify=True, input_shapes={"x": (2, 1)})
    assert shrink(source, tmp_path / "small.pb", options).verification.passed
