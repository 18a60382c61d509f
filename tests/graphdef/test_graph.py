import pytest

from graphhalf.graphdef.ir.reading import read_binary
from graphhalf.graphdef.ir.schema import GraphDef
from tests.conftest import DIGITS


def written(graph):
    return GraphDef.FromString(graph.serialized().to_bytes())


def test_an_untouched_graph_gives_the_bytes_that_were_read():
    assert read_binary(DIGITS).copy().serialized().to_bytes() == DIGITS.read_bytes()


def test_an_edit_of_a_freshly_read_graph_is_written():
    graph = read_binary(DIGITS)
    graph.main.nodes["scores"].op = "LogSoftmax"
    assert {node.name: node.op for node in written(graph).node}["scores"] == "LogSoftmax"


@pytest.mark.parametrize(
    "edit",
    [
        lambda scope: scope.remove({"scores"}),
        lambda scope: scope.rename_all({"hidden/kernel": "dense", "scores": "classes"}),
        lambda scope: scope.set_inputs(scope.nodes["scores"], ["image", "^MatMul"]),
        lambda scope: [scope.add("copy", "Identity", ["image"]) for _ in range(3)],
        lambda scope: scope.redirect("image", scope.add("copy", "Identity", ["image"])),
        lambda scope: scope.take_over(scope.nodes["MatMul"], "inner", "Identity"),
    ],
)
def test_the_index_stays_true_and_nodes_stay_live(edit):
    def index(scope):
        return {n: sorted((e.node.name, *e[1:]) for e in scope.readers(n)) for n in scope.nodes}

    graph = read_binary(DIGITS)
    held = graph.main.nodes["image"]
    edit(graph.main)
    held.device = "/cpu:0"
    assert index(graph.main) == index(graph.copy().main)
    assert [node.name for node in written(graph).node if node.device] == ["image"]
