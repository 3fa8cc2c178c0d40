"""The source's imports, read from its text, so that those inside functions count too."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from support import LAYERS, ROOT

FILES = {
    ".".join(["sihd", *path.relative_to(ROOT).with_suffix("").parts]).removesuffix(".__init__"): path
    for layer in LAYERS
    for path in (ROOT / layer).rglob("*.py")
}


def imports(module):
    package = module if FILES[module].stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            yield from (name if (name := f"{base}.{alias.name}") in FILES else base for alias in node.names)


IMPORTS = {module: set(imports(module)) for module in FILES}
OWN = {module: names & FILES.keys() for module, names in IMPORTS.items()}


def layer(module):
    return LAYERS.index(module.split(".")[1])


def test_there_is_no_cycle():
    assert "sihd.common.errors" in OWN["sihd.pipelines.cli"]
    TopologicalSorter(OWN).prepare()  # raises CycleError, which names the modules


def test_a_layer_imports_only_those_before_it():
    assert not [(module, name) for module, names in OWN.items() for name in names if layer(name) > layer(module)]


def test_the_algorithms_import_no_engine():
    used = {name.split(".")[0] for module, names in IMPORTS.items() if layer(module) < 2 for name in names}
    assert "numpy" in used and not used & {"apache_beam", "pyflink"}
