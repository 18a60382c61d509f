"""`graphhalf verify ORIGINAL SMALL`"""

import argparse

from graphhalf.cli import arguments as shared
from graphhalf.cli.arguments import Parser
from graphhalf.cli.exit_codes import EXIT_CHECK_FAILED, EXIT_OK
from graphhalf.cli.summaries import show_verification, warn_about
from graphhalf.cli.terminal import Terminal
from graphhalf.jobs.verify import verify
from graphhalf.options import VerifyOptions

_EXAMPLES = """
  graphhalf verify model.pb model_fp16.pb
  graphhalf verify model.pb model_fp16.pb --samples photos/ --scale 1/255 --swap-rb
  graphhalf verify model.keras model.onnx --opencv 4.10 5.1"""


def build_parser() -> Parser:
    """Returns the parser for this command's arguments."""
    parser = Parser(
        "graphhalf verify",
        "graphhalf verify ORIGINAL SMALL [options]",
        "Runs both models on the same inputs, in each runtime that is installed.\n"
        "Exits with 0 on a pass, 1 on a failure, and 2 if no check could be run.",
        _EXAMPLES,
    )
    models = parser.add_argument_group("the models")
    models.add_argument("original", metavar="ORIGINAL", help="any model that --input takes")
    models.add_argument("small", metavar="SMALL", help="the .pb or .onnx made from it")
    shared.add_model_options(models)
    shared.add_check_options(parser.add_argument_group("checking"))
    shared.add_printing_options(parser.add_argument_group("reporting"))
    return parser


def run(arguments: argparse.Namespace, terminal: Terminal) -> int:
    """Runs the job, prints its result, and returns the exit code."""
    options = shared.options_from(arguments, VerifyOptions, terminal)
    with terminal.progress() as progress:
        result = verify(arguments.original, arguments.small, options, progress)
    warn_about(result, terminal)
    if arguments.json:
        terminal.json(result)
    show_verification(result, terminal)
    if not result.passed:
        terminal.error(f"{arguments.small} failed the check.")
    return EXIT_OK if result.passed else EXIT_CHECK_FAILED
