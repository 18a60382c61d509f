import shutil

import pytest

from graphhalf.checkpoint.locating import find_prefix, is_checkpoint
from graphhalf.errors import InputError
from tests.checkpoint.tables import TESTDATA


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(TESTDATA / "named", tmp_path / "run [1] é")


@pytest.mark.parametrize(
    "name",
    ["", "checkpoint", "model.ckpt-7", "model.ckpt-7.index", "model.ckpt-7.data-00000-of-00001"],
)
def test_any_path_into_a_checkpoint_finds_its_prefix(folder, name):
    assert find_prefix(folder / name) == folder / "model.ckpt-7"
    assert is_checkpoint(folder / name)


def test_a_meta_file_leads_to_its_checkpoint_but_counts_as_a_model(folder):
    meta = folder / "model.ckpt-7.meta"
    meta.write_bytes(b"graph")
    assert find_prefix(meta) == folder / "model.ckpt-7"
    assert not is_checkpoint(meta)
    with pytest.raises(InputError, match="no checkpoint beside it"):
        find_prefix(meta.rename(folder / "other.meta"))


def test_a_saved_model_leads_to_its_variables_but_counts_as_a_model(tmp_path):
    (tmp_path / "saved_model.pb").touch()
    (tmp_path / "variables").mkdir()
    (tmp_path / "variables" / "variables.index").touch()
    assert find_prefix(tmp_path) == tmp_path / "variables" / "variables"
    assert not is_checkpoint(tmp_path)
    assert not is_checkpoint(tmp_path / "saved_model.pb")


def test_a_single_file_is_known_by_its_content(tmp_path):
    file = shutil.copy(TESTDATA / "single_file" / "model.ckpt-7", tmp_path / "weights")
    assert find_prefix(file) == find_prefix(tmp_path) == file
    assert is_checkpoint(file)


def test_a_damaged_checkpoint_is_still_one(folder, tmp_path):
    (folder / "model.ckpt-7.index").unlink()
    (tmp_path / "old.ckpt").write_bytes(b"cut short")
    assert is_checkpoint(folder / "model.ckpt-7")
    assert is_checkpoint(tmp_path / "old.ckpt")


def test_a_copied_folder_is_not_followed_back_to_the_original(folder):
    original = (TESTDATA / "named" / "model.ckpt-7").as_posix()
    (folder / "checkpoint").write_text(f'model_checkpoint_path: "{original}"')
    assert find_prefix(folder) == folder / "model.ckpt-7"


def test_only_the_state_file_says_which_of_several_is_the_latest(folder):
    (folder / "model.ckpt-9.index").touch()
    assert find_prefix(folder).name == "model.ckpt-7"
    (folder / "checkpoint").unlink()
    with pytest.raises(InputError, match=r"several checkpoints.*model.ckpt-7, model.ckpt-9"):
        find_prefix(folder)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (b'model_checkpoint_path: "model.ckpt-9"', "model.ckpt-9.*not there.*model.ckpt-7"),
        (b'model_checkpoint_path: "a\\000b/c"', "not there"),
        (b"{{{", "does not name the latest"),
        (b"\xff", "does not name the latest"),
    ],
)
def test_no_other_checkpoint_stands_in_for_the_latest(folder, state, message):
    (folder / "checkpoint").write_bytes(state)
    with pytest.raises(InputError, match=message):
        find_prefix(folder)


def test_a_checkpoint_saved_to_a_bare_folder_is_explained(tmp_path):
    (tmp_path / ".index").touch()
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "."')
    with pytest.raises(InputError, match="without a name"):
        find_prefix(tmp_path)


def test_what_is_no_checkpoint_is_refused(folder, tmp_path):
    (tmp_path / "model.pb").write_bytes(bytes(100))
    for path, message in [
        (tmp_path, "holds no checkpoint"),
        (tmp_path / "model.pb", "is no checkpoint"),
        (tmp_path / "absent" / "model", "no such checkpoint"),
        (folder / "model.ckpt", "Did you mean model.ckpt-7"),
    ]:
        assert not is_checkpoint(path)
        with pytest.raises(InputError, match=message):
            find_prefix(path)
