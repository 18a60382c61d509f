"""`graphhalf checkpoint`: converting a checkpoint's weights to another type."""

import argparse
from collections import defaultdict
from pathlib import Path
from typing import Any

from graphhalf.checkpoint.converting import DTYPES, convert_checkpoint
from graphhalf.checkpoint.results import CheckpointResult, ConvertedVariable
from graphhalf.cli.arguments import MANY, Parser, add_printing_options
from graphhalf.cli.exit_codes import EXIT_OK
from graphhalf.cli.terminal import Terminal
from graphhalf.errors import UsageError
from graphhalf.support.text import byte_size, counted

_EXAMPLES = """
  graphhalf checkpoint --input run/ --output run-bf16/ --dtype bfloat16
  graphhalf checkpoint --input run/model.ckpt-5000 --output serve/ --dtype int8 --drop-optimizer
  graphhalf checkpoint --input run/ --keep '*/batch_normalization*' --dry-run
  graphhalf checkpoint --model_dir run/ --output_dir run-fp16/ --target_dtype float16"""

_NOUNS = {"weight": "weight", "optimizer": "optimizer tensor", "other": "other tensor"}


def build_parser() -> Parser:
    """Returns the parser for `graphhalf checkpoint`."""
    parser = Parser(
        prog="graphhalf checkpoint",
        usage="%(prog)s --input CKPT --output DIR [--dtype TYPE] [options]",
        description="Convert a checkpoint's weights to another type, and copy its other tensors.",
        examples=_EXAMPLES,
    )
    add = parser.add_argument_group("files").add_argument
    add("--input", metavar="CKPT", help="the checkpoint: its folder, prefix or any of its files")
    add("--output", metavar="DIR", help="the folder to write to")
    add(
        "--overwrite", action="store_true", help="write even if the folder holds another checkpoint"
    )

    add = parser.add_argument_group("what to convert").add_argument
    types: dict[str, Any] = {"metavar": "TYPE", "choices": DTYPES}
    add("--dtype", **types, help="float16 (the default), bfloat16, float32 or int8")
    add("--keep", metavar="GLOB", help="copy the matching variables unchanged", **MANY)
    add(
        "--drop-optimizer",
        action="store_true",
        help="leave out optimizer state, which inference does not need",
    )
    add(
        "--per-tensor",
        action="store_true",
        help="with int8, use one scale per kernel instead of one per channel",
    )

    add = parser.add_argument_group("options of OpenNMT-tf's converter").add_argument
    add("--model_dir", metavar="DIR", help="convert the latest checkpoint of this folder")
    add("--checkpoint_path", metavar="CKPT", help="the same as --input")
    add("--output_dir", metavar="DIR", help="the same as --output")
    add("--target_dtype", **types, help="the same as --dtype")
    add("--source_dtype", **types, help="convert only the weights of this type")

    group = parser.add_argument_group("reporting")
    group.add_argument("--dry-run", action="store_true", help="check and report, but write nothing")
    add_printing_options(group)
    return parser


def run(arguments: argparse.Namespace, terminal: Terminal) -> int:
    """Converts the checkpoint, prints the result, and returns the exit code."""
    source = _one_of(arguments, "input", "model_dir", "checkpoint_path")
    if source is None:
        raise UsageError("Name a checkpoint with --input. See `graphhalf checkpoint --help`.")
    if arguments.model_dir and not Path(source).is_dir():
        raise UsageError(f"--model_dir {source} is not a folder. Name a prefix with --input.")
    with terminal.progress() as progress:
        result = convert_checkpoint(
            source,
            _one_of(arguments, "output", "output_dir"),
            dtype=_one_of(arguments, "dtype", "target_dtype") or "float16",
            source_dtype=arguments.source_dtype,
            keep=arguments.keep,
            drop_optimizer=arguments.drop_optimizer,
            per_tensor=arguments.per_tensor,
            dry_run=arguments.dry_run,
            progress=progress,
            overwrite=arguments.overwrite,
        )
    if arguments.json:
        terminal.json(result)
    _print_summary(result, terminal)
    for warning in result.warnings:
        terminal.warning(warning)
    return EXIT_OK


def _one_of(arguments: argparse.Namespace, *synonyms: str) -> Any:
    given = {name: value for name in synonyms if (value := getattr(arguments, name)) is not None}
    flags = " and ".join(f"--{name}" for name in given)
    if len(given) > 1:
        raise UsageError(f"{flags} choose the same thing. Give only one of them.")
    if "" in given.values():  # as from an unset shell variable; it would mean this folder
        raise UsageError(f"{flags} is empty. Give it a path.")
    return next(iter(given.values()), None)


def _print_summary(result: CheckpointResult, terminal: Terminal) -> None:
    groups: defaultdict[tuple[str, str], list[ConvertedVariable]] = defaultdict(list)
    for variable in sorted(result.variables, key=lambda v: list(_NOUNS).index(v.role)):
        groups[_NOUNS[variable.role], _outcome(variable)].append(variable)
    terminal.line(f"{result.input} -> {result.output or result.dtype}", bold=True)
    terminal.table(
        [
            [
                counted(len(variables), noun),
                outcome,
                byte_size(sum(variable.bytes_before for variable in variables)),
                "->",
                byte_size(sum(variable.bytes_after for variable in variables)),
            ]
            for (noun, outcome), variables in groups.items()
        ],
        right=(2, 4),
    )
    share = f" ({result.bytes_after / result.bytes_before:.0%})" if result.bytes_before else ""
    ending = " Dry run: nothing was written." if result.dry_run else ""
    terminal.line(
        f"{byte_size(result.bytes_before)} -> {byte_size(result.bytes_after)}{share}.{ending}"
    )


def _outcome(variable: ConvertedVariable) -> str:
    if variable.reason == "selected":
        return f"{variable.source_dtype} to {variable.storage}"
    if variable.role != "weight":
        return "copied" if variable.storage else "left out"
    return f"kept {variable.storage} ({variable.reason.replace('_', ' ')})"
