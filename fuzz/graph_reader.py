"""Fuzzes the splicer on graphs, against protobuf: `python -m fuzz.graph_reader -runs=100000`."""

from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from fuzz import engine

with engine.instrumented(__name__):
    from fuzz.graph import check_against_protobuf, mutate
    from graphhalf.errors import GraphhalfError
    from graphhalf.graphdef.ir import reading
    from graphhalf.graphdef.ir.schema import DT_FLOAT, GraphDef


def seeds() -> list[bytes]:
    """Tensors as bytes and as a list, in the main graph and in a function."""
    graph = GraphDef()
    function = graph.library.function.add()
    function.signature.name = "f"
    for nodes in graph.node, function.node_def:
        for name, values in ("a", {"tensor_content": bytes(32)}), ("b", {"float_val": range(8)}):
            tensor = nodes.add(name=name, op="Const").attr["value"].tensor
            tensor.MergeFrom(type(tensor)(dtype=DT_FLOAT, **values))
            tensor.tensor_shape.dim.add(size=8)
    return [graph.SerializeToString()]


def read(data: bytes, folder: Path) -> bool:
    """Returns whether the input was accepted."""
    (source := folder / "model.pb").write_bytes(data)
    try:
        with patch.object(reading, "_LARGE_TENSOR_BYTES", 24):  # so that small seeds are streamed
            graph = reading.read_binary(source)
    except GraphhalfError:
        return False
    check_against_protobuf(data, replace(graph, as_read=None).serialized().to_bytes())
    return True


if __name__ == "__main__":
    engine.run(seeds(), read, mutate)
