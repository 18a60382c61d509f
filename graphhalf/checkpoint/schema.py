"""The messages that describe a checkpoint. A test holds them to TensorFlow's own descriptors.

Fields that are left out survive parsing and serializing as unknown ones.
"""

from graphhalf.support.protos import build_messages

MESSAGES = build_messages(
    "graphhalf_checkpoint",
    """
BundleHeaderProto
    1 num_shards int32
BundleEntryProto
    1 dtype int32
    2 shape TensorShapeProto
    3 shard_id int32
    4 offset int64
    5 size int64
    6 crc32c fixed32
    7 slices TensorSliceProto*
SavedTensorSlices
    1 meta SavedTensorSliceMeta
SavedTensorSliceMeta
    1 tensor SavedSliceMeta*
SavedSliceMeta
    1 name string
    2 shape TensorShapeProto
    3 type int32
    4 slice TensorSliceProto*
TensorShapeProto
    2 dim Dim*
Dim
    1 size int64
TensorSliceProto
    1 extent Extent*
Extent
    1 start int64
    2 length int64 has_length
TrackableObjectGraph
    1 nodes TrackableObject*
TrackableObject
    1 children ObjectReference*
    2 attributes SerializedTensor*
    3 slot_variables SlotVariableReference*
ObjectReference
    1 node_id int32
    2 local_name string
SerializedTensor
    1 name string
    2 full_name string
    3 checkpoint_key string
SlotVariableReference
    3 slot_variable_node_id int32
CheckpointState
    1 model_checkpoint_path string
    2 all_model_checkpoint_paths string*
    3 all_model_checkpoint_timestamps double*
    4 last_preserved_timestamp double
""",
)
