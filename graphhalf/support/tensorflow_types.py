"""The numbers that TensorFlow gives its types, in graphs and in checkpoints."""

from functools import cache

DATA_TYPES = """
    INVALID FLOAT DOUBLE INT32 UINT8 INT16 INT8 STRING COMPLEX64 INT64 BOOL QINT8 QUINT8 QINT32
    BFLOAT16 QINT16 QUINT16 UINT16 COMPLEX128 HALF RESOURCE VARIANT UINT32 UINT64 FLOAT8_E5M2
    FLOAT8_E4M3FN FLOAT8_E4M3FNUZ FLOAT8_E4M3B11FNUZ FLOAT8_E5M2FNUZ INT4 UINT4 INT2 UINT2
    FLOAT4_E2M1FN
""".split()  # noqa: SIM905


@cache
def dtype_name(data_type: int) -> str:
    """Returns the name of a DataType number in TensorFlow's Python API, such as `float32`."""
    if not 0 <= data_type < len(DATA_TYPES):
        return f"type {data_type}"
    name = DATA_TYPES[data_type].lower()
    return {"half": "float16", "float": "float32", "double": "float64"}.get(name, name)
