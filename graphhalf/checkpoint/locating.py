"""Finding a checkpoint's prefix from any path that a user gives, and its files from the prefix."""

import os
import re
from pathlib import Path
from typing import Any

from graphhalf.checkpoint import limits
from graphhalf.checkpoint.footer import is_table
from graphhalf.errors import InputError, did_you_mean, gist
from graphhalf.support.files import decode_text
from graphhalf.support.text import listed

STATE_FILE = "checkpoint"

_BUNDLE_SUFFIX = re.compile(r"\.(index|data-\d{5}-of-\d{5})$")
# The old format has no index file. TensorFlow names its shards by a pattern, with "?????".
_OLD_SHARD_SUFFIX = re.compile(r"-(\d{5}|\?{5})-of-(\d{5})$")
_CUSTOMARY_NAME = re.compile(r"\.ckpt(-\d+)?$")


def find_prefix(path: Path) -> Path:
    """Returns the prefix that TensorFlow would restore from. For a folder, that of its latest."""
    try:
        if os.path.lexists(index_file(path)):
            return path
        if path.is_dir():
            return _latest_in(path)
        if path.name == STATE_FILE and path.is_file() and not _is_old_format(path):
            return _latest_in(path.parent)
        return _named_by(path)
    except OSError as error:
        raise InputError(
            f"{path}: cannot read it ({error.strerror or error}). Check the path and permissions."
        ) from error


def is_checkpoint(path: Path) -> bool:
    """Returns whether `path` names a checkpoint, even a damaged one.

    A SavedModel and a `.meta` file count as models instead.
    """
    try:
        if path.is_dir():
            return not is_saved_model(path) and (
                (path / STATE_FILE).is_file() or bool(prefixes_in(path))
            )
        if path.is_file():
            return path.name == STATE_FILE or _prefix_of(path) is not None
        return _find_beside(path) is not None
    except OSError:
        return False


def index_file(prefix: Path) -> Path:
    """Returns the path of a checkpoint's index."""
    return Path(f"{prefix}.index")


def data_file(prefix: Path, shard: int, shards: int) -> Path:
    """Returns the path of one of a checkpoint's data files."""
    return Path(f"{prefix}.data-{shard:05}-of-{shards:05}")


def bundle_files(prefix: Path) -> list[Path]:
    """Returns the index and every data file that has the prefix, including stale ones."""
    return sorted(
        path
        for path in prefix.parent.iterdir()
        if path.name.startswith(prefix.name) and _BUNDLE_SUFFIX.match(path.name, len(prefix.name))
    )


def checkpoint_files(path: Path) -> list[Path]:
    """Returns the paths that may belong to a checkpoint, with its graph and `checkpoint` file."""
    prefix = find_prefix(path)
    states = [folder / STATE_FILE for folder in (path, path.parent, prefix.parent)]
    return [*bundle_files(prefix), *old_format_files(prefix), meta_file(prefix), *states]


def meta_file(prefix: Path) -> Path:
    """Returns the path of a checkpoint's `.meta` graph."""
    return prefix.with_name(f"{name_with_step(prefix)}.meta")


def old_format_files(prefix: Path) -> list[Path]:
    """Returns the files that an old-format checkpoint should have."""
    if sharded := _OLD_SHARD_SUFFIX.search(prefix.name):
        stem, shards = prefix.parent / name_with_step(prefix), int(sharded[2])
        return [Path(f"{stem}-{shard:05}-of-{shards:05}") for shard in range(shards)]
    return [prefix]


def name_with_step(prefix: Path) -> str:
    """Returns the checkpoint's name with its step, but without a pattern for shards."""
    return _OLD_SHARD_SUFFIX.sub("", prefix.name)


def read_state(folder: Path) -> Any:
    """Reads the folder's `checkpoint` file, which names the latest.

    Without one the state is empty.
    """
    from google.protobuf import text_format  # slow, and every job asks `is_checkpoint`

    from graphhalf.checkpoint.schema import MESSAGES

    path, state = folder / STATE_FILE, MESSAGES["CheckpointState"]()
    if not path.is_file():
        return state
    try:
        if path.stat().st_size > limits.STATE_FILE_BYTES:
            raise ValueError("it is too large")
        return text_format.Parse(decode_text(path.read_bytes()), state)
    except (ValueError, text_format.ParseError) as error:
        raise InputError(
            f"{path} does not name the latest checkpoint ({gist(error, 120)}). "
            "Correct or remove it, or name the checkpoint itself."
        ) from error


def _latest_in(folder: Path) -> Path:
    if is_saved_model(folder):
        if not (folder / "variables").is_dir():
            raise InputError(
                f"{folder} has no `variables` folder, which holds a SavedModel's weights. "
                "Copy the whole of the model's folder, not saved_model.pb alone."
            )
        return _named_by(folder / "variables" / "variables")
    found = prefixes_in(folder)
    if not found and (folder / ".index").is_file():
        raise InputError(
            f"{folder} holds a checkpoint without a name. Rename .index and each .data file to "
            "start with the same word, such as model.index, and try again."
        )
    choices = listed([name_with_step(prefix) for prefix in found])
    if latest := read_state(folder).model_checkpoint_path:
        # A copied folder still names the original, so a checkpoint of that name here comes first.
        here = folder / re.split(r"[/\\]", latest)[-1]
        if prefix := _find_beside(here) or _find_beside(folder / latest):
            return prefix
        remedy = f"Name one that is: {choices}." if found else "Copy its files here."
        raise InputError(
            f"{folder / STATE_FILE} names {latest} as the latest checkpoint, which is not there. "
            f"{remedy}"
        )
    if len(found) > 1:
        raise InputError(
            f"{folder} holds several checkpoints, and no `checkpoint` file to say which is the "
            f"latest. Name one of them: {choices}."
        )
    if not found:
        raise InputError(f"{folder} holds no checkpoint. Name a folder with an .index file in it.")
    return found[0]


def _named_by(path: Path) -> Path:
    prefix = _prefix_of(path) if path.is_file() else _find_beside(path)
    if prefix:
        return prefix
    if path.suffix == ".meta" and path.is_file():
        if prefix := _find_beside(path.with_suffix("")):
            return prefix
        raise InputError(
            f"{path} has no checkpoint beside it. Put its .index and .data files in that folder."
        )
    if path.exists():
        raise InputError(
            f"{path} is no checkpoint, or is cut short. Name a checkpoint's folder, its prefix "
            "or its .index file."
        )
    near = did_you_mean(path.name, map(name_with_step, prefixes_in(path.parent)))
    raise InputError(f"{path}: there is no such checkpoint. Check the path.{near}")


def _find_beside(prefix: Path) -> Path | None:
    """Returns the checkpoint of that name, if any of its files exists."""
    names = (prefix.name, name_with_step(prefix))
    found = prefixes_in(prefix.parent, starting=names[1])
    return next((other for other in found if name_with_step(other) in names), None)


def prefixes_in(folder: Path, starting: str = "") -> list[Path]:
    """Returns the checkpoints that have a file in the folder, whose name begins with `starting`."""
    if not os.path.isdir(folder):  # noqa: PTH112 - it also takes a name that no file can have
        return []
    files = (path for path in folder.iterdir() if path.name.startswith(starting) and path.is_file())
    return sorted(set(filter(None, map(_prefix_of, files))))


def _prefix_of(file: Path) -> Path | None:
    if bundle := _BUNDLE_SUFFIX.search(file.name):
        name = file.name[: bundle.start()]
        return file.with_name(name) if name.strip(".") else None
    if _CUSTOMARY_NAME.search(name_with_step(file)) or _is_old_format(file):
        return file.with_name(_OLD_SHARD_SUFFIX.sub(r"-?????-of-\2", file.name))
    return None


def _is_old_format(file: Path) -> bool:
    if not os.access(file, os.R_OK):
        return False
    with file.open("rb") as stream:
        return is_table(stream)


def is_saved_model(folder: Path) -> bool:
    """Returns whether the folder holds a `saved_model.pb` or a `saved_model.pbtxt`."""
    return any((folder / f"saved_model.{suffix}").is_file() for suffix in ("pb", "pbtxt"))
