"""Estimating what `--slim` would save, cheaply enough to do so on every run."""

from collections import defaultdict

from graphhalf.core.plan import Plan
from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope
from graphhalf.graphdef.opencv.deployment import Deployment
from graphhalf.graphdef.rewrites.annotations import strip
from graphhalf.support.text import SHORT_NAME_BYTES

_NODES_SAMPLED = 200


def likely_saving(scope: Scope, plan: Plan, deployment: Deployment) -> int:
    """Estimates the bytes that slimming would save, from the plan and a sample of the nodes."""
    stride = -(-len(scope.node_list) // _NODES_SAMPLED) | 1
    sampled = (scope.node_list[index] for index in range(0, len(scope.node_list), stride))
    saving = stride * sum(_spare_bytes(node) for node in sampled if not deployment.reads(node.name))

    alike = defaultdict[object, list[int]](list)
    for choice in (choice for choice in plan if not deployment.reads(choice.weight.name)):
        weight, size = choice.weight, choice.weight.value_bytes(choice.codec)
        if weight.role == "unused":
            saving += size
        elif not ops.BATCH_NORMS.isdisjoint(weight.ops):
            saving += size * 3 // 4
        elif weight.stored_as.bits == 32:
            alike[weight.shape, weight.ops, weight.extremes].append(size)
    return saving + sum(sum(sizes[1:]) for sizes in alike.values())


def _spare_bytes(node: NodeDef) -> int:
    if node.op == "Identity":
        return node.ByteSize()
    (bare := NodeDef()).CopyFrom(node)
    strip(bare)
    names = (len(name) - SHORT_NAME_BYTES for name in (node.name, *node.input))
    return node.ByteSize() - bare.ByteSize() + sum(max(spare, 0) for spare in names)
