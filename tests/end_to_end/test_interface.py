"""What programs rely on. These lists may grow, and must never lose or reorder an entry."""

import importlib
import inspect
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pytest

import graphhalf
from tests.conftest import DIGIT_IMAGES, DIGITS, ROOT, TESTDATA

FUNCTIONS = {
    "as_data": "result",
    "convert_checkpoint": (
        "input output dtype source_dtype keep drop_optimizer per_tensor dry_run progress overwrite"
    ),
    "inspect": "model signature outputs opencv opencv_python progress",
    "list_variables": "path",
    "load_tensor": "model name signature outputs",
    "load_variable": "path name",
    "restore_checkpoint": "path target allow_missing",
    "restore_on_create": "path",
    "shrink": "input output options progress",
    "shrink_graph": "graph_def options progress",
    "verify": "original small options progress",
}
ERRORS = "CheckFailed GraphhalfError InputError MissingExtraError OutputError RunError UsageError"
RESULTS = "CheckpointResult Inspection RestoreStatus ShrinkResult Variable Verification"
VERIFY_OPTIONS = (
    "config signature inputs outputs input_shapes samples scale mean swap_rb tolerance runtimes "
    "opencv_python set_inputs std crop labels min_agreement opencv task decode_boxes"
)
CLASSES = {
    "VerifyOptions": VERIFY_OPTIONS,
    "ShrinkOptions": (
        f"{VERIFY_OPTIONS} dtype ops keep standalone max_error plan save_plan prune verify report "
        "dry_run max_size zipped min_bits slim no_verify no_repair"
    ),
    "ShrunkGraph": "graph_def text_graph result",
}
VERIFY_FLAGS = (
    "config signature inputs outputs input-shape samples scale mean swap-rb tolerance runtime "
    "opencv-python set-input json quiet help std crop labels min-agreement opencv task"
)
FLAGS = {
    "shrink": (
        f"{VERIFY_FLAGS} input output standalone dtype max-error ops keep prune save-plan plan "
        "verify report dry-run version max-size zipped min-bits slim no-verify no-repair verbose"
    ),
    "verify": VERIFY_FLAGS,
    "inspect": "tensor signature outputs json quiet help opencv opencv-python",
    "checkpoint": (
        "input output dtype keep drop-optimizer per-tensor model_dir checkpoint_path output_dir "
        "target_dtype source_dtype overwrite dry-run json quiet help"
    ),
}
KEYS = {
    "shrink": (
        "input input_format output written dtype bytes_before bytes_after weights further_savings "
        "text_graph opencv_line notes warnings budget verification opencv_releases version "
        "zipped_bytes preprocessing slim_saving bytes_to_ship data_file opencv repairs not_checked"
    ),
    "shrink.opencv": "release state version node problem remedy",
    "shrink.weights": (
        "name shape ops storage reason detail bytes_before bytes_after min max rounding_error bits"
    ),
    "shrink.further_savings": "ops bytes",
    "shrink.budget": "max_error chosen curve max_bytes zipped",
    "shrink.budget.curve": "bytes error agreement",
    "verify": (
        "passed tolerance samples random_input runtimes blame warnings first_wrong_layer version "
        "min_agreement opencv preparation_error"
    ),
    "verify.runtimes": "runtime status version reference outputs problem",
    "verify.runtimes.outputs": (
        "name passed relative_error max_abs_error top1_agreement problem agreement accuracy "
        "most_changed group_error worst_group task evidence boxes masks cosines psnr"
    ),
    "verify.runtimes.outputs.accuracy": "samples before after margin",
    "verify.runtimes.outputs.most_changed": "sample error class_before class_after agreement",
    "inspect": (
        "input input_format bytes nodes inputs outputs ops bytes_by_part weights sizes "
        "sizes_with_ops_all opencv_missing_ops opencv_releases opencv_notes version opencv "
        "verification"
    ),
    "inspect.inputs": "name dtype shape",
    "inspect.weights": "name shape bytes ops min max float16_risk",
    "inspect.sizes": "float32 float16 bfloat16 uint8",
    "tensor": "name dtype shape values version",
    "listing": "input input_format variables version",
    "listing.variables": "name dtype shape bytes role slices label",
    "checkpoint": "input output dtype dry_run bytes_before bytes_after variables warnings version",
    "checkpoint.variables": (
        "name label shape role source_dtype storage reason detail bytes_before bytes_after"
    ),
}
DOCS = "".join(page.read_text() for page in sorted((ROOT / "docs").glob("*.md")))


def test_the_public_names():
    assert set(graphhalf.__all__) == {*FUNCTIONS, *CLASSES, *ERRORS.split(), *RESULTS.split()}
    for name in graphhalf.__all__:
        assert getattr(graphhalf, name).__name__ == name and f"`{name}" in DOCS
    for name, parameters in FUNCTIONS.items():
        assert list(inspect.signature(getattr(graphhalf, name)).parameters) == parameters.split()
    for name, names in CLASSES.items():
        assert [field.name for field in fields(getattr(graphhalf, name))] == names.split()
    assert all(issubclass(getattr(graphhalf, e), graphhalf.GraphhalfError) for e in ERRORS.split())


@pytest.mark.parametrize("command", FLAGS)
def test_the_flags(command):
    parser = importlib.import_module(f"graphhalf.cli.{command}").build_parser()
    flags = {flag[2:] for flag in parser._option_string_actions if flag.startswith("--")}
    assert flags == set(FLAGS[command].split())
    assert all(f"--{flag}" in DOCS for flag in flags - {"help"})
    assert len(parser.format_help().splitlines()) <= 48


def test_the_json_keys(cli, tmp_path):
    np.save(tmp_path / "x.npy", np.load(DIGIT_IMAGES)[:8])
    np.save(tmp_path / "y.npy", np.arange(8))
    small, checkpoint = tmp_path / "small.pb", TESTDATA / "checkpoint" / "named"
    budget = ["--max-error", "0.1", "--samples", tmp_path / "x.npy", "--ops", "MatMul"]
    commands = {
        "shrink": ["--input", DIGITS, "--output", small, *budget],
        "verify": ["verify", DIGITS, small, *budget[2:4], "--labels", tmp_path / "y.npy"],
        "inspect": ["inspect", DIGITS],
        "tensor": ["inspect", DIGITS, "--tensor", "logits/bias"],
        "listing": ["inspect", checkpoint],
        "checkpoint": ["checkpoint", "--input", checkpoint, "--dry-run"],
    }
    printed = {name: cli(*words, "--json").json for name, words in commands.items()}
    for path, keys in KEYS.items():
        data = printed
        for step in path.split("."):
            data = data[step][0] if isinstance(data[step], list) else data[step]
        assert list(data) == keys.split(), path
        assert all(f"`{key}`" in DOCS for key in data), path


def run_without(packages, *words):
    """As in an environment that lacks them: any attempt to import one fails."""
    script = (
        "import sys, importlib.machinery as m; find = m.PathFinder.find_spec;"
        f"m.PathFinder.find_spec = lambda name, *a: None if name in {packages} else find(name, *a);"
        "from graphhalf.cli.main import run; run()"
    )
    return subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)


OPTIONAL = ["tensorflow", "keras", "cv2", "onnx", "onnxruntime", "tf2onnx", "numkong"]


@pytest.mark.parametrize("dtype", ["float16", "uint8"])
def test_the_main_job_needs_no_extra_and_gives_the_same_bytes(tmp_path, dtype):
    bare, full = tmp_path / "bare.pb", tmp_path / "full.pb"
    assert not run_without(
        OPTIONAL, "--input", DIGITS, "--output", bare, "--dtype", dtype
    ).returncode
    graphhalf.shrink(DIGITS, full, graphhalf.ShrinkOptions(dtype=dtype))
    for suffix in (".pb", ".pbtxt"):
        assert bare.with_suffix(suffix).read_bytes() == full.with_suffix(suffix).read_bytes()


def test_no_job_on_a_frozen_graph_and_no_module_but_onnxs_imports_a_runtime(tmp_path):
    script = f"""
import importlib, pkgutil, sys, graphhalf
for module in pkgutil.walk_packages(graphhalf.__path__, "graphhalf."):
    if not any(part in module.name for part in ("__main__", ".onnx", ".export.")):
        importlib.import_module(module.name)
graphhalf.inspect(sys.argv[1])
options = graphhalf.ShrinkOptions(dtype="uint8", report=sys.argv[2] + ".html")
graphhalf.shrink(*sys.argv[1:], options)
print(set(sys.modules) & set({OPTIONAL[:-1]}))
"""
    command = [sys.executable, "-c", script, DIGITS, tmp_path / "small.pb"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize(
    ("words", "extra"),
    [
        ("--input {model} --output {out}.pb --verify", "tensorflow"),
        ("--input {model} --output {out}.pb --max-error 0.1 --samples {images}", "tensorflow"),
        ("--input {model} --output {out}.onnx", "tensorflow,onnx"),
        ("--input {out}.h5 --output {out}.pb", "tensorflow"),
        ("verify {model} {model} --runtime opencv", "opencv"),
        ("checkpoint --input {checkpoint} --output {out}", "tensorflow"),
    ],
)
def test_a_missing_extra_gives_its_install_command(tmp_path, words, extra):
    (tmp_path / "out.h5").write_bytes(b"\x89HDF\r\n")
    places = {"model": DIGITS, "images": DIGIT_IMAGES, "out": tmp_path / "out"}
    places["checkpoint"] = TESTDATA / "checkpoint" / "named"
    done = run_without(OPTIONAL, *(word.format(**places) for word in words.split()))
    assert done.returncode == 2 and f'pip install ".[{extra}]"' in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["out.h5"]
