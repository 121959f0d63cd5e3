"""Which of our folders may import which, as docs/internals.md states it."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LIBRARIES = ["native", "sim", "dynamics", "policies", "diagnostics"]
# Each may import the libraries, and the layers before it.
LAYERS = ["core", "robots", "motion", "tasks", "trainer", "deploy", "hardware", "api", "cli"]
MAY_IMPORT = {name: set() for name in LIBRARIES} | {name: {*LIBRARIES, *LAYERS[:i]} for i, name in enumerate(LAYERS)}
MAY_IMPORT["dynamics"] = {"native"}
EXCEPTIONS = {ROOT / "trainer" / "__main__.py"}  # `torchrun -m gaitscope.trainer` starts the command line


def names_imported(source, package):
    """By any import statement, also inside a function, or by `import_module` of a plain string."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            names += [resolve_name(arg.value, package) for arg in node.args[:1] if isinstance(arg, ast.Constant)]
    return {name for name in names if name.startswith("gaitscope.")}


def folders_imported(source, package):
    return {name.split(".")[1] for name in names_imported(source, package)}


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_what_it_may(folder):
    files = set((ROOT / folder).rglob("*.py*")) - set((ROOT / folder).rglob("*.pyc")) - EXCEPTIONS
    assert files
    for file in files:
        package = ".".join(["gaitscope", *file.parent.relative_to(ROOT).parts])
        assert folders_imported(file.read_bytes(), package) <= {folder, *MAY_IMPORT[folder]}, file


@pytest.mark.parametrize(
    "line",
    [
        "from ..tasks.env import X",
        "def f(): from .. import tasks",
        "import gaitscope.tasks.env",
        "importlib.import_module('gaitscope.tasks')",
    ],
)
def test_every_way_to_import_is_seen(line):
    assert folders_imported(line, "gaitscope.sim") == {"tasks"}


def test_no_files_import_each_other_in_a_circle():
    files = {
        ".".join(["gaitscope", *file.relative_to(ROOT).with_suffix("").parts]).removesuffix(".__init__"): file
        for folder in MAY_IMPORT
        for file in [*(ROOT / folder).rglob("*.py"), *(ROOT / folder).rglob("*.pyi")]
    }
    graph = {}
    for module, file in files.items():
        names = names_imported(file.read_bytes(), ".".join(["gaitscope", *file.parent.relative_to(ROOT).parts]))
        graph[module] = {name if name in files else name.rpartition(".")[0] for name in names} - {module}
    assert len(list(TopologicalSorter(graph).static_order())) >= len(files)  # which raises on a cycle, and names it
