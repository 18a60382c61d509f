"""Telling whether some weights make a standard LSTM or GRU, by computing one with them."""

from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from graphhalf.precision.floats import Array

_OPS = {3: "GRU", 4: "LSTM"}  # by the number of gates
_MOST_WEIGHTS = 4


class Cell(NamedTuple):
    """The weights of a standard LSTM or GRU.

    The gates are in the order of Keras: z, r, h for a GRU, and i, f, c, o for an LSTM.
    """

    op: str
    kernel: Array
    recurrent_kernel: Array
    biases: Array
    """One row for the input, and one for the state."""
    resets_after: bool
    """Whether a GRU's reset gate applies after the product with the state."""

    def run(self, steps: Array, states: Sequence[Array]) -> dict[str, Array]:
        """Runs the cell over `steps`, whose first axis is time. Returns each result by its role."""
        hidden, memory, outputs = states[0], states[-1], []
        for x in steps:
            given = np.split(x @ self.kernel + self.biases[0], self._gates, -1)
            held = np.split(hidden @ self.recurrent_kernel + self.biases[1], self._gates, -1)
            gates = [0.5 + 0.5 * np.tanh((a + b) / 2) for a, b in zip(given, held, strict=True)]
            if self.op == "LSTM":
                memory = gates[1] * memory + gates[0] * np.tanh(given[2] + held[2])
                hidden = gates[3] * np.tanh(memory)
            else:
                last = np.split(self.recurrent_kernel, 3, -1)[2]
                recalled = gates[1] * held[2] if self.resets_after else (gates[1] * hidden) @ last
                hidden = gates[0] * hidden + (1 - gates[0]) * np.tanh(given[2] + recalled)
            outputs.append(hidden)
        results = {"sequence": np.stack(outputs), "last step": hidden[None], "hidden": hidden}
        return results | ({"memory": memory} if self.op == "LSTM" else {})

    def in_onnx_order(self, weights: Array) -> Array:
        """Returns a kernel or the biases transposed, with the gates in the order of ONNX."""
        gates = np.split(weights.T, self._gates)
        return np.concatenate([gates[n] for n in (0, 3, 1, 2)] if self.op == "LSTM" else gates)

    @property
    def _gates(self) -> int:
        return int(self.kernel.shape[1] // len(self.recurrent_kernel))


def possible_cells(weights: Sequence[Array], inputs: int, units: int) -> Iterator[Cell]:
    """Yields each cell that has these weights as its two kernels and up to two biases."""
    if not 2 <= len(weights) <= _MOST_WEIGHTS:
        return
    for kernel, recurrent, *rest in permutations(weights):
        width = kernel.shape[-1]
        if (kernel.shape, recurrent.shape) != ((inputs, width), (units, width)):
            continue
        given = np.concatenate([np.zeros(0, np.float32), *(bias.ravel() for bias in rest)])
        if width % units or width // units not in _OPS or given.size not in (0, width, 2 * width):
            continue
        biases = np.pad(given, (0, 2 * width - given.size)).reshape(2, width)
        for resets_after in (True, False):
            yield Cell(_OPS[width // units], kernel, recurrent, biases, resets_after)
