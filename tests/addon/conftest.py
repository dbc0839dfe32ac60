import bpy
import pytest

import microtess_addon
from microtess_addon.modifier import group
from microtess_addon.rebuild import exit_status, handlers, result, runtime, update


@pytest.fixture(scope="session")
def empty_file(tmp_path_factory):
    """It has the node group already, which would otherwise be built for every test."""
    microtess_addon.register()
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    group.shared_group().use_fake_user = True
    path = tmp_path_factory.mktemp("blender") / "empty.blend"
    bpy.ops.wm.save_as_mainfile(filepath=str(path))
    return path


@pytest.fixture(autouse=True)
def fresh_scene(empty_file, monkeypatch):
    """Blender only prints what a handler raises; here that fails the test."""
    raised, on_change = [], handlers._on_change

    def recording(*arguments, **options):
        try:
            on_change(*arguments, **options)
        except Exception as error:
            raised.append(error)

    monkeypatch.setattr(handlers, "_on_change", recording)
    monkeypatch.setattr(update, "print_exception", raised.append)
    microtess_addon.register()
    bpy.ops.wm.open_mainfile(filepath=str(empty_file))
    yield
    # Tests make results fail on purpose.
    runtime.replace()
    exit_status.heed_all()
    if raised:
        raise raised[0]


@pytest.fixture
def builds(monkeypatch):
    """Grows by one for each result that the core makes."""
    made, write = [], result.writing
    monkeypatch.setattr(result, "writing", lambda *arguments: made.append(1) or write(*arguments))
    return made
