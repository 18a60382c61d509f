import tracemalloc

import numpy as np

from graphhalf import load_tensor
from tests.graphs import build, const, noise


def test_a_long_string_is_read_whole_in_a_few_times_its_size(tmp_path):
    values = noise(512, 512)
    values.view(np.uint8)[0, :9000] = ord("\\")
    (path := tmp_path / "model.pbtxt").write_text(str(build(lambda: const("w", values=values))))
    tracemalloc.start()
    read = load_tensor(path, "w")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert read.tobytes() == values.tobytes() and peak < 10 * path.stat().st_size
