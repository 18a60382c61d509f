import random
import shutil
import subprocess
import sys

import cramjam
import pytest

from fuzz import checkpoint_index
from graphhalf.checkpoint import limits
from graphhalf.checkpoint.listing import list_variables
from graphhalf.checkpoint.schema import MESSAGES
from graphhalf.errors import InputError
from tests.checkpoint.tables import HEADER, TESTDATA, block_of, table_of, write_object_graph
from tests.conftest import ROOT


def record(key=b"w", shape=(2,), **fields):
    fields = {"dtype": 1, "size": 8, "shape": {"dim": [{"size": n} for n in shape]}} | fields
    return key, MESSAGES["BundleEntryProto"](**fields).SerializeToString()


def sliced(*extents):
    slices = [{"extent": [{"start": start, "length": length}]} for start, length in extents]
    parts = [record(b"\0w\0\1%d" % start, size=4 * length) for start, length in extents]
    return [*parts, record(slices=slices)]


def index_of(*records):
    return table_of(block_of([HEADER, *records]))


def list_index(folder, index):
    (folder / "model.index").write_bytes(index)
    (folder / "model.data-00000-of-00001").write_bytes(bytes(16))
    return list_variables(folder)


def test_the_schema_agrees_with_tensorflow():
    from tensorflow.core.protobuf import tensor_bundle_pb2, trackable_object_graph_pb2
    from tensorflow.core.util import saved_tensor_slice_pb2
    from tensorflow.python.training import checkpoint_state_pb2

    compared = set()

    def compare(ours, theirs):
        compared.add(ours.name)
        for field in ours.fields:
            other = theirs.fields_by_name[field.name]
            kind = other.TYPE_INT32 if other.type == other.TYPE_ENUM else other.type
            assert (field.number, field.type) == (other.number, kind)
            assert field.has_presence == other.has_presence
            assert isinstance(field.default_value, list) == isinstance(other.default_value, list)
            if field.message_type:
                compare(field.message_type, other.message_type)

    for theirs in (
        tensor_bundle_pb2.BundleHeaderProto,
        tensor_bundle_pb2.BundleEntryProto,
        saved_tensor_slice_pb2.SavedTensorSlices,
        trackable_object_graph_pb2.TrackableObjectGraph,
        checkpoint_state_pb2.CheckpointState,
    ):
        compare(MESSAGES[theirs.DESCRIPTOR.name].DESCRIPTOR, theirs.DESCRIPTOR)
    assert compared == set(MESSAGES)


def test_a_block_in_snappy_is_read(tmp_path):
    packed = bytes(cramjam.snappy.compress_raw(block_of([HEADER, record()])))
    (variable,) = list_index(tmp_path, table_of(packed, compression=b"\1"))
    assert (variable.name, variable.shape) == ("w", (2,))


def test_a_large_index_has_the_checksums_that_tensorflow_wrote(tmp_path):
    from tests.checkpoint.stock import save

    names = [f"{number:04}/{'layer/' * 50}w" for number in range(1000)]
    save(tmp_path / "model", dict.fromkeys(names, 1.0))
    assert (tmp_path / "model.index").stat().st_size > 2**18  # more than one block
    assert [variable.name for variable in list_variables(tmp_path)] == names


def test_listing_imports_no_tensorflow():
    script = (
        "import sys, graphhalf.cli.checkpoint, graphhalf.checkpoint.restoring;"
        "from graphhalf.checkpoint.listing import list_variables;"
        "assert all(map(list_variables, sys.argv[1:])) and 'tensorflow' not in sys.modules"
    )
    folders = [TESTDATA / name for name in ("named", "objects", "single_file", "int8_v1")]
    subprocess.run([sys.executable, "-c", script, *folders], check=True, cwd=ROOT)


@pytest.mark.parametrize("records", [[record()], sliced((0, 1), (1, 1))])
def test_the_index_that_the_damaged_ones_start_from_is_sound(tmp_path, records):
    (variable,) = list_index(tmp_path, index_of(*records))
    assert (variable.name, variable.dtype, variable.shape) == ("w", "float32", (2,))


DAMAGE = {
    "cut short": index_of(record())[:-1],
    "fails its checksum": index_of(record()).replace(b"w", b"v", 1),
    "compressed": table_of(block_of([HEADER]), compression=b"\1"),
    "outside the file": table_of(block_of([HEADER]), handles=[(0, 2**50)]),
    "do not follow": table_of(block_of([HEADER]), handles=[(0, len(block_of([HEADER])))] * 2),
    "outside its block": table_of(b"\0\x7f\x7f" + bytes(8)),
    "empty or cut short": table_of(b"\xff" * 8),
    "no header": table_of(block_of([record()])),
    "declares 0 data files": table_of(block_of([(b"", b"")])),
    "out of order": index_of(record(b"b"), record(b"a")),
    "name has more than": index_of(record(b"w" * 5000)),
    "utf-8": index_of(record(b"\xff")),
    "parsing message": index_of((b"w", b"\xff")),
    "unknown type": index_of(record(dtype=99)),
    "more than 254 axes": index_of(record(shape=[1] * 255)),
    "impossible shape": index_of(record(shape=(2**40, 0, 2**40))),
    "does not fit its shape": index_of(record(shape=(2**30,))),
    "outside the data files": index_of(record(shard_id=1)),
    "ends before w does": index_of(record(offset=9)),
    "slice of w lies outside": index_of(*sliced((1, 2))),
    "add up to more": index_of(*sliced((0, 2), (1, 1))),
    "not those that it lists": index_of(*sliced((0, 1), (1, 1))[1:]),
    "but not that tensor": index_of(record(b"\0w\0\1")),
    "not a string": index_of(record(b"_CHECKPOINTABLE_OBJECT_GRAPH")),
    "does not fit an int8 kernel": index_of(record(), record(b"w/graphhalf_int8_scales_v1")),
    "Install a newer one": index_of(record(), record(b"w/graphhalf_int8_scales_v2")),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_damage_is_refused_with_its_file_and_cause(tmp_path, cause):
    with pytest.raises(InputError, match=cause) as raised:
        list_index(tmp_path, DAMAGE[cause])
    assert str(tmp_path / "model") in str(raised.value)


@pytest.mark.parametrize(
    "limit",
    ["INDEX_BYTES", "ENTRIES", "KEY_BYTES", "NAME_BYTES", "RECORD_BYTES", "OBJECT_GRAPH_BYTES"],
)
def test_each_limit_is_enforced(monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(InputError, match="more than 5 "):
        list_variables(TESTDATA / "objects")


def test_a_changed_object_graph_fails_its_checksum(tmp_path):
    folder = shutil.copytree(TESTDATA / "objects", tmp_path / "copy")
    data = folder / "ckpt-1.data-00000-of-00001"
    data.write_bytes(data.read_bytes().replace(b"_iterations", b"_iterationz"))
    with pytest.raises(InputError, match=r"data-00000-of-00001 is damaged.*checksum"):
        list_variables(folder)


@pytest.mark.parametrize("number", [-1, 1])
def test_an_object_graph_must_hold_the_objects_that_it_names(tmp_path, number):
    graph = MESSAGES["TrackableObjectGraph"](nodes=[{"children": [{"node_id": number}]}])
    write_object_graph(tmp_path / "model", graph.SerializeToString())
    with pytest.raises(InputError, match="an object that it does not have"):
        list_variables(tmp_path)


def test_mutations_are_read_or_refused(tmp_path):
    rng, seeds, outcomes = random.Random(0), checkpoint_index.seeds(), []
    assert all(checkpoint_index.read(seed, tmp_path) for seed in seeds)
    for _ in range(1500):
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(1, len(data))
            data[start : start + rng.choice((1, 1, 1, 0, 4))] = rng.randbytes(1)
        outcomes.append(checkpoint_index.read(bytes(data), tmp_path))
    assert any(outcomes) and not all(outcomes)
