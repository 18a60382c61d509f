"""Building the request of each job from its options."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from graphhalf.core.file_kinds import FileKind
from graphhalf.core.preparation import Preparation
from graphhalf.errors import UsageError
from graphhalf.options import AUTO_SIZE, FOR_IMAGES, ShrinkOptions, VerifyOptions
from graphhalf.precision.codecs import CODECS, FLOAT16
from graphhalf.request import usage
from graphhalf.request.preparing import plan_options, preparation_for, shrink_preparation
from graphhalf.request.request import ErrorBudget, Request, SizeBudget
from graphhalf.sources.inputs import ModelInput
from graphhalf.support.files import StrPath, as_path
from graphhalf.support.lazy import Lazy
from graphhalf.support.text import split_words

if TYPE_CHECKING:
    from graphhalf.verification.setting_up import CheckSettings

_FEWEST_SAMPLES_FOR_A_BUDGET = 16
_NOT_CHECKED = {
    False: "Nothing was run. --verify would check the result.",
    True: "Nothing was run, because of --no-verify.",
}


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
    is_checked_by_default = model.may_be_rewritten_for(target) or options.slim
    if options.starts_a_check or (is_checked_by_default and not options.no_verify):
        check = _shrink_check_settings(options, target)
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
        not_checked=None if check else _NOT_CHECKED[options.no_verify],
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
    """Returns how to open the original, and how to compare the small model with it."""
    options, kind = usage.checked_options(given, VerifyOptions), small.format.own_kind
    usage.check_files(options, original, kind)
    return preparation_for(options), _check_settings(options, kind)


def inspect_request(
    model: ModelInput, signature: str | None, outputs: Sequence[str]
) -> Preparation:
    """Returns how to open a model that is only described."""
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
        "--zipped if it ships compressed": not options.zipped,
        "an --output that ends in .onnx": target.fewest_bits == 8 and not options.zipped,
        "fewer --min-bits": (options.min_bits or 2) > 2,
        "no --ops or --keep": options.keep or {*split_words(options.ops)} - {"all"},
    }
    size = None if options.max_size == AUTO_SIZE else options.max_size
    return SizeBudget(size, options.zipped, min_bits, [x for x in ways if ways[x]])


def _shrink_check_settings(options: ShrinkOptions, target: FileKind) -> "CheckSettings":
    limits = ("verify", "samples", "tolerance", "min_agreement", "max_error", "max_size")
    return replace(
        _check_settings(options, target),
        fewest_samples=_FEWEST_SAMPLES_FOR_A_BUDGET if options.budget_flag else 1,
        is_strict=any(map(options.is_given, limits)) or isinstance(options.samples, Lazy),
        tolerance=options.max_error or options.tolerance,
        has_size_budget=options.max_size is not None,
        draws_samples=bool(options.report),
    )


def _check_settings(options: VerifyOptions, small: FileKind) -> "CheckSettings":
    from graphhalf.verification.images import Preprocessing
    from graphhalf.verification.sample_files import find_samples, is_image
    from graphhalf.verification.setting_up import CheckSettings

    found = find_samples(options.samples, options.labels)
    steps = Preprocessing(options.scale, options.mean, options.swap_rb, options.std, options.crop)
    if not (has_images := any(map(is_image, found.files))):
        options.refuse(FOR_IMAGES, "applies to images, and --samples has none")
    for name in {*options.runtimes} - {"opencv", small.runtime}:
        raise UsageError(
            f"--runtime {name} cannot run {small.description}. Choose another runtime."
        )
    named = (small.opencv_releases if word == "all" else [word] for word in options.opencv)
    return CheckSettings(
        samples=options.samples,
        found=found,
        fewest_samples=1,
        labels=options.labels,
        steps=steps if has_images else None,
        is_strict=True,
        tolerance=options.tolerance,
        has_size_budget=False,
        min_agreement=options.min_agreement,
        task="detect" if options.decode_boxes else options.task,
        decode_boxes=options.decode_boxes,
        own_runtime=small.runtime,
        runtimes=options.runtimes,
        opencv_releases=list(dict.fromkeys(release for each in named for release in each)),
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
