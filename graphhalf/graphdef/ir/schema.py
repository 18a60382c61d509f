"""TensorFlow's GraphDef, field for field. A test holds it to TensorFlow's own descriptors.

It is complete because a text graph, unlike a binary one, cannot carry a field that is unknown.
"""

from functools import cache
from typing import TYPE_CHECKING, cast

from graphhalf.support.protos import build_messages
from graphhalf.support.tensorflow_types import DATA_TYPES, dtype_name

_TABLE = f"""
GraphDef
    1 node NodeDef*
    2 library FunctionDefLibrary
    3 version int32
    4 versions VersionDef
    5 debug_info GraphDebugInfo
VersionDef
    1 producer int32
    2 min_consumer int32
    3 bad_consumers int32*
NodeDef
    1 name string
    2 op string
    3 input string*
    4 device string
    5 attr string:AttrValue
    6 experimental_debug_info ExperimentalDebugInfo
    7 experimental_type FullTypeDef
ExperimentalDebugInfo
    1 original_node_names string*
    2 original_func_names string*
AttrValue
    1 list ListValue value
    2 s bytes value
    3 i int64 value
    4 f float value
    5 b bool value
    6 type DataType value
    7 shape TensorShapeProto value
    8 tensor TensorProto value
    9 placeholder string value
    10 func NameAttrList value
ListValue
    2 s bytes*
    3 i int64*
    4 f float*
    5 b bool*
    6 type DataType*
    7 shape TensorShapeProto*
    8 tensor TensorProto*
    9 func NameAttrList*
NameAttrList
    1 name string
    2 attr string:AttrValue
TensorShapeProto
    2 dim Dim*
    3 unknown_rank bool
Dim
    1 size int64
    2 name string
TensorProto
    1 dtype DataType
    2 tensor_shape TensorShapeProto
    3 version_number int32
    4 tensor_content bytes
    5 float_val float*
    6 double_val double*
    7 int_val int32*
    8 string_val bytes*
    9 scomplex_val float*
    10 int64_val int64*
    11 bool_val bool*
    12 dcomplex_val double*
    13 half_val int32*
    14 resource_handle_val ResourceHandleProto*
    15 variant_val VariantTensorDataProto*
    16 uint32_val uint32*
    17 uint64_val uint64*
    18 float8_val bytes
ResourceHandleProto
    1 device string
    2 container string
    3 name string
    4 hash_code uint64
    5 maybe_type_name string
    6 dtypes_and_shapes DtypeAndShape*
DtypeAndShape
    1 dtype DataType
    2 shape TensorShapeProto
VariantTensorDataProto
    1 type_name string
    2 metadata bytes
    3 tensors TensorProto*
FunctionDefLibrary
    1 function FunctionDef*
    2 gradient GradientDef*
    3 registered_gradients RegisteredGradient*
FunctionDef
    1 signature OpDef
    3 node_def NodeDef*
    4 ret string:string
    5 attr string:AttrValue
    6 control_ret string:string
    7 arg_attr uint32:ArgAttrs
    8 resource_arg_unique_id uint32:uint32
ArgAttrs
    1 attr string:AttrValue
GradientDef
    1 function_name string
    2 gradient_func string
RegisteredGradient
    1 gradient_func string
    2 registered_op_type string
OpDef
    1 name string
    2 input_arg ArgDef*
    3 output_arg ArgDef*
    4 attr AttrDef*
    5 summary string
    6 description string
    8 deprecation OpDeprecation
    16 is_aggregate bool
    17 is_stateful bool
    18 is_commutative bool
    19 allows_uninitialized_input bool
    20 control_output string*
    21 is_distributed_communication bool
ArgDef
    1 name string
    2 description string
    3 type DataType
    4 type_attr string
    5 number_attr string
    6 type_list_attr string
    7 handle_data DtypeAndShape*
    16 is_ref bool
    17 experimental_full_type FullTypeDef
AttrDef
    1 name string
    2 type string
    3 default_value AttrValue
    4 description string
    5 has_minimum bool
    6 minimum int64
    7 allowed_values AttrValue
OpDeprecation
    1 version int32
    2 explanation string
FullTypeDef
    1 type_id FullTypeId
    2 args FullTypeDef*
    3 s string attr
    4 i int64 attr
GraphDebugInfo
    1 files string*
    2 traces string:StackTrace
    4 frames_by_id fixed64:FileLineCol
    5 name_to_trace_id string:fixed64
    6 traces_by_id fixed64:StackTrace
StackTrace
    1 file_line_cols FileLineCol*
    2 frame_id fixed64*
FileLineCol
    1 file_index int32 has_file_index
    2 line int32 has_line
    3 col int32 has_col
    4 func string has_func
    5 code string has_code
enum DataType
    {" ".join(f"DT_{name}={number}" for number, name in enumerate(DATA_TYPES))}
    {" ".join(f"DT_{name}_REF={number}" for number, name in enumerate(DATA_TYPES[1:], 101))}
enum FullTypeId
    TFT_UNSET=0 TFT_VAR=1 TFT_ANY=2 TFT_PRODUCT=3 TFT_NAMED=4 TFT_FOR_EACH=20 TFT_CALLABLE=100
    TFT_BOOL=200 TFT_UINT8=201 TFT_UINT16=202 TFT_UINT32=203 TFT_UINT64=204 TFT_INT8=205
    TFT_INT16=206 TFT_INT32=207 TFT_INT64=208 TFT_HALF=209 TFT_FLOAT=210 TFT_DOUBLE=211
    TFT_COMPLEX64=212 TFT_COMPLEX128=213 TFT_STRING=214 TFT_BFLOAT16=215 TFT_TENSOR=1000
    TFT_ARRAY=1001 TFT_OPTIONAL=1002 TFT_LITERAL=1003 TFT_ENCODED=1004 TFT_SHAPE_TENSOR=1005
    TFT_DATASET=10102 TFT_RAGGED=10103 TFT_ITERATOR=10104 TFT_MUTEX_LOCK=10202
    TFT_LEGACY_VARIANT=10203
"""

if TYPE_CHECKING:  # the classes have TensorFlow's fields, so typeshed's stubs describe them
    from tensorflow.core.framework.attr_value_pb2 import AttrValue as AttrValue
    from tensorflow.core.framework.function_pb2 import FunctionDef as FunctionDef
    from tensorflow.core.framework.graph_pb2 import GraphDef as GraphDef
    from tensorflow.core.framework.node_def_pb2 import NodeDef as NodeDef
    from tensorflow.core.framework.tensor_pb2 import TensorProto as TensorProto
    from tensorflow.core.framework.tensor_shape_pb2 import TensorShapeProto as TensorShapeProto
    from tensorflow.core.framework.types_pb2 import DataType
else:
    _MESSAGES = build_messages("graphhalf", _TABLE)
    AttrValue, FunctionDef = _MESSAGES["AttrValue"], _MESSAGES["FunctionDef"]
    GraphDef, NodeDef = _MESSAGES["GraphDef"], _MESSAGES["NodeDef"]
    TensorProto, TensorShapeProto = _MESSAGES["TensorProto"], _MESSAGES["TensorShapeProto"]


@cache
def data_type_of(name: str) -> "DataType.ValueType":
    """Returns TensorFlow's DataType number for a type name such as "float32"."""
    return cast("DataType.ValueType", [*map(dtype_name, range(len(DATA_TYPES)))].index(name))


DT_FLOAT, DT_INT32, DT_BOOL, DT_QUINT8, DT_BFLOAT16, DT_HALF = map(
    data_type_of, ("float32", "int32", "bool", "quint8", "bfloat16", "float16")
)
