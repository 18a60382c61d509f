"""`graphhalf inspect MODEL`"""

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from graphhalf.checkpoint.listing import Variable, list_variables, load_variable
from graphhalf.cli.arguments import MANY, Parser, add_opencv_options, add_printing_options
from graphhalf.cli.exit_codes import EXIT_CHECK_FAILED, EXIT_OK
from graphhalf.cli.terminal import Terminal
from graphhalf.errors import UsageError
from graphhalf.jobs.inspect import inspect, load_tensor
from graphhalf.precision.floats import Array
from graphhalf.report import wording
from graphhalf.results import Inspection
from graphhalf.sources.detect import Format, identify
from graphhalf.support.text import byte_size, counted, listed, shape_text
from graphhalf.version import __version__

_EXAMPLES = """
  graphhalf inspect model.pb
  graphhalf inspect model.pb --tensor conv1/weights
  graphhalf inspect checkpoints/ --json"""
_MOST_WEIGHTS, _MOST_OPS, _MOST_OUTPUTS = 10, 12, 12


def build_parser() -> Parser:
    """Returns the parser for this command's arguments."""
    parser = Parser(
        "graphhalf inspect",
        "graphhalf inspect MODEL [options]",
        "Shows what a model or a checkpoint holds, and what shrinking would save.",
        _EXAMPLES,
    )
    group = parser.add_argument_group("options")
    add = group.add_argument
    add("model", metavar="MODEL", help="any model that --input takes, or a checkpoint")
    add("--tensor", metavar="NAME", help="print one tensor's values")
    add("--signature", metavar="KEY", help="of a SavedModel (default: serving_default)")
    add("--outputs", metavar="NODE", help="freeze a checkpoint's .meta up to these", **MANY)
    add_opencv_options(group)
    add_printing_options(group)
    return parser


def run(arguments: argparse.Namespace, terminal: Terminal) -> int:
    """Runs the job, prints its result, and returns the exit code."""
    path, name = Path(arguments.model), arguments.tensor
    freezing = {"signature": arguments.signature, "outputs": arguments.outputs}
    lists_variables = not arguments.outputs and identify(path).is_checkpoint
    if lists_variables and arguments.signature:
        raise UsageError(f"--signature is for a SavedModel, and {path} is a checkpoint.")

    releases = {"opencv": arguments.opencv, "opencv_python": arguments.opencv_python}
    if any(releases.values()) and (lists_variables or name is not None):
        raise UsageError("A check in OpenCV is for a whole model, not a tensor or a checkpoint.")

    data: object
    if name is not None:
        values = (
            load_variable(path, name) if lists_variables else load_tensor(path, name, **freezing)
        )
        _show_tensor(name, values, terminal)
        data = {"name": name, "dtype": values.dtype.name, "shape": values.shape, "values": values}
    elif lists_variables:
        variables = list_variables(path)
        _show_variables(path, variables, terminal)
        data = {"input": path, "input_format": "checkpoint", "variables": variables}
    else:
        with terminal.progress() as progress:
            data = inspect(path, **freezing, **releases, progress=progress)
        _show_model(data, terminal)
    if arguments.json:
        terminal.json({**data, "version": __version__} if isinstance(data, dict) else data)
    if isinstance(data, Inspection) and data.verification and not data.verification.passed:
        terminal.error(f"{path} failed the check, as float16.")
        return EXIT_CHECK_FAILED
    return EXIT_OK


def _show_tensor(name: str, values: Array, terminal: Terminal) -> None:
    terminal.line(f"{name}: {values.dtype.name}, {shape_text(values.shape)}", bold=True)
    if values.dtype.kind in "fiu" and values.size:
        terminal.line(f"from {values.min():.6g} to {values.max():.6g}")
    for line in np.array2string(values, max_line_width=100).split("\n"):
        terminal.line(line)


def _show_variables(path: Path, variables: Sequence[Variable], terminal: Terminal) -> None:
    by_role: Counter[str] = Counter()
    for variable in variables:
        by_role[variable.role] += variable.bytes
    total = f"{counted(len(variables), 'tensor')}, {byte_size(by_role.total())}"
    terminal.line(f"{path}: checkpoint, {total}", bold=True)
    rows = [
        [v.dtype, shape_text(v.shape), byte_size(v.bytes), v.role, _title(v)] for v in variables
    ]
    terminal.table([["type", "shape", "size", "role", "name"], *rows], right=[2])
    terminal.line(", ".join(f"{role} {byte_size(size)}" for role, size in by_role.most_common()))


def _title(variable: Variable) -> str:
    has_label = variable.label and variable.label != variable.name
    return f"{variable.name} ({variable.label})" if has_label else variable.name


def _show_model(model: Inspection, terminal: Terminal) -> None:
    def section(title: str) -> None:
        terminal.line()
        terminal.line(title, bold=True)

    size, nodes = byte_size(model.bytes), counted(model.nodes, "node")
    terminal.line(f"{model.input}: {model.input_format}, {size}, {nodes}", bold=True)
    inputs = [["input", f"{x.name}  {x.dtype}, {shape_text(x.shape)}"] for x in model.inputs]
    ops = [f"{op} {count:,}" for op, count in model.ops.items()]
    terminal.table(
        [
            *inputs,
            ["outputs", listed(model.outputs, _MOST_OUTPUTS)],
            ["ops", listed(ops, _MOST_OPS)],
        ]
    )

    section("Where the bytes are")
    parts = model.bytes_by_part.items()
    terminal.table(
        [[part, byte_size(n), f"{n / model.bytes:.0%}"] for part, n in parts], right=[1, 2]
    )

    if model.weights:
        section("Largest weights")
        rows = [
            [byte_size(w.bytes), shape_text(w.shape), f"{w.min:.3g} to {w.max:.3g}", w.name]
            for w in model.weights[:_MOST_WEIGHTS]
        ]
        terminal.table(rows, right=[0])
        risky = [weight for weight in model.weights if weight.float16_risk]
        section(f"At risk in float16: {counted(len(risky), 'weight') if risky else 'none'}")
        terminal.table([[f"{w.name}: {w.float16_risk}"] for w in risky[:_MOST_WEIGHTS]])

    section("Size after shrinking")
    rows = [
        [dtype, *(f"{byte_size(n)} ({n / model.bytes:.0%})" for n in (size, with_all))]
        for (dtype, size), with_all in zip(
            model.sizes.items(), model.sizes_with_ops_all.values(), strict=True
        )
    ]
    terminal.table([["--dtype", "kernels", "--ops all"], *rows], right=[1, 2])

    section(f"In OpenCV, as a float16 {Format(model.input_format).own_kind.suffix}")
    if model.opencv_missing_ops:
        missing = listed(model.opencv_missing_ops, _MOST_OPS)
        terminal.line(f"OpenCV's TensorFlow importer lacks {missing}.")
    for note in (wording.opencv_states(model.opencv), *model.opencv_notes):
        terminal.line(note)
