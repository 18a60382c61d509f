import itertools
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from graphhalf.checkpoint import writing
from graphhalf.checkpoint.converting import convert_checkpoint
from graphhalf.errors import InputError, OutputError, UsageError
from tests.checkpoint.stock import load, normal, save, snapshot


@pytest.fixture
def earlier_output(source, tmp_path, monkeypatch):
    """A folder with a bfloat16 checkpoint of the source's name, in several shards."""
    with monkeypatch.context() as patch:
        patch.setattr(writing, "_SHARD_BYTES", 40)
        convert_checkpoint(source, tmp_path / "out", dtype="bfloat16")
    assert len(list((tmp_path / "out").glob("*.data-*"))) > 1
    assert load(tmp_path / "out").keys() == load(source).keys()
    return tmp_path / "out"


def test_the_result_is_the_latest_checkpoint_of_a_folder_that_can_move(source, tmp_path):
    before = snapshot(source.parent)
    convert_checkpoint(source, tmp_path / "new" / "out")
    moved = (tmp_path / "new" / "out").rename(tmp_path / "moved")
    assert tf.train.latest_checkpoint(moved) == str(moved / "model.ckpt-10")
    assert snapshot(source.parent) == before


def test_replacing_leaves_no_stale_shard_and_spares_other_files(source, earlier_output, tmp_path):
    other = save(tmp_path / "model.ckpt-100", {"w": normal(2)})
    convert_checkpoint(other, earlier_output, overwrite=True)
    convert_checkpoint(source, earlier_output, overwrite=True)
    assert sorted(path.name for path in earlier_output.iterdir()) == [
        "checkpoint",
        "model.ckpt-10.data-00000-of-00001",
        "model.ckpt-10.index",
        "model.ckpt-100.data-00000-of-00001",
        "model.ckpt-100.index",
    ]
    known = tf.train.get_checkpoint_state(earlier_output).all_model_checkpoint_paths
    assert [Path(path).name for path in known] == ["model.ckpt-100", "model.ckpt-10"]
    assert load(earlier_output)["x"].dtype == np.float16


def test_ctrl_c_at_any_rename_brings_the_old_files_back(source, earlier_output, monkeypatch):
    before, replace = snapshot(earlier_output), Path.replace
    for fatal in range(len(before) + 2):  # the old files leave, and three new ones come
        calls = itertools.count()

        def interrupted(path, target, fatal=fatal, calls=calls):
            if next(calls) == fatal:
                raise KeyboardInterrupt
            return replace(path, target)

        monkeypatch.setattr(Path, "replace", interrupted)
        with pytest.raises(KeyboardInterrupt):
            convert_checkpoint(source, earlier_output)
        assert snapshot(earlier_output) == before


def test_a_write_that_fails_replaces_nothing(source, earlier_output):
    save(source, {"x": normal(2**21)})
    before, limits = snapshot(earlier_output), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(OutputError, match="Nothing was replaced"):
            convert_checkpoint(source, earlier_output)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert snapshot(earlier_output) == before


def test_a_failure_leaves_no_new_folder_behind(source, tmp_path):
    data = Path(f"{source}.data-00000-of-00001")
    data.write_bytes(bytes(data.stat().st_size))
    with pytest.raises(InputError):
        convert_checkpoint(source, tmp_path / "new" / "out")
    assert not (tmp_path / "new").exists()


def test_the_source_is_never_the_output_even_through_links(source, tmp_path):
    (tmp_path / "alias").symlink_to(source.parent)
    (tmp_path / "links").mkdir()
    for file in source.parent.iterdir():
        (tmp_path / "links" / file.name).symlink_to(file)
    for input, output in [("source", "source"), ("source", "alias"), ("links", "source")]:
        with pytest.raises(UsageError, match="holds the source"):
            convert_checkpoint(tmp_path / input, tmp_path / output)


def test_the_output_must_be_a_folder(source, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match="not a folder"):
        convert_checkpoint(source, tmp_path / "file")
    with pytest.raises(OutputError, match="cannot write it"):
        convert_checkpoint(source, tmp_path / "file" / "out")
