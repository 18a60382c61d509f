"""What an earlier release stored still opens whole, and its plans give the same weights."""

import numpy as np
import pytest

from graphhalf import ShrinkOptions, inspect, load_tensor, shrink
from tests.conftest import DIGITS, TESTDATA
from tests.onnx.models import saved
from tests.onnx.smooth_net import smooth_net

RELEASED = TESTDATA / "released"
REPLAYS = {
    "plan_v1.json": (DIGITS, "digits_v1.pb"),
    "plan_v3.json": (TESTDATA / "digits_cnn.onnx", "digits_packed_v1.onnx"),
    "plan_v3_converted.json": (DIGITS, "digits_converted_packed_v1.onnx"),
    "plan_v3_zipped.json": (DIGITS, "digits_zipped_v1.pb"),
    "plan_v4.json": (None, "smooth_packed_v2.onnx"),
}


def widened_weights(model, folder):
    wide = folder / f"wide_{model.name}"
    shrink(model, wide, ShrinkOptions(dtype="float32"))
    return {weight.name: load_tensor(wide, weight.name) for weight in inspect(wide).weights}


@pytest.mark.parametrize("plan", REPLAYS)
def test_a_plan_gives_the_weights_that_it_gave(plan, tmp_path):
    source, released = REPLAYS[plan][0], RELEASED / REPLAYS[plan][1]
    source = source or saved(tmp_path / "smooth.onnx", smooth_net())
    again = tmp_path / f"again{released.suffix}"
    shrink(source, again, ShrinkOptions(plan=RELEASED / plan, standalone=plan == "plan_v1.json"))
    wanted, got = (widened_weights(model, tmp_path) for model in (released, again))
    assert sum(values.nbytes for values in wanted.values()) > 0.9 * source.stat().st_size
    assert wanted.keys() == got.keys()
    assert all(np.array_equal(wanted[name], got[name]) for name in wanted)
