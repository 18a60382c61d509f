"""Building the request of each job from its options."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from graphhalf.core.file_kinds import FileKind
from graphhalf.core.preparation import Preparation
from graphhalf.errors import UsageError
from graphhalf.options import FOR_IMAGES, RUNTIMES, ShrinkOptions, VerifyOptions
from graphhalf.precision.codecs import CODECS, FLOAT16
from graphhalf.request import usage
from graphhalf.request.preparing import plan_options, preparation_for, shrink_preparation
from graphhalf.request.request import ErrorBudget, Request, SizeBudget
from graphhalf.sources.inputs import ModelInput
from graphhalf.support.files import StrPath, as_path
from graphhalf.support.text import split_words

if TYPE_CHECKING:
    from graphhalf.verification.setting_up import CheckSettings

_FEWEST_SAMPLES_FOR_A_BUDGET = 16


def shrink_request(
    model: ModelInput, output: StrPath | None, given: object, *, in_memory: bool = False
) -> Request:
    """Raises UsageError for options that are wrong, or would have no effect on this model."""
    options = usage.checked_options(given, ShrinkOptions)
    path = None if output is None else as_path(output, "output")
    if in_memory:
        options.refuse(["dry_run"], "is for files, and shrink_graph writes no model anyway")
    elif path is None and not options.dry_run:
        raise UsageError("--output is missing. Name the file to write, or add --dry-run.")
    usage.check_shrinking(options, model, target := model.target_for(path))

    stored_plan, check, command = None, None, ""
    if options.plan:
        from graphhalf.planning.planfile import read_plan

        stored_plan = read_plan(Path(options.plan))
    if options.runs_the_model:
        fewest = _FEWEST_SAMPLES_FOR_A_BUDGET if options.budget_flag else 1
        check = _check_settings(options, target, fewest)
    if options.report:
        from graphhalf.request.command import command_line

        command = command_line(model.label, path, options)
    preparation = shrink_preparation(options, model, target, stored_plan)
    return Request(
        preparation=preparation,
        codec=CODECS[options.dtype] if options.dtype else FLOAT16,
        ops=options.ops or (["all"] if options.max_size else []),  # every byte counts then
        keep=options.keep,
        budget=_budget(options, target),
        stored_plan=stored_plan,
        check=check,
        output=path,
        target=target,
        dry_run=options.dry_run,
        files_read=_files_read(options, model, check.found.files if check else ()),
        save_plan=Path(options.save_plan) if options.save_plan else None,
        plan_options=plan_options(preparation) if options.save_plan else {},
        report=Path(options.report) if options.report else None,
        command=command,
    )


def verify_request(
    original: ModelInput, small: ModelInput, given: object
) -> tuple[Preparation, "CheckSettings"]:
    """How to open the original, and how to compare the small model with it."""
    options, kind = usage.checked_options(given, VerifyOptions), small.format.own_kind
    usage.check_files(options, original, kind)
    return preparation_for(options), _check_settings(options, kind, fewest=1)


def inspect_request(
    model: ModelInput, signature: str | None, outputs: Sequence[str]
) -> Preparation:
    """How to open a model that is only described."""
    options = VerifyOptions(signature=signature, outputs=outputs)
    if not model.format.needs_freezing:
        options.refuse(["outputs"], "is for freezing a checkpoint, and this graph is frozen")
    usage.check_files(options, model, model.format.own_kind)
    return preparation_for(options)


def _budget(options: ShrinkOptions, target: FileKind) -> ErrorBudget | SizeBudget | None:
    if options.max_error is not None:
        return ErrorBudget(options.min_bits or 8)
    if options.max_size is None:
        return None
    min_bits = 8 if options.zipped else options.min_bits or 2
    ways = {
        "--slim": not options.slim,
        "--zipped, if it ships compressed": not options.zipped,
        "an --output that ends in .onnx": target.fewest_bits == 8 and not options.zipped,
        "fewer --min-bits": (options.min_bits or 2) > 2,
        "no --ops or --keep": options.keep or {*split_words(options.ops)} - {"all"},
    }
    return SizeBudget(options.max_size, options.zipped, min_bits, [x for x in ways if ways[x]])


def _check_settings(options: VerifyOptions, small: FileKind, fewest: int) -> "CheckSettings":
    from graphhalf.verification.images import Preprocessing
    from graphhalf.verification.sample_files import find_samples, is_image
    from graphhalf.verification.setting_up import CheckSettings

    found = find_samples(options.samples, options.labels)
    steps = Preprocessing(options.scale, options.mean, options.swap_rb, options.std, options.crop)
    if not (has_images := any(map(is_image, found.files))):
        options.refuse(FOR_IMAGES, "applies to images, and --samples has none")
    able = [name for name in RUNTIMES if name in ("opencv", small.runtime)]
    for name in {*options.runtimes} - {*able}:
        raise UsageError(
            f"--runtime {name} cannot run {small.description}. Choose another runtime."
        )
    return CheckSettings(
        samples=options.samples,
        found=found,
        fewest_samples=fewest,
        labels=options.labels,
        steps=steps if has_images else None,
        tolerance=options.error_limit,
        min_agreement=options.min_agreement,
        runtimes=list(dict.fromkeys(options.runtimes or able)),
        required=options.runtimes or (["opencv"] if options.opencv_python else []),
        opencv_pythons=options.opencv_pythons,
    )


def _files_read(
    options: ShrinkOptions, model: ModelInput, samples: Sequence[Path]
) -> dict[Path, str]:
    paths_by_flag: dict[str, Sequence[object]] = {
        "--config": [options.config],
        "--plan": [options.plan],
        "--opencv-python": options.opencv_pythons,
        "--labels": [options.labels],
        "--input": list(model.files()),
        "--samples": samples,
    }
    named = ((path, flag) for flag, paths in paths_by_flag.items() for path in paths)
    return {Path(path): flag for path, flag in named if isinstance(path, str | os.PathLike)}
