"""A Blender that stores meshes in another way gets a message, and no write."""

from types import SimpleNamespace

import bpy
import numpy as np
import pytest

from microtess import MicrotessError
from microtess.plan import Plan
from microtess_addon.blender import arrays
from support.scenes import change, points, primitive, status

UNKNOWN = "stores meshes in a way that this Microtess does not know"


@pytest.mark.parametrize(
    ("data_type", "layout"),
    [
        ("FLOAT_VECTOR", (np.float32, 4)),
        ("FLOAT_VECTOR", (np.int32, 3)),
        ("INT", (np.int64, 1)),
        ("INT", (np.float32, 1)),
        ("INT32_2D", (np.int16, 2)),
    ],
)
def test_another_layout_is_reported_and_no_result_is_written(data_type, layout, monkeypatch):
    obj = primitive("uv_sphere")
    before = points(obj)
    with monkeypatch.context() as patch:
        patch.setitem(arrays.LAYOUTS, data_type, layout)
        patch.setattr(Plan, "fill", lambda *_: pytest.fail("written"))
        with pytest.raises(RuntimeError, match=UNKNOWN):
            bpy.ops.microtess.add(factor=2)
    assert np.array_equal(points(obj), before)


def test_an_array_of_another_type_or_name_is_refused():
    mesh = primitive("cube").data
    with pytest.raises(MicrotessError, match=UNKNOWN):
        arrays.named(mesh, ".corner_vert", "FLOAT")
    renamed = SimpleNamespace(attributes={}, loops=mesh.loops)
    with pytest.raises(MicrotessError, match=UNKNOWN):
        arrays.named(renamed, ".corner_vert", "INT")


def test_an_earlier_result_stays(monkeypatch):
    obj = primitive("uv_sphere")
    bpy.ops.microtess.add(factor=2)
    before = points(obj)
    monkeypatch.setitem(arrays.LAYOUTS, "INT", (np.int64, 1))
    change(obj, factor=3)
    assert UNKNOWN in status(obj).error
    assert np.array_equal(points(obj), before)
