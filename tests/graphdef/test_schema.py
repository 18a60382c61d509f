import tensorflow as tf

from graphhalf.graphdef.ir.schema import GraphDef
from graphhalf.support.tensorflow_types import DATA_TYPES, dtype_name


def assert_same_fields(ours, theirs, seen):
    if (ours.full_name, theirs.full_name) in seen:
        return
    seen.add((ours.full_name, theirs.full_name))
    assert set(ours.fields_by_name) == set(theirs.fields_by_name), theirs.full_name
    for wanted in theirs.fields:
        field = ours.fields_by_name[wanted.name]
        for trait in ("number", "type", "is_repeated", "has_presence"):
            if not ours.GetOptions().map_entry or trait != "has_presence":
                assert getattr(field, trait) == getattr(wanted, trait), (wanted.full_name, trait)
        if wanted.enum_type:
            values = [{v.name: v.number for v in f.enum_type.values} for f in (field, wanted)]
            assert values[0] == values[1]
        if wanted.message_type:
            assert_same_fields(field.message_type, wanted.message_type, seen)


def test_schema_matches_tensorflows_descriptors():
    seen = set()
    assert_same_fields(GraphDef.DESCRIPTOR, tf.compat.v1.GraphDef.DESCRIPTOR, seen)
    assert len(seen) > 25


def test_types_have_tensorflows_names():
    for number in range(1, len(DATA_TYPES)):
        assert dtype_name(number) == tf.as_dtype(number).name
