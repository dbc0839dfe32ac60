"""What Blender's extension site asks of an add-on's code."""

import ast
import tomllib

import pytest

from support.data import ROOT

SHIPPED = [*ROOT.glob("addon/**/*.py"), *ROOT.glob("native/microtess/**/*.py")]
THREADS = {"threading", "_thread", "concurrent", "multiprocessing", "queue"}
NETWORK = {"socket", "urllib", "http", "requests"}
INSTALLERS = {"pip", "ensurepip", "site", "subprocess"}
# The command does several files in copies of its own process, and starts no other program.
STARTS_WORKERS = ROOT / "native/microtess/command/workers.py"


def nodes_in(paths):
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            yield path, node


def test_nothing_starts_threads_goes_online_or_installs():
    for path, node in nodes_in(SHIPPED):
        if isinstance(node, ast.Import):
            names = [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names = [node.module]
        else:
            continue
        allowed = {"subprocess"} if path == STARTS_WORKERS else set()
        used = {name.split(".")[0] for name in names} - allowed
        assert not used & (THREADS | NETWORK | INSTALLERS), path


@pytest.mark.parametrize(
    ("paths", "forbidden"),
    [
        (SHIPPED, {"sys.path", "eval", "exec"}),
        # Code that cannot find its own folder does not write there.
        (list(ROOT.glob("addon/**/*.py")), {"__file__", "__path__", "sys.modules"}),
    ],
)
def test_python_and_the_add_on_s_folder_are_left_alone(paths, forbidden):
    for path, node in nodes_in(paths):
        if isinstance(node, ast.Name | ast.Attribute):
            assert ast.unparse(node) not in forbidden, path


def test_the_use_of_files_is_declared():
    manifest = tomllib.loads((ROOT / "blender_manifest.toml").read_text(encoding="utf-8"))
    assert list(manifest["permissions"]) == ["files"]
