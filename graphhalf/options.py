"""What a job is asked to do. Each field is the command-line flag of the same name."""

import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from graphhalf.errors import UsageError, did_you_mean
from graphhalf.precision.codecs import CODECS, PLAIN_CODECS
from graphhalf.precision.floats import Array
from graphhalf.support.arguments import as_numpy, as_samples, check_type
from graphhalf.support.files import StrPath
from graphhalf.support.sizes import size_in_bytes
from graphhalf.support.text import split_words

DTYPES = tuple(PLAIN_CODECS)
FOR_IMAGES = ("scale", "mean", "std", "swap_rb", "crop")
AUTO_SIZE = "auto"
RUNTIMES = ("tensorflow", "opencv", "onnxruntime")
TASKS = ("classify", "detect", "segment", "embed", "image", "none")
FOR_CHECKING = (
    *("samples", *FOR_IMAGES, "labels"),
    *("tolerance", "min_agreement", "runtimes", "task", "decode_boxes"),
)

_FLAG_OF_FIELD = {"input_shapes": "input-shape", "runtimes": "runtime", "set_inputs": "set-input"}
_STARTING_A_CHECK = ("verify", "max_error", "max_size", "opencv", "opencv_python")
_LISTS = ("inputs", "outputs", "samples", "runtimes", "mean", "std", "ops", "keep", "opencv")
_RELEASE = re.compile(r"all|[0-9]+(\.[0-9]+){1,3}")


@dataclass(frozen=True, kw_only=True)
class VerifyOptions:
    """How to open an original model, and how to compare a shrunk one with it."""

    config: StrPath | None = None
    """The text graph with which OpenCV loads the original."""
    signature: str | None = None
    """The signature to use, if the model is a SavedModel."""
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    input_shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The shape of each input, by name. With one input, the name may be empty."""
    samples: Sequence[StrPath | Array | Mapping[str, Array]] = ()
    """A path, an array or a dict of arrays by input name, or any iterable of those."""
    scale: float | None = None
    mean: Sequence[float] = ()
    swap_rb: bool = False
    tolerance: float | None = None
    runtimes: Sequence[str] = ()
    opencv_python: StrPath | Sequence[StrPath] | None = None
    set_inputs: Mapping[str, float] = field(default_factory=dict)
    """The one value that each of these inputs is fixed to."""
    std: Sequence[float] = ()
    crop: bool = False
    labels: StrPath | Array | Sequence[int] | None = None
    min_agreement: float | None = None
    opencv: Sequence[str] = ()
    """The releases of OpenCV to check in, such as "4.10", or "all". Each is installed once."""
    task: str | None = None
    """How outputs are judged: one of `TASKS`. By default it is recognized from the model."""
    decode_boxes: Callable[[Mapping[str, Array]], object] | None = None
    """For a detector whose head is not recognized. It gets the outputs for one sample by name, and
    returns rows of left, top, right, bottom, score and class. It has no flag."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "samples", as_samples(self.samples))
        object.__setattr__(self, "labels", as_numpy(self.labels))
        for each in fields(self):
            value = getattr(self, each.name)
            if each.name in _LISTS and isinstance(value, str | os.PathLike | int | float):
                object.__setattr__(self, each.name, value := (value,))  # not letter by letter
            elif each.name in _LISTS and (
                value is None or isinstance(value, Iterator | np.ndarray)
            ):
                object.__setattr__(self, each.name, value := () if value is None else tuple(value))
            check_type(each.name, value, each.type)
        object.__setattr__(self, "opencv", tuple(split_words(map(str.lower, self.opencv))))
        for word in (word for word in self.opencv if not _RELEASE.fullmatch(word)):
            raise UsageError(f"--opencv {word}: name a release such as 4.10 or 5.1, or all.")
        for runtime in self.runtimes:
            _check_choice("--runtime", runtime, RUNTIMES)
        self._check_task()
        if self.tolerance is not None and not 0 <= self.tolerance < math.inf:
            raise UsageError("--tolerance is a relative error of 0 or more, such as 0.02.")
        if self.min_agreement is not None and not 0 <= self.min_agreement <= 1:
            raise UsageError("--min-agreement is a share between 0 and 1, such as 0.95 or 95%.")
        for flag, values in (("--mean", self.mean), ("--std", self.std)):
            if len(values) not in (0, 1, 3):
                raise UsageError(f"{flag} takes one value, or three.")
        if not all(value > 0 for value in self.std):
            raise UsageError("--std is divided by, so its values must be above 0.")
        if any(size < 1 for shape in self.input_shapes.values() for size in shape):
            raise UsageError("--input-shape takes sizes of 1 or more, such as 1,224,224,3.")
        if not self.samples:
            self.refuse(FOR_IMAGES, "applies to image files, so it needs --samples")
            self.refuse(["labels"], "gives the classes of samples, so it needs --samples")
        if self.runtimes and "opencv" not in self.runtimes:
            self.refuse(["opencv", "opencv_python"], "checks in OpenCV, which --runtime leaves out")

    @property
    def opencv_pythons(self) -> Sequence[StrPath]:
        """The paths in `opencv_python`, each once."""
        given = self.opencv_python
        return [given] if isinstance(given, str | os.PathLike) else list(dict.fromkeys(given or ()))

    def is_given(self, name: str) -> bool:
        """Returns whether a field is set."""
        value = getattr(self, name)
        is_empty = isinstance(value, Sequence | Mapping) and not value
        return value is not None and value is not False and not is_empty

    def refuse(self, names: Sequence[str], why: str) -> None:
        """Raises a UsageError if any of these fields is set."""
        for name in filter(self.is_given, names):
            raise UsageError(f"{flag_of(name)} {why}.")

    def _check_task(self) -> None:
        if self.task is None:
            return
        _check_choice("--task", self.task, TASKS)
        why = f"cannot go with --task {self.task}"
        if self.task in ("image", "none"):
            self.refuse(["min_agreement"], f"{why}, which has no agreement")
        if self.task != "classify":
            self.refuse(["labels"], f"is for a classifier, so it {why}")
        if self.task != "detect":
            self.refuse(["decode_boxes"], why)


@dataclass(frozen=True, kw_only=True)
class ShrinkOptions(VerifyOptions):
    """How to shrink a model, and how to check the result."""

    dtype: str | None = None
    """The default is float16, unless a budget or a plan chooses a type for each weight."""
    ops: Sequence[str] = ()
    keep: Sequence[str] = ()
    standalone: bool = False
    max_error: float | None = None
    plan: StrPath | None = None
    save_plan: StrPath | None = None
    prune: bool = False
    verify: bool = False
    report: StrPath | None = None
    dry_run: bool = False
    max_size: int | str | None = None
    """In bytes, or as on the command line: "5MB", "12.5%" or "auto"."""
    zipped: bool = False
    min_bits: int | None = None
    slim: bool = False
    no_verify: bool = False
    no_repair: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dtype == "int8":  # which is how ONNX stores the same levels
            object.__setattr__(self, "dtype", "uint8")
        if self.dtype in CODECS.keys() - DTYPES:
            raise UsageError(f"--dtype {self.dtype} is unsafe without samples. Use --max-size.")
        if self.dtype is not None:
            _check_choice("--dtype", self.dtype, DTYPES)
        if self.plan is not None:
            why = "cannot go with --plan, which holds every choice already"
            self.refuse(["dtype", "ops", "keep", "max_error", "max_size", "no_repair"], why)
        self._check_budget()
        if self.no_verify:
            why = "cannot go with --no-verify, which runs nothing"
            self.refuse([*_STARTING_A_CHECK, *FOR_CHECKING], why)
        if self.prune and not self.outputs:
            raise UsageError("--prune needs --outputs, to know what to keep.")
        if self.dtype == "bfloat16":
            why = "is for OpenCV, which cannot load bfloat16. Use --dtype float16"
            self.refuse(["standalone", "config", "opencv", "opencv_python"], why)
            if "opencv" in self.runtimes:
                raise UsageError(f"--runtime opencv {why}.")
        if self.dtype == "float32":
            why = "cannot go with --dtype float32, which narrows nothing"
            self.refuse(["ops", "save_plan"], why)

    @property
    def budget_flag(self) -> str | None:
        """The flag of the budget, if there is one."""
        if self.max_error is not None:
            return "--max-error"
        return None if self.max_size is None else "--max-size"

    @property
    def starts_a_check(self) -> bool:
        """True if a flag asks for a check, which a user's own frozen graph gets only then."""
        return any(map(self.is_given, _STARTING_A_CHECK))

    def _check_budget(self) -> None:
        if self.max_size is None:
            self.refuse(["zipped"], "says how --max-size is counted, so it needs that")
        elif self.max_size != AUTO_SIZE:
            size_in_bytes(self.max_size, whole=1)
        elif self.min_agreement is None and self.tolerance is None:
            raise UsageError("--max-size auto needs a limit to meet, such as --min-agreement 97%.")
        if not (flag := self.budget_flag):
            self.refuse(["min_bits"], "has an effect only with --max-error or --max-size")
            return
        if self.max_error is not None:
            if not 0 < self.max_error < 1:
                raise UsageError("--max-error is a relative error between 0 and 1: 0.01 is 1%.")
            self.refuse(["tolerance"], "cannot go with --max-error, which is the tolerance")
            self.refuse(["max_size"], "cannot go with --max-error. Limit its error by --tolerance")
        if self.min_bits is not None and not 2 <= self.min_bits <= 8:
            raise UsageError("--min-bits is a number from 2 to 8.")
        if self.zipped:
            self.refuse(["min_bits"], "cannot go with --zipped, where zlib decides the bits")
        if not self.samples:
            raise UsageError(f"{flag} needs --samples: real inputs to measure the error on.")
        self.refuse(["dtype"], f"cannot go with {flag}, which picks one for each weight")


def flag_of(name: str) -> str:
    """Returns the command-line flag for a field."""
    if name == "decode_boxes":
        return name
    return f"--{_FLAG_OF_FIELD.get(name, name.replace('_', '-'))}"


def _check_choice(flag: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        hint = did_you_mean(value, choices, cutoff=0.8)
        raise UsageError(f"{flag} {value}: choose from {', '.join(choices)}.{hint}")
