"""Fuzzes the graph reader and all that follows it: `python -m fuzz.graph -max_total_time=600`."""

import random
import tempfile
from dataclasses import replace
from pathlib import Path

from google.protobuf.message import DecodeError

from fuzz import engine

with engine.instrumented(__name__):
    from graphhalf.core.preparation import Preparation
    from graphhalf.errors import GraphhalfError
    from graphhalf.graphdef.ir import ops
    from graphhalf.graphdef.ir.schema import GraphDef
    from graphhalf.jobs.inspect import inspect
    from graphhalf.jobs.shrink import shrink
    from graphhalf.options import ShrinkOptions
    from graphhalf.sources.detect import Format, identify
    from graphhalf.sources.inputs import ModelInput

TESTDATA = Path(__file__).resolve().parent.parent / "testdata"
JOBS = [
    ShrinkOptions(ops=["all"]),
    ShrinkOptions(dtype="uint8", ops=["all"]),
    ShrinkOptions(dtype="uint8", standalone=True),
    ShrinkOptions(dtype="float32"),
    ShrinkOptions(dtype="uint8", slim=True, no_verify=True),
]
OPS = sorted(
    {*ops.KERNEL_POSITIONS, *ops.CARRIERS, *ops.ARITHMETIC, *ops.JOINERS, *ops.BATCH_NORMS}
    | ops.op_set("""
        BatchToSpaceND BiasAdd Cast Const Dequantize Dropout Exp IdentityN If Max Merge NoOp
        PartitionedCall Placeholder PlaceholderWithDefault Prod Relu Shape Softmax VariableV2 While
    """)
)


def seeds() -> list[bytes]:
    files = [TESTDATA / name for name in ("assorted.pb", "function.pb", "dense.pbtxt")]
    found = [file.read_bytes() for file in files]
    with tempfile.TemporaryDirectory() as folder:
        for file in files[:2]:
            for options in JOBS[:3]:
                shrink(file, small := Path(folder, "small.pb"), options)
                found.append(small.read_bytes())
    return found


def read(data: bytes, folder: Path) -> bool:
    """Whether the input was accepted. Any error but a GraphhalfError is a finding."""
    source, output = folder / "model.pb", folder / "small.pb"
    source.write_bytes(data)
    try:
        if not identify(source).is_frozen_graph:
            return False
        model = ModelInput.at(source, "model").open(Preparation())
        if model.format == Format.BINARY_GRAPH:
            graph = model.model.graph
            check_against_protobuf(data, replace(graph, as_read=None).serialized().to_bytes())
        inspect(source)
        sizes = []
        for options in JOBS:
            output.unlink(missing_ok=True)
            sizes.append((shrink(source, output, options).bytes_after, output.stat().st_size))
            output.with_suffix(".pbtxt").unlink(missing_ok=True)
    except GraphhalfError:
        return False
    assert all(promised == written for promised, written in sizes)
    return True


def mutate(data: bytes, rng: random.Random) -> bytes:
    """Most changes to bytes end at the parser. These keep the file parsable, and go further."""
    try:
        graph = GraphDef.FromString(data)
    except DecodeError:
        return data
    nodes = rng.choice([graph.node, *(function.node_def for function in graph.library.function)])
    for _ in range(rng.randint(1, 3) if nodes else 0):
        node, other = rng.choice(nodes), rng.choice(nodes)
        value = node.attr[rng.choice(sorted(node.attr) or ["value"])]
        position = rng.randrange(len(node.input) + 1)
        match rng.randrange(8):
            case 0 | 1:
                node.op = rng.choice([other.op, rng.choice(OPS)])
            case 2 | 3:
                reference = rng.choice(["{}", "{}", "^{}", "{}:1"]).format(other.name)
                node.input[position : position + 1] = [reference]
            case 4:
                del node.input[position:]
            case 5:
                node.attr.clear() if rng.random() < 0.2 else node.MergeFrom(_attrs_of(other))
            case 6 if value.HasField("tensor"):
                value.tensor.ClearField("tensor_content")
                for dim in value.tensor.tensor_shape.dim:
                    dim.size = rng.choice([dim.size, dim.size, 0, 1, 2**20])
            case 7 if len(content := value.tensor.tensor_content) >= 4:
                special = rng.choice(
                    [b"\0\0\0\0", b"\xff\xff\x7f\x7f", b"\0\0\xc0\x7f", b"\1\0\0\0"]
                )
                repeats = rng.choice([1, len(content) // 4])
                value.tensor.tensor_content = special * repeats + content[4 * repeats :]
    return graph.SerializeToString(deterministic=True)


def _attrs_of(node):
    return type(node)(attr=node.attr)


def check_against_protobuf(data: bytes, written: bytes) -> None:
    """Taking the large tensors out and putting them back must change nothing."""
    try:
        parsed = [GraphDef.FromString(each) for each in (data, written)]
    except DecodeError as error:
        raise AssertionError("the scanner accepts what protobuf refuses") from error
    assert len({graph.SerializeToString(deterministic=True) for graph in parsed}) == 1


if __name__ == "__main__":
    engine.run(seeds(), read, mutate)
