"""An index of the nodes and their readers, for the main graph and for each function."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from graphhalf.graphdef.ir.schema import FunctionDef, NodeDef
from graphhalf.graphdef.ir.tensors import Constant
from graphhalf.support.text import unused_name

if TYPE_CHECKING:
    from graphhalf.graphdef.ir.graph import Graph

# Inside a function, a reference includes the name of the op's output.
_OUTPUT_NAMES = {"Cast": "y", "Mul": "z"}


class Edge(NamedTuple):
    """`node` reads the producer's output number `port` as its input number `position`."""

    node: NodeDef
    position: int
    port: int


def node_name(reference: str) -> str:
    """Returns the node's name in `name`, `name:1`, `name:output:1` or `^name`."""
    return reference.partition(":")[0].removeprefix("^")


def port_of(reference: str) -> int:
    """Returns the number of the output that a reference names, which is 0 by default."""
    _, colon, last = reference.rpartition(":")
    return int(last) if colon and last.isdecimal() and len(last) < 10 else 0


def data_inputs(node: NodeDef) -> list[str]:
    """Returns the references of a node's inputs, without its control inputs."""
    return [reference for reference in node.input[:] if reference[:1] != "^"]


def input_names(node: NodeDef) -> list[str]:
    """Returns the names of the nodes whose values this node reads."""
    return [reference.partition(":")[0] for reference in node.input[:] if reference[:1] != "^"]


def control_inputs(node: NodeDef) -> list[str]:
    """Returns a node's control inputs, each with its leading `^`."""
    return [reference for reference in node.input[:] if reference[:1] == "^"]


def has_flag(node: NodeDef, *flags: str) -> bool:
    """Returns whether any of those boolean attributes is true."""
    attrs = node.attr
    for flag in flags:  # noqa: SIM110  (a generator would take longer than the look-ups)
        if flag in attrs and attrs[flag].b:
            return True
    return False


def attr(node: NodeDef, name: str, kind: str, default: Any = None) -> Any:
    """Reads an attribute. Indexing `node.attr` would create the one that is missing."""
    attrs = node.attr
    return getattr(attrs[name], kind) if name in attrs else default


def int_list(node: NodeDef, name: str) -> list[int]:
    """Returns an attribute that is a list of integers, or an empty list if it is missing."""
    return list(node.attr[name].list.i) if name in node.attr else []


def remove_attrs(node: NodeDef | FunctionDef, *names: str) -> None:
    """Removes those of the attributes that are present."""
    attrs = node.attr
    for name in names:
        if name in attrs:
            del attrs[name]


class Scope:
    """The nodes of the main graph or of one function, with an index of their readers.

    Get it from `Graph.scopes`. Change names, inputs and the list of nodes only through its methods,
    which keep the index up to date.
    """

    def __init__(self, graph: "Graph", function: FunctionDef | None) -> None:
        self.graph, self.function = graph, function
        self.name = "" if function is None else function.signature.name
        self.node_list = graph.proto.node if function is None else function.node_def
        self._results = {} if function is None else function.ret
        self._reindex()

    def qualified(self, name: str) -> str:
        """Returns a node's name with that of its function, which is unique in the whole graph."""
        return f"{name}@{self.name}" if self.name else name

    def readers(self, name: str) -> list[Edge]:
        """Returns an edge for each data input that reads the node `name`."""
        held = self._readers.get(name)
        return [held] if isinstance(held, Edge) else held or []

    def returned_as(self, name: str) -> list[str]:
        """Returns the names of the function's outputs that the node `name` gives."""
        return self._returns.get(name, [])

    def is_read(self, name: str) -> bool:
        """Returns whether another node reads this one, or the function returns it."""
        return bool(self.readers(name) or self.returned_as(name))

    def only_reader(self, name: str) -> Edge | None:
        """Returns the edge that reads the node, if that is the node's only use."""
        readers = self.readers(name)
        return readers[0] if len(readers) == 1 and not self.returned_as(name) else None

    def producer(self, node: NodeDef, position: int) -> NodeDef | None:
        """Returns the node that gives a data input, or None if there is none."""
        if position >= len(node.input) or node.input[position].startswith("^"):
            return None
        return self.nodes.get(node_name(node.input[position]))

    def source(self, node: NodeDef, position: int) -> tuple[str, int] | None:
        """Returns the name and the port that an input comes from, skipping Identity nodes."""
        inputs = node.input[:]
        if position >= len(inputs) or (reference := inputs[position])[:1] == "^":
            return None
        seen = set()
        while (name := node_name(reference)) not in seen:
            producer = self.nodes.get(name)
            if producer is None or producer.op != "Identity" or not (inputs := producer.input[:]):
                break
            seen.add(name)
            reference = inputs[0]
        return name, port_of(reference)

    def origin(self, node: NodeDef, position: int) -> NodeDef | None:
        """Returns the node that gives an input, skipping Identity nodes."""
        source = self.source(node, position)
        return self.nodes.get(source[0]) if source else None

    def constant(self, node: NodeDef | None) -> Constant | None:
        """Returns the node as a Constant, or None if it is not a Const."""
        if node is None or node.op != "Const" or "value" not in node.attr:
            return None
        return Constant(self.graph, node)

    def constants(self) -> Iterator[Constant]:
        """Yields every Const. Nodes may be added meanwhile."""
        return filter(None, map(self.constant, list(self.nodes.values())))

    def ancestors(
        self, names: Iterable[str], stop_at: Iterable[str] = (), *, data_only: bool = False
    ) -> set[str]:
        """Returns `names` and every node that they need, going no further back than `stop_at`."""
        found, waiting, stops = set(), list(names), set(stop_at)
        while waiting:
            name = waiting.pop()
            if name not in found and name in self.nodes:
                found.add(name)
                if name not in stops:
                    node = self.nodes[name]
                    waiting += input_names(node) if data_only else map(node_name, node.input)
        return found

    def descendants(self, names: Iterable[str]) -> set[str]:
        """Returns `names` and every node that their values reach."""
        found, waiting = set(), list(names)
        while waiting:
            name = waiting.pop()
            if name not in found:
                found.add(name)
                waiting += (edge.node.name for edge in self.readers(name))
        return found

    def reference(self, node: NodeDef) -> str:
        """Returns the reference by which an input reads the first output of `node`."""
        if self.function is None:
            return node.name
        return f"{node.name}:{_OUTPUT_NAMES.get(node.op, 'output')}:0"

    def free_name(self, wanted: str) -> str:
        """Returns `wanted`, or a numbered variant of it if a node has that name."""
        return unused_name(wanted, self.nodes)

    def add(self, name: str, op: str, inputs: Iterable[str], device: str = "") -> NodeDef:
        """Adds a node, under a numbered variant of `name` if that is taken."""
        name = self.free_name(name)
        self.nodes[name] = node = self.node_list.add(name=name, op=op, input=inputs, device=device)
        self._index_inputs(node)
        return node

    def redirect(self, name: str, to: NodeDef) -> None:
        """Makes all that read the node `name`, except `to` itself, read `to`."""
        reference = self.reference(to)
        edges, self._readers[name] = self.readers(name), None
        for edge in edges:
            is_moved = edge.node.name != to.name
            if is_moved:
                edge.node.input[edge.position] = reference
            self._add_reader(to.name if is_moved else name, edge)
        for key in self._returns.pop(name, []):
            self._results[key] = reference
            self._returns[to.name].append(key)

    def rename(self, node: NodeDef, new_name: str) -> None:
        """Renames a node of the main graph. Control inputs that name it are not updated."""
        name, node.name = node.name, self.free_name(new_name)
        self.nodes[node.name] = self.nodes.pop(name)
        self.redirect(name, node)

    def take_over(self, node: NodeDef, new_name: str, op: str, *more_inputs: str) -> NodeDef:
        """Renames `node`, and gives its name and its readers to a new node that reads it."""
        name = node.name
        node.name = self.free_name(new_name)
        del self.nodes[name]
        self.nodes[node.name] = node
        heir = self.add(name, op, [self.reference(node), *more_inputs], node.device)
        self.redirect(name, heir)
        return heir

    def set_inputs(self, node: NodeDef, references: Sequence[str]) -> None:
        """Replaces all inputs of a node, including its control inputs."""
        for name in set(input_names(node)):
            self._readers[name] = [edge for edge in self.readers(name) if edge.node is not node]
        node.input[:] = references
        self._index_inputs(node)

    def rename_all(self, new_names: Mapping[str, str]) -> None:
        """Renames nodes of the main graph, and drops colocation, which refers to names."""
        for node in self.node_list:
            node.name = new_names.get(node.name, node.name)
            remove_attrs(node, "_class")
            for position, reference in enumerate(node.input):
                if (name := node_name(reference)) in new_names:
                    node.input[position] = reference.replace(name, new_names[name], 1)
        self._reindex()

    def remove(self, names: Collection[str]) -> None:
        """Removes the named nodes. The nodes that stay are still the same objects."""
        if not names:
            return
        self.node_list.sort(key=lambda node: node.name in names)
        del self.node_list[sum(name not in names for name in self.nodes) :]
        gone = {f"loc:@{name}".encode() for name in names}
        for node in self.node_list:
            if "_class" in node.attr:  # TensorFlow refuses colocation with a node that is missing
                partners = node.attr["_class"].list.s
                partners[:] = [partner for partner in partners if partner not in gone]
                if not partners:
                    del node.attr["_class"]
        self._reindex()

    def sort(self) -> None:
        """Puts each node after those that it reads, and otherwise keeps their order."""
        rank: dict[str, int] = {}
        entered, waiting = set(), list(reversed(self.nodes))
        while waiting:
            if (name := waiting[-1]) in entered:
                rank.setdefault(waiting.pop(), len(rank))
            else:
                entered.add(name)
                sources = map(node_name, reversed(self.nodes[name].input))
                waiting += (each for each in sources if each in self.nodes and each not in entered)
        self.node_list.sort(key=lambda node: rank[node.name])
        self._reindex()

    def with_op(self, *ops: str) -> list[NodeDef]:
        """Returns the nodes whose op is one of `ops`."""
        return [node for node in self.nodes.values() if node.op in ops]

    def _reindex(self) -> None:
        self.nodes: dict[str, NodeDef] = {node.name: node for node in self.node_list}
        # Most nodes have one reader, and a list around each would double the index.
        self._readers: dict[str, Edge | list[Edge] | None] = dict.fromkeys(self.nodes)
        self._returns: defaultdict[str, list[str]] = defaultdict(list)
        for node in self.node_list:
            self._index_inputs(node)
        for key in sorted(self._results):
            self._returns[node_name(self._results[key])].append(key)

    def _index_inputs(self, node: NodeDef) -> None:
        for position, reference in enumerate(node.input[:]):
            if reference[:1] != "^":
                name, colon, _ = reference.partition(":")
                self._add_reader(name, Edge(node, position, port_of(reference) if colon else 0))

    def _add_reader(self, name: str, edge: Edge) -> None:
        if not (held := self._readers.get(name)):
            self._readers[name] = edge
        elif isinstance(held, list):
            held.append(edge)
        else:
            self._readers[name] = [held, edge]
