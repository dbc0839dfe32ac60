"""The add-on's folders: which may use which, and who may hold state."""

import ast
import graphlib

import pytest

from support.data import ROOT

# Each may import only those before it.
FOLDERS = (
    "blender",
    "modifier",
    "bump",
    "shader_nodes",
    "inputs",
    "rebuild",
    "formats",
    "game",
    "actions",
    "micro",
    "tasks",
    "ui",
    "preview",
    "command",
)
ADDON = ROOT / "addon"
MODULES = sorted(ADDON.rglob("*.py"))


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for name in node.names:
                inner = base / name.name
                options = [inner.with_suffix(".py"), inner / "__init__.py"]
                options += [base.with_suffix(".py"), base / "__init__.py"]
                yield next(each for each in options if each.is_file())


def rank(path):
    folder = path.relative_to(ADDON).parts[0]
    return len(FOLDERS) if folder.endswith(".py") else FOLDERS.index(folder)


def test_a_folder_imports_only_those_before_it():
    wrong = [(a, b) for a in MODULES for b in imported_by(a) if rank(b) > rank(a)]
    assert not wrong


def test_no_modules_import_one_another_in_a_circle():
    graph = {each: set(imported_by(each)) for each in MODULES}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index(ADDON / "rebuild/stages.py") < order.index(ADDON / "rebuild/handlers.py")


@pytest.mark.parametrize("top", ["addon", "native/microtess"])
def test_no_folder_is_crowded(top):
    for folder in {each.parent for each in (ROOT / top).rglob("*.py")}:
        assert len([x for x in folder.glob("*.py") if x.stem != "_declarations"]) <= 21, folder


def test_only_the_runtime_rebinds_a_global():
    rebinding = [
        each.name
        for each in MODULES
        if any(isinstance(node, ast.Global) for node in ast.walk(ast.parse(each.read_bytes())))
    ]
    assert rebinding == ["runtime.py"]
