import os
import shutil
import sys

import pytest

EXTENSION = "bl_ext.user_default.microtess"

# In a real Blender the add-on is the installed extension; the tests know it by pip's name.
if EXTENSION in sys.modules:
    for name, module in list(sys.modules.items()):
        if name.startswith(EXTENSION):
            sys.modules[name.replace(EXTENSION, "microtess_addon")] = module

STATUS = pytest.StashKey()


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session):
    session.config.stash[STATUS] = session.exitstatus


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config):
    """The module of Blender 4.2 crashes as Python exits, which would hide the tests' status."""
    bpy = sys.modules.get("bpy")
    if bpy and not bpy.app.binary_path and bpy.app.version < (4, 3) and STATUS in config.stash:
        sys.stdout.flush()
        sys.stderr.flush()
        shutil.rmtree(bpy.app.tempdir, ignore_errors=True)
        os._exit(config.stash[STATUS])
