"""Removes dropout that keeps every value, in the ways that TensorFlow 1 and 2 write it."""

from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.matching import Pattern, match
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.shapes.folding import ConstantEvaluator
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.sizes import broadcast

_RANDOM = ("RandomUniform", "size")
_ADD = "Add|AddV2"
_UNIFORM: list[Pattern] = [
    _RANDOM,
    ("Mul", _RANDOM, "one"),
    (_ADD, ("Mul", _RANDOM, "one"), "zero"),
    ("StatelessRandomUniformV2", "size", "key", "counter", "algorithm"),
    (
        _ADD,
        ("Mul", ("StatelessRandomUniformV2", "size", "key", "counter", "algorithm"), "one"),
        "zero",
    ),
]
_DROPOUTS: list[Pattern] = [
    pattern
    for noise in _UNIFORM
    for pattern in (
        ("Mul", "x", ("Floor", (_ADD, "also_one", noise))),
        ("Mul", "x", ("Floor", (_ADD, noise, "also_one"))),
        ("Mul", "x", ("Cast", ("GreaterEqual", noise, "also_zero"))),
        ("SelectV2", ("GreaterEqual", noise, "also_zero"), "x", "otherwise"),
    )
]
_WANTED = {"one": 1, "also_one": 1, "zero": 0, "also_zero": 0}
_SCALING = ("Mul|RealDiv", "x", "one")


def remove_idle_dropout(graph: Graph) -> bool:
    """Replaces each dropout whose rate is a constant zero with an Identity."""
    scope, evaluator, is_changed = graph.main, ConstantEvaluator(graph.main), False
    shapes = Shapes(scope)

    def kept(node: NodeDef | None, pattern: Pattern) -> str | None:
        if node is None or not (found := match(scope, node, pattern)):
            return None
        values = ((evaluator.value(found[word]), _WANTED[word]) for word in found.keys() & _WANTED)
        is_idle = all(value is not None and value.tolist() == wanted for value, wanted in values)
        if not is_idle or ("size" in found and _widens(shapes, found["size"], found["x"])):
            return None
        return found["x"]

    for node in scope.with_op("Mul", "SelectV2"):
        if x := next(filter(None, (kept(node, pattern) for pattern in _DROPOUTS)), None):
            node.op, is_changed = "Identity", True
            scope.set_inputs(node, [kept(scope.nodes.get(x), _SCALING) or x])
    return is_changed


def _widens(shapes: Shapes, mask_size: str, x: str) -> bool:
    """Returns whether a mask of that size may broadcast x to a larger shape."""
    sizes, shape = shapes.sizes(mask_size), shapes.of(x)
    if sizes is None or shape is None:
        return False
    pairs = zip(reversed(sizes), reversed(shape), strict=False)
    return len(sizes) > len(shape) or any(broadcast(pair) != pair[1] for pair in pairs)
