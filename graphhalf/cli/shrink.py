"""`graphhalf --input ... --output ...`"""

import argparse
from contextlib import nullcontext

from graphhalf.cli import arguments as shared
from graphhalf.cli.arguments import MANY, Parser, number
from graphhalf.cli.exit_codes import EXIT_CHECK_FAILED, EXIT_OK
from graphhalf.cli.garbage import collecting_no_garbage
from graphhalf.cli.summaries import show_shrink, warn_about
from graphhalf.cli.terminal import Terminal
from graphhalf.jobs.shrink import shrink
from graphhalf.options import ShrinkOptions
from graphhalf.report import wording
from graphhalf.results import CheckFailed
from graphhalf.version import __version__

_EXAMPLES = """
  graphhalf --input model.pb --output model_fp16.pb --ops Conv2D MatMul
  graphhalf --input model.onnx --output small.onnx --max-size 15% --samples photos/ --opencv all"""


def build_parser() -> Parser:
    """Returns the parser for this command's arguments."""
    parser = Parser(
        "graphhalf",
        "graphhalf --input MODEL --output FILE [options], or graphhalf {inspect,verify,checkpoint}",
        "Shrinks a model's weights, and proves that the model still works.",
        _EXAMPLES,
    )
    add = parser.add_argument_group("what to write").add_argument
    add("--input", required=True, metavar="MODEL", help=".pb, .onnx, SavedModel, Keras or .meta")
    add("--output", metavar="FILE", help=".pb for OpenCV up to 5.0, or .onnx for 4.10 to 5.1")
    add(
        "--dtype",
        metavar="TYPE",
        type=str.lower,
        help="float16 (default), uint8, bfloat16 or float32",
    )
    add("--ops", metavar="OP", help="shrink these ops' weights, or all (default: kernels)", **MANY)
    add("--keep", metavar="GLOB", help="leave these weights as they are", **MANY)
    add("--max-error", metavar="X", type=number, help="find the smallest model within this error")
    add("--max-size", metavar="SIZE", help="fit within 5MB, 12.5%% or auto; count it zipped")
    add("--zipped", action="store_true")
    add("--min-bits", metavar="N", type=int, help="the fewest bits that a search may use, from 2")
    add("--prune", action="store_true", help="drop the nodes that --outputs do not need")
    add("--slim", action="store_true", help="prune, fold batch norms and shorten names")
    add("--standalone", action="store_true", help="write a .pb that needs no text graph in OpenCV")
    add("--no-repair", action="store_true", help="do not rewrite the layers that OpenCV gets wrong")
    add("--save-plan", metavar="FILE", help="save each weight's storage as JSON, or replay that")
    add("--plan", metavar="FILE")
    shared.add_model_options(parser.add_argument_group("about the model"))

    checking = parser.add_argument_group("checking")
    checking.add_argument(
        "--verify", action="store_true", help="fail if the error is too large; or skip the check"
    )
    checking.add_argument("--no-verify", action="store_true")
    shared.add_check_options(checking)

    reporting = parser.add_argument_group("reporting")
    reporting.add_argument("--report", metavar="FILE", help="write an HTML page about the result")
    reporting.add_argument(
        "--dry-run", action="store_true", help="do everything but write the model"
    )
    shared.add_printing_options(reporting, has_details=True)
    reporting.add_argument(
        "--version", action="version", version=f"graphhalf {__version__}", help="print the version"
    )
    return parser


def run(arguments: argparse.Namespace, terminal: Terminal) -> int:
    """Runs the job, prints its result, and returns the exit code."""
    options, failure = shared.options_from(arguments, ShrinkOptions, terminal), None
    files = filter(None, (arguments.input, arguments.output))
    runs_the_model = options.starts_a_check or (options.slim and not options.no_verify)
    is_plain = all(name.endswith((".pb", ".pbtxt")) for name in files) and not runs_the_model
    is_plain |= options.no_verify and arguments.input.endswith(".onnx")
    try:
        with (
            terminal.progress() as progress,
            collecting_no_garbage() if is_plain else nullcontext(),
        ):
            result = shrink(arguments.input, arguments.output, options, progress)
    except CheckFailed as error:
        result, failure = error.result, error

    for warning in result.warnings:
        terminal.warning(warning)
    if result.verification:
        warn_about(result.verification, terminal)
    if terminal.quiet and not arguments.json and result.written:
        # Even a quiet run must say that OpenCV fails on the file.
        failing = [x for x in result.opencv if x.version or result.opencv_line is None]
        for line in wording.release_problems(failing):
            terminal.warning(line)
    if arguments.json:
        terminal.json(result)
    if result.verification or not failure:  # a size that is out of reach needs only its error
        show_shrink(result, terminal, failed=failure is not None, verbose=arguments.verbose)
    if failure:
        terminal.error(str(failure))
    return EXIT_CHECK_FAILED if failure else EXIT_OK
