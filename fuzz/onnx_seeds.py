"""Small ONNX files that hold tensors in every way, and changes that keep a file parsable."""

import random

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

DATA_FILE, DATA = "data", np.linspace(1, 2, 64, dtype=np.float32).tobytes()
_HEAD = '<ir_version: 8, opset_import: ["": 17, "own": 1]> g (float[N,4] x) => (float[N,4] y)'
_HOLDER = "Constant<value = float[4,4] {1,2,3,4,5,6,7,8,1,2,3,4,5,6,7,9}>()"
_BODIES = [
    "{ a = Gemm(x, w) y = BatchNormalization(a, v, v, v, v) }",
    f"{{ k = {_HOLDER} a = MatMul(x, k) y = MatMul(a, w) }}",
    f"""{{ c = Constant<value = bool {{1}}>() y = If(c) <
        then_branch = a () => (float[N,4] p) {{ k = {_HOLDER} p = MatMul(x, k) }},
        else_branch = b () => (float[N,4] q) {{ q = MatMul(x, w) }}> }}""",
    f"""{{ y = own.f(x) }}
        <domain: "own", opset_import: ["": 17]> f (u) => (r)
        {{ k = {_HOLDER} r = MatMul(u, k) }}""",
]


def small_files() -> list[bytes]:
    """Each is under a kilobyte. The last finds its kernel in `DATA`."""
    models = [onnx.parser.parse_model(_HEAD + body) for body in (*_BODIES, _BODIES[0])]
    values = np.frombuffer(DATA, np.float32)
    for model in models:
        model.graph.initializer.append(numpy_helper.from_array(values[:16].reshape(4, 4), "w"))
        model.graph.initializer.append(numpy_helper.from_array(values[:4], "v"))
    parts = numpy_helper.from_array(values[:2], "s"), numpy_helper.from_array(np.arange(2))
    models[1].graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [4]))
    onnx.external_data_helper.set_external_data(models[-1].graph.initializer[0], DATA_FILE, 8, 64)
    models[-1].graph.initializer[0].ClearField("raw_data")
    return [model.SerializeToString() for model in models]


def mutate(data: bytes, rng: random.Random) -> bytes:
    """Most changes to bytes end at the parser. These go further."""
    try:
        graph = (model := onnx.ModelProto.FromString(data)).graph
    except DecodeError:
        return data
    for _ in range(rng.randint(1, 3) if graph.node and graph.initializer else 0):
        node, other = rng.choice(graph.node), rng.choice(graph.node)
        tensor, position = rng.choice(graph.initializer), rng.randrange(len(node.input) + 1)
        match rng.randrange(8):
            case 0:
                node.op_type = str(other.op_type)
            case 1:
                node.input[position : position + 1] = [
                    str(rng.choice([*other.output, tensor.name]))
                ]
            case 2:
                del node.input[position:]
            case 3:
                tensor.dims[:] = [rng.choice([size, size, 0, 1, 2, -1]) for size in tensor.dims]
            case 4:
                tensor.data_type = rng.choice([1, 2, 3, 7, 8, 10, rng.randrange(28)])
            case 5:
                tensor.raw_data = rng.randbytes(len(tensor.raw_data))
            case 6:
                tensor.external_data.add(key="location", value=DATA_FILE)
                key, number = rng.choice(["offset", "length"]), rng.choice([-1, 0, 3, 64, 2**63])
                tensor.external_data.add(key=key, value=str(number))
                tensor.data_location = rng.randrange(2)
            case 7 if other.attribute:
                node.attribute.add().MergeFromString(
                    rng.choice(other.attribute).SerializeToString()
                )
    return model.SerializeToString()
