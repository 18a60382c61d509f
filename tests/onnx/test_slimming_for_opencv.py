"""Whatever a release of OpenCV ran rightly, it still runs rightly after --slim."""

import numpy as np
import pytest

from graphhalf import ShrinkOptions, shrink
from tests.graphs import error, noise
from tests.onnx.models import outputs, parsed, saved
from tests.releases import PYTHONS, Case, verdicts

X = noise(1, 32, 4, 6)
CONSTANTS = {
    **{name: noise(32, 32, 1, 1, seed=seed) / 6 for seed, name in enumerate(("k1", "k2"))},
    **dict.fromkeys(("b1", "b2"), noise(32, seed=2)),
    **dict.fromkeys(("g1", "g2"), noise(1, 96, 32, seed=3) / 6),
    **dict.fromkeys(("l1", "l2"), noise(1, 128, 32, seed=4) / 6),
    **dict.fromkeys(("z1", "z2"), np.zeros((1, 1, 32), "f4")),
    **dict.fromkeys(("i1", "i2", "i3"), np.array([1])),
    "half": (noise(32, 32, 1, 1, seed=5) / 6).astype("f2"),
    "grouped": noise(32, 16, 1, 1, seed=6) / 4,
    "matrix": noise(32, 32, seed=7) / 6,
    "s": abs(noise(32, seed=8)) + 0.5,
    "gru_bias": noise(1, 192),
    "lstm_bias": noise(1, 256),
    "steps": np.array([24, 1, 32]),
    "nine": np.array([9]),
}
CONV = "Conv<kernel_shape=[1,1]>"
LSTM = 'LSTM<hidden_size=32>(r, l1, l2, lstm_bias, "", z1, z2)'
GRU = 'GRU<hidden_size=32, linear_before_reset=1>(r, g1, g2, gru_bias, "", z1)'
BODIES = {
    "equal biases beside a batch norm that stays": f"""k = Cast<to=1>(half) a = {CONV}(x, k, b1)
        n = BatchNormalization(a, s, s, s, s)
        y = Conv<kernel_shape=[1,1], group=2>(n, grouped, b2)""",
    "a GRU with an unused output": f"r = Reshape(x, steps) a, h = {GRU} y = Relu(a)",
    "an LSTM with equal states": f"r = Reshape(x, steps) a, h, c = {LSTM} y = Relu(a)",
    "an LSTM with omitted outputs": f'r = Reshape(x, steps) a, "", "" = {LSTM} y = Relu(a)',
    "a scaled Elu": """c = Constant<value = float {2}>() d = Constant<value = float {2}>()
        a = Div(x, c) e = Elu(a) y = Mul(d, e)""",
    "a gate behind an Identity": f"""a = {CONV}(x, k1) h = HardSigmoid<alpha=0.1666667, beta=0.5>(a)
        i = Identity(h) y = Mul(x, i)""",
    "a batch norm on each side of an activation": f"""a = {CONV}(x, k1)
        n = BatchNormalization(a, s, s, s, s) t = Tanh(n)
        y = BatchNormalization(t, s, b1, b2, s)""",
    "a broadcast sum with an unused reader": f"""a = {CONV}(x, k1) p = GlobalAveragePool(x)
        b = {CONV}(p, k2) u = Abs(a) v = Abs(b) y = Add(a, b)""",
    "a bias that equals an addend": """p = GlobalAveragePool(x) f = Flatten(p)
        a = Gemm<transB=1>(f, matrix, b1) t = Sigmoid(a) y = Add(t, b2)""",
    "an index that equals a bound": "a = Slice(x, i1, nine, i2) y = Gather<axis=2>(a, i3)",
}
RELEASES = [release for release in PYTHONS if release != "4.5"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """For each case, the verdicts of every release on the original and on the slim model."""
    folder, cases = tmp_path_factory.mktemp("slim"), []
    for number, body in enumerate(BODIES.values()):
        proto = parsed(f"(float[1,32,4,6] x) => (float[] y) {{ {body} }}")
        read = {name for node in proto.graph.node for name in node.input}
        used = {name: values for name, values in CONSTANTS.items() if name in read}
        proto = parsed(f"(float[1,32,4,6] x) => (float[] y) {{ {body} }}", **used)
        model, small = saved(folder / f"{number}.onnx", proto), folder / f"{number}_slim.onnx"
        (wanted,) = outputs(model, x=X)
        # OpenCV 4 refuses an output that has no shape.
        saved(
            model, parsed(f"(float[1,32,4,6] x) => (float{[*wanted.shape]} y) {{ {body} }}", **used)
        )
        shrink(model, small, ShrinkOptions(slim=True, no_verify=True))
        assert error(wanted, outputs(small, x=X)[0]) < 2e-3
        # A leading axis makes it a batch of one, whatever the output's own first axis is.
        expected, image = wanted.reshape(1, -1), X.transpose(0, 2, 3, 1)
        cases += [Case(path, None, image, expected, 0.01) for path in (model, small)]
    got = verdicts(cases, RELEASES)
    return dict(zip(BODIES, zip(got[::2], got[1::2], strict=True), strict=True))


@pytest.mark.parametrize("case", BODIES)
def test_what_ran_still_runs(results, case):
    before, after = results[case]
    ran = [release for release in RELEASES if before[release] == "y"]
    assert ran and [release for release in ran if after[release] != "y"] == []
