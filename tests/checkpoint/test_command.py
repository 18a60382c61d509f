import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.checkpoint.stock import load, normal
from tests.checkpoint.tables import TESTDATA


def test_the_summary_says_what_became_of_each_role(cli, source, tmp_path):
    outcome = cli("checkpoint", "--input", source, "--output", tmp_path / "out", "--keep", "bias")
    assert (outcome.code, outcome.err) == (0, "")
    lines = [" ".join(line.split()) for line in outcome.out.splitlines()]
    assert lines == [
        f"{source} -> {tmp_path / 'out' / source.name}",
        "1 weight kept float32 (keep) 12 B -> 12 B",
        "1 weight float32 to float16 48 B -> 24 B",
        "1 optimizer tensor copied 48 B -> 48 B",
        "3 other tensors copied 25 B -> 25 B",
        "133 B -> 109 B (82%).",
    ]


def test_the_flags_of_opennmt(cli, source, tmp_path):
    half, full = source.parent / "fp16", tmp_path / "fp32"
    there = ["--model_dir", source.parent, "--output_dir", half, "--target_dtype", "float16"]
    back = ["--checkpoint_path", half / source.name, "--output_dir", full]
    back += ["--target_dtype", "float32", "--source_dtype", "float16"]
    for flags in (there, back):
        outcome = cli("checkpoint", *flags, "--quiet")
        assert (outcome.code, outcome.out, outcome.err) == (0, "", "")
    types = {name: np.asarray(values).dtype for name, values in load(half).items()}
    assert (types["x"], types["optim/x"], types["counter"]) == (np.float16, np.float32, np.int64)
    assert load(full)["x"].dtype == np.float32


def test_a_dry_run_reports_the_same_and_writes_nothing(cli, source, tmp_path):
    flags = ["--input", source, "--output", tmp_path / "out", "--dtype", "int8", "--json"]
    dry = cli("checkpoint", *flags, "--drop-optimizer", "--dry-run").json
    assert not (tmp_path / "out").exists()
    real = cli("checkpoint", *flags, "--drop-optimizer").json
    assert dry == real | {"dry_run": True}
    assert list(real) == [
        *("input", "output", "dtype", "dry_run", "bytes_before", "bytes_after"),
        *("variables", "warnings", "version"),
    ]
    assert real["variables"][-1] == {
        "name": "x",
        "label": None,
        "shape": [4, 3],
        "role": "weight",
        "source_dtype": "float32",
        "storage": "int8",
        "reason": "selected",
        "detail": "a scale for each channel, from its largest magnitude",
        "bytes_before": 48,
        "bytes_after": 24,
    }


def test_warnings_outlast_quiet(cli):
    flags = ["--dtype", "float32", "--dry-run", "--quiet"]
    outcome = cli("checkpoint", "--input", TESTDATA / "named", *flags)
    assert (outcome.code, outcome.out) == (0, "")
    assert outcome.err == "warning: No weight was converted to float32.\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--output OUT", "Name a checkpoint"),
        ("--input IN", "with --output"),
        ("--input IN --output=", "--output is empty"),
        ("--input IN --model_dir IN --output OUT", "--input and --model_dir"),
        ("--input IN --output OUT --output_dir OUT", "--output and --output_dir"),
        ("--input IN --output OUT --dtype int8 --target_dtype int8", "--dtype and --target_dtype"),
        ("--model_dir IN --output OUT", "not a folder"),
        ("--input IN --output OUT --dtype uint8", "invalid choice"),
        ("--input IN --output OUT --per-tensor", "Add --dtype int8"),
        ("--input IN --output OUT --source_dtype float16", "both float16"),
        ("--input IN --output OUT --source_dtype bfloat16", "no bfloat16 weights, only float32"),
    ],
)
def test_senseless_flags_are_refused(cli, source, tmp_path, flags, message):
    paths = {"IN": source, "OUT": tmp_path / "out"}
    outcome = cli("checkpoint", *(paths.get(word, word) for word in flags.split()))
    assert outcome.code == 2 and message in outcome.err
    assert not (tmp_path / "out").exists()


def flip(values):
    stored = values.tobytes()
    return lambda content: content.replace(stored, bytes([stored[0] ^ 1]) + stored[1:])


@pytest.mark.parametrize(
    ("suffix", "damage", "message"),
    [
        (".index", None, "model.ckpt-10.index is missing"),
        (".index", lambda content: content[:-9], "model.ckpt-10.index is damaged"),
        (".index", lambda content: content.replace(b"bias", b"bian"), "index is damaged"),
        (".data-00000-of-00001", None, "00001 is missing"),
        (".data-00000-of-00001", lambda content: content[:-1], "00001 is cut short"),
        (".data-00000-of-00001", flip(normal(4, 3)), "cannot read x ("),
        (".data-00000-of-00001", flip(normal(4, 3, seed=1)), "cannot read optim/x ("),
    ],
)
@pytest.mark.parametrize("extra", [[], ["--dry-run"]])
def test_damage_is_named(cli, source, tmp_path, suffix, damage, message, extra):
    file = Path(f"{source}{suffix}")
    if damage:
        file.write_bytes(damage(file.read_bytes()))
    else:
        file.unlink()
    outcome = cli("checkpoint", "--input", source, "--output", tmp_path / "out", *extra)
    assert outcome.code == 2 and message in outcome.err
    assert not (tmp_path / "out").exists()


def test_a_single_file_that_is_cut_short_is_named(cli, tmp_path):
    file = shutil.copy(TESTDATA / "single_file" / "model.ckpt-7", tmp_path)
    Path(file).write_bytes(Path(file).read_bytes()[:-20])
    outcome = cli("checkpoint", "--input", file, "--dry-run")
    assert outcome.code == 2 and "model.ckpt-7 is damaged" in outcome.err


def test_a_single_file_fails_its_checksum_past_the_first_block(cli, tmp_path):
    import tensorflow as tf

    file, tensors = tmp_path / "model.ckpt", {"a": normal(2**17), "b": normal(5)}
    tf.raw_ops.Save(filename=str(file), tensor_names=list(tensors), data=list(tensors.values()))
    assert cli("checkpoint", "--input", file, "--dry-run").code == 0
    file.write_bytes(flip(tensors["b"])(file.read_bytes()))
    outcome = cli("checkpoint", "--input", file, "--dry-run")
    assert outcome.code == 2 and "cannot read b (" in outcome.err
