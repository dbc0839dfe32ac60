"""Loading the add-on, also over what an older version left in the process."""

import importlib
import sys
from types import ModuleType

import bpy
import pytest

import microtess
import microtess_addon
from microtess_addon import restart
from support.processes import command_after
from support.scenes import run_command


def test_the_add_on_expects_this_core():
    assert microtess.__version__ == restart.CORE_VERSION


def test_enabling_does_not_load_the_library():
    report = (
        "import bpy, importlib, os, microtess.core; "
        f"importlib.import_module({microtess_addon.__name__!r}).register(); "
        "loads = microtess.core.library.cache_info; before = loads().misses; "
        "bpy.ops.mesh.primitive_cube_add(); bpy.ops.microtess.add(factor=2); "
        "print('loads:', before, loads().misses, flush=True); os._exit(0)"
    )
    assert "loads: 0 1" in run_command(start=command_after(report)).stdout


def test_an_older_core_asks_for_a_restart(monkeypatch, capsys):
    name, older = microtess_addon.__name__, ModuleType("microtess")
    older.__version__ = "0.1.0"
    # Blender forgets an extension's own modules when it updates one, but not those of its wheels.
    for each in list(sys.modules):
        if each.startswith((name, "microtess.")):
            monkeypatch.delitem(sys.modules, each)
    monkeypatch.setitem(sys.modules, "microtess", older)
    # The import below also replaces the add-on in its parent package, if it has one.
    parent, _, child = name.rpartition(".")
    if parent:
        monkeypatch.setattr(sys.modules[parent], child, microtess_addon)
    updated = importlib.import_module(name)
    updated.register()
    shown = hasattr(bpy.types, "MICROTESS_PT_restart")
    updated.unregister()
    assert capsys.readouterr().err == "Restart Blender to finish updating Microtess.\n"
    assert shown and not hasattr(bpy.types, "MICROTESS_PT_restart")


@pytest.mark.skipif(bool(bpy.app.binary_path), reason="only the module can hang")
def test_a_script_on_the_module_comes_to_an_end():
    """It hangs if anything, such as the cache of subscripted generic types, keeps bpy alive."""
    script = "import bpy, microtess_addon; microtess_addon.register(); bpy.ops.microtess.add()"
    ended = run_command(start=[sys.executable, "-c", f"{script}; print('added', flush=True)"])
    assert "added" in ended.stdout
