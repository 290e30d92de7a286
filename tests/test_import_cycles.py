"""No source modules import each other in a cycle, not even through an import inside a function."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from tests.support.server import ROOT

PACKAGES = ["memoryproject", "characters", "conversations", "usermemory", "stories"]


def iterate_runtime_imports(node):
    if isinstance(node, ast.Import | ast.ImportFrom):
        yield node
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from iterate_runtime_imports(child)


def build_import_graph():
    paths = [path.relative_to(ROOT) for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
    modules = {
        ".".join(path.with_suffix("").parts).removesuffix(".__init__"): path
        for path in paths
        if not {"tests", "migrations"} & set(path.parts)
    }
    graph = {module: set() for module in modules}
    for module, path in modules.items():
        for node in iterate_runtime_imports(ast.parse((ROOT / path).read_text())):
            if isinstance(node, ast.Import):
                graph[module].update(alias.name for alias in node.names)
                continue
            parent = resolve_name("." * node.level + (node.module or ""), ".".join(path.parent.parts))
            names = [f"{parent}.{alias.name}" for alias in node.names]
            graph[module].update(name if name in modules else parent for name in names)
    return graph


def test_source_has_no_import_cycle():
    graph = build_import_graph()
    assert "conversations.models" in graph["conversations.changes"]

    # Raises a CycleError that lists the modules of a cycle.
    TopologicalSorter(graph).prepare()
