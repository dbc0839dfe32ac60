import os
import shutil
import sys

import pytest

EXTENSION = "bl_ext.user_default.microtess"

# In a real Blender the add-on is the installed extension. Give its modules the names that they
# have when pip installs them, which the tests import.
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
    """On bpy 4.2, ends the process at once with the tests' status.

    That module crashes in Python's normal exit. A worker of pytest-xdist has reported by now.
    """
    bpy = sys.modules.get("bpy")
    if bpy and not bpy.app.binary_path and bpy.app.version < (4, 3) and STATUS in config.stash:
        sys.stdout.flush()
        sys.stderr.flush()
        shutil.rmtree(bpy.app.tempdir, ignore_errors=True)
        os._exit(config.stash[STATUS])
