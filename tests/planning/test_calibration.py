"""Weighing the samples, and the places of each image, in calibration."""

import numpy as np
import pytest

from graphhalf.core.preparation import Preparation
from graphhalf.planning.calibration import Calibration
from graphhalf.planning.ladders import ladders_of
from graphhalf.planning.moments import moments_of
from graphhalf.planning.selection import Selection
from graphhalf.sources.inputs import ModelInput
from graphhalf.support.progress import no_progress
from tests.graphs import noise
from tests.onnx.models import parsed, saved

# The left quarter of each image has a few features of its own, and the rest is strong noise.
IMAGES = 5 * noise(40, 48, 40, 40)
IMAGES[..., :10] = np.einsum("nfyx,fc->ncyx", noise(40, 4, 40, 10, seed=1), noise(4, 48, seed=2))
FEEDS = [{"x": image[None]} for image in IMAGES]
LEFT = np.array([[1.0, 0, 0, 0]])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    text = """(float[N,48,40,40] x) => (y, z) {
        y = Conv<kernel_shape=[1,1]>(x, w)
        m = ReduceMax<axes=[2,3], keepdims=0>(x)  z = MatMul(m, dense)
    }"""
    proto = parsed(text, w=noise(64, 48, 1, 1, seed=3), dense=noise(48, 64, seed=4))
    path = saved(tmp_path_factory.mktemp("model") / "model.onnx", proto)
    return ModelInput.at(path, "model").open(Preparation()).model


def moments(model, importance):
    found = moments_of(model.weights, model.probe(model.weights), FEEDS, no_progress, importance)
    return {weight.name: each for weight, each in found}


def mean_square(rows, shares):
    return np.einsum("n,ni,nj->ij", shares, rows, rows, optimize=True) / shares.sum()


def difference(got, wanted):
    return np.linalg.norm(got / np.trace(got) - wanted / np.trace(wanted)) * np.trace(wanted)


@pytest.mark.parametrize(
    "plane", [np.ones((1, 1)), LEFT, LEFT + 0.01, np.kron(LEFT, np.ones((7, 30)))]
)
def test_a_patch_counts_by_the_importance_of_its_sample_and_place(model, plane):
    of_samples = np.arange(40.0) % 4
    got = moments(model, [share * plane for share in of_samples])

    of_columns = plane[0, np.arange(40) * plane.shape[1] // 40]
    shares = np.broadcast_to(of_samples[:, None, None] * of_columns, (40, 40, 40)).ravel()
    wanted = mean_square(np.moveaxis(IMAGES, 1, -1).reshape(-1, 48), shares)
    assert difference(got["w"].sums[0], wanted) < 0.05 * np.linalg.norm(wanted)
    wanted = mean_square(IMAGES.max(axis=(2, 3)), of_samples)
    assert difference(got["dense"].sums[0], wanted) < 1e-4 * np.linalg.norm(wanted)
    assert got["dense"].patches == pytest.approx(of_samples.sum() ** 2 / (of_samples**2).sum())


def test_a_peak_that_is_smaller_than_a_cell_is_not_lost(model):
    plane = np.zeros((400, 400))
    plane[123, 17] = 1
    cells = IMAGES[:, :, 12, 1]
    got, wanted = moments(model, [plane] * 40)["w"].sums[0], cells.T @ cells
    assert difference(got, wanted) < 1e-4 * np.linalg.norm(wanted)


def test_rounding_is_more_exact_where_it_is_important(model):
    def error_on_the_left(importance):
        ladders, probe = ladders_of(model.weights, Selection(), 4), model.probe(model.weights)
        calibration = Calibration(ladders, probe, FEEDS, no_progress, importance=importance)
        choice = next(each[0] for each in calibration.ladders if each[0].weight.name == "w")
        wrong = (calibration.fitted(choice).decoded() - choice.weight.values())[..., 0, 0]
        return np.linalg.norm(np.einsum("oc,ncyx->noyx", wrong, IMAGES[..., :10]))

    assert error_on_the_left([LEFT + 0.001] * 40) < 0.6 * error_on_the_left(None)


@pytest.mark.parametrize(
    "importance", [[LEFT], [-LEFT] * 40, [LEFT * np.nan] * 40, [LEFT[0]] * 40, [LEFT[:0]] * 40]
)
def test_a_wrong_map_is_refused(model, importance):
    with pytest.raises(ValueError, match="importance"):
        moments(model, importance)


def test_without_any_importance_there_are_no_moments(model):
    assert moments(model, [0 * LEFT] * 40) == {}
