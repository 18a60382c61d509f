import numpy as np
import pytest


@pytest.fixture
def source(tmp_path):
    """The prefix of a small name-based checkpoint with a weight, optimizer state and counters."""
    from tests.checkpoint.stock import normal, save

    tensors = {
        "x": normal(4, 3),
        "bias": normal(3),
        "optim/x": normal(4, 3, seed=1),
        "counter": np.int64(42),
        "global_step": np.int64(10),
        "title": b"tiny",
    }
    return save(tmp_path / "source" / "model.ckpt-10", tensors)
