"""The rules of docs/architecture.md."""

import ast
import re
from graphlib import TopologicalSorter

import pytest

from tests.conftest import ROOT

PACKAGE = ROOT / "graphhalf"
SOURCES = sorted(PACKAGE.rglob("*.py"))
LAYERS = [
    *("cli", "jobs", "request", "options", "report", "sources", "verification", "planning"),
    *("metrics", "export", "graphdef", "onnx", "runtimes", "checkpoint", "core", "precision"),
    *("support", "results", "errors", "version"),
]
FORMATS = {"export", "graphdef", "onnx", "checkpoint"}
UNKNOWN_TO = {
    "jobs": FORMATS,
    "request": FORMATS,
    "metrics": {"runtimes", *FORMATS},
    "report": {"verification", "planning", "runtimes", *FORMATS},
    "verification": FORMATS,
    "planning": {"runtimes", *FORMATS},
    "graphdef": {"onnx"},
}


def layer_of(source):
    return source.relative_to(PACKAGE).parts[0].removesuffix(".py")


def layers_imported_by(source):
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "a relative import"
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            paths = (f"{start}{alias.name}".split(".") for alias in node.names)
            yield from (path[1] for path in paths if path[0] == "graphhalf")


def test_the_root_holds_the_public_api_and_the_layers():
    assert set(map(layer_of, SOURCES)) == {"__init__", "__main__", *LAYERS}
    architecture = (ROOT / "docs" / "architecture.md").read_text()
    assert all(f"`{layer}/`" in architecture for layer in LAYERS if (PACKAGE / layer).is_dir())


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_below_it(layer):
    allowed = set(LAYERS[LAYERS.index(layer) :]) - UNKNOWN_TO.get(layer, set())
    for source in (source for source in SOURCES if layer_of(source) == layer):
        assert set(layers_imported_by(source)) <= allowed, source


def sources_matching(pattern):
    return [source for source in SOURCES if re.search(pattern, source.read_text())]


def test_only_the_request_reads_options():
    """The command line builds them, and a job hands them to the request unread."""
    importers = {layer_of(source) for source in sources_matching(r"from graphhalf\.options import")}
    assert importers <= {"__init__", "cli", "jobs", "request"}
    readers = sources_matching(r"(?<![\w.])options\.[a-z_]+\b(?<!\.json)")
    assert not [source for source in readers if layer_of(source) == "jobs"]


def test_only_the_sources_tell_formats_apart():
    assert {layer_of(source) for source in sources_matching(r"\bFormat\.[A-Z]")} == {"sources"}
    kind = r"\b(ONNX_FILE|GRAPH_FILE|OnnxModel|GraphDefModel)\b|\.suffix == .\.(onnx|pb)"
    above = {"cli", "jobs", "request", "report", "verification", "planning", "metrics"}
    assert not [source for source in sources_matching(kind) if layer_of(source) in above]


def module_of(source):
    return ".".join(source.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def imports_at_run_time(tree):
    """With those inside functions, and without those for the type checker."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.ImportFrom):
            yield from ((node.module, f"{node.module}.{alias.name}") for alias in node.names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            yield from imports_at_run_time(node)


def test_there_is_no_import_cycle():
    modules = {module_of(source): ast.parse(source.read_text()) for source in SOURCES}
    imports = {
        name: {inner if inner in modules else outer for outer, inner in imports_at_run_time(tree)}
        for name, tree in modules.items()
    }
    assert set(TopologicalSorter(imports).static_order()) >= set(modules)


def test_every_repair_has_its_tests():
    for repair in (PACKAGE / "onnx" / "opencv" / "repairs").glob("[a-z]*.py"):
        tests = ROOT / "tests" / "onnx" / "repairs" / f"test_{repair.name}"
        assert repair.name == "repair.py" or tests.is_file()


def test_only_a_scope_changes_names_inputs_or_the_list_of_nodes():
    """Otherwise its index would go stale."""
    edit = re.compile(
        r"\.input(\[[^]]*\])? [+]?= |\.(input|node_list)\.(add|append|extend|insert|pop|remove)\("
        r"|del \S+\.(input|node|node_list)\[|ClearField\(.input.\)|node\.name = "
        r"|(?<!class )\bScope\("
    )
    editors = [s.name for s in (PACKAGE / "graphdef").rglob("*.py") if edit.search(s.read_text())]
    assert sorted(editors) == ["graph.py", "scopes.py"]


def test_every_rewrite_has_its_tests():
    for rewrite in (PACKAGE / "graphdef" / "rewrites").glob("[a-z]*.py"):
        assert (ROOT / "tests" / "graphdef" / "rewrites" / f"test_{rewrite.name}").is_file()


def test_private_tensorflow_stays_in_one_module():
    # The type checker alone follows the imports in schema.py, to stubs.
    private = re.compile(r"(?<!from )tensorflow\.(python|core)|__internal__")
    assert [s.name for s in SOURCES if private.search(s.read_text())] == ["private_tensorflow.py"]
