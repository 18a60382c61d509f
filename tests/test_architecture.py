"""The rules of docs/architecture.md."""

import ast
import re

import pytest

from tests.conftest import ROOT

PACKAGE = ROOT / "graphhalf"
SOURCES = sorted(PACKAGE.rglob("*.py"))
LAYERS = [
    *("cli", "jobs", "options", "report", "verification", "planning", "export", "graphdef", "onnx"),
    *("runtimes", "checkpoint", "core", "precision", "support", "results", "errors", "version"),
]
FORMATS = {"export", "graphdef", "onnx", "checkpoint"}
UNKNOWN_TO = {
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
