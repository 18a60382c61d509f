"""A model's inputs and outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from graphhalf.errors import UsageError
from graphhalf.results import Input
from graphhalf.support.text import listed, shape_text


@dataclass(frozen=True)
class Signature:
    """The inputs that a model is fed, and the names of the outputs that are fetched."""

    inputs: tuple[Input, ...]
    outputs: tuple[str, ...]

    @property
    def input_names(self) -> list[str]:
        """The names of the inputs, in order."""
        return [tensor.name for tensor in self.inputs]


@dataclass(frozen=True)
class RequestedSignature:
    """What the user said about the inputs and outputs. The model settles the rest."""

    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    values: Mapping[str, float] = field(default_factory=dict)
    """The values that `--set-input` builds in, by input name."""


def with_shapes(inputs: Sequence[Input], shapes: Mapping[str, Sequence[int]]) -> tuple[Input, ...]:
    """Returns the inputs with the shapes of `--input-shape`, which have to fit them."""
    by_name = {tensor.name: tensor for tensor in inputs}
    for key, shape in shapes.items():
        name = key if key in by_name else key.removesuffix(":0")
        if not name and len(inputs) != 1:
            raise UsageError(f"--input-shape needs NAME= in front, one of {listed([*by_name])}.")
        if name and name not in by_name:
            raise UsageError(f"--input-shape {name}: the inputs are {listed([*by_name])}.")
        tensor = by_name[name or inputs[0].name]
        if not fits(tuple(shape), tensor.shape):
            raise UsageError(
                f"--input-shape {shape_text(shape)} does not fit {tensor.name}, which is "
                f"{shape_text(tensor.shape)}. Give it in the model's own order."
            )
        by_name[tensor.name] = replace(tensor, shape=tuple(shape))
    return tuple(by_name.values())


def shape_flag(tensor: Input) -> str:
    """Returns an example of `--input-shape` for a message, with the known sizes filled in."""
    if tensor.shape is None:
        return f"--input-shape {tensor.name}=SIZE,SIZE,..."
    is_one_image = len(tensor.shape) == 3 and tensor.shape[1] is None
    guesses = [224 if is_one_image else 1, *[224] * len(tensor.shape)]
    sizes = (str(size or guess) for size, guess in zip(tensor.shape, guesses, strict=False))
    return f"--input-shape {tensor.name}={','.join(sizes)}"


def fits(shape: tuple[int, ...], declared: tuple[int | None, ...] | None) -> bool:
    """Returns whether a shape matches a declared one, in which None is any size."""
    if declared is None:
        return True
    return len(shape) == len(declared) and all(
        wanted in (None, size) for size, wanted in zip(shape, declared, strict=True)
    )
