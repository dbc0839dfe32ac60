"""No array can crash the library: each is used as it means, or refused with a Python error."""

import dataclasses
import gc

import numpy as np
import pytest

import microtess
from microtess import MicrotessError, View
from microtess.cage import Cage
from microtess.micro.mtess import file
from microtess.plan import Attribute, Planning
from microtess.surface import Surface
from support import shapes
from support.micro import ball, varied

VERTICES, FACES, UVS = ball(4, 3)
VIEW = View.look_at((0, -4, 0), (0, 0, 0), resolution=(32, 32))
SHAPED = {
    "vertices": VERTICES,
    "faces": FACES,
    "uvs": UVS,
    "normals": VERTICES,
    "height": shapes.hills(8),
}
WEIGHTS = np.linspace(0.5, 1, len(VERTICES))


def laid_out_otherwise(values):
    """Yields the same numbers in other layouts of memory."""
    unaligned = np.frombuffer(bytes(1) + values.tobytes(), values.dtype, offset=1).reshape(
        values.shape
    )
    yield from (np.asfortranarray(values), values[::-1].copy()[::-1], np.repeat(values, 2, 0)[::2])
    yield from (unaligned, values.astype(values.dtype.newbyteorder()), values.tolist())


def spoilt(values):
    yield from (
        values[:-1],
        values[..., :-1],
        values[None],
        values.ravel()[:1],
        values[:0],
        values.T,
    )
    yield from (
        values.astype(kind) for kind in (bool, np.int8, np.uint64, np.float16, complex, object, str)
    )
    yield from (7, "text", [[1, 2], [3]], {}, [None], np.broadcast_to(values[:1], values.shape))
    extremes = (
        (-1, -2, 2**31 - 1, 2**31, -(2**62), 2**62)
        if values.dtype.kind in "iu"
        else (np.nan, np.inf, 3e38, -1e300, 1e-44)
    )
    for extreme in extremes:
        for where in (0, -1, slice(None)):
            changed = values.astype(np.int64 if values.dtype.kind in "iu" else float)
            changed.reshape(-1)[where] = extreme
            yield changed


def tessellated(mode):
    def call(to_camera, **arrays):
        view = dataclasses.replace(VIEW, to_camera=to_camera)
        lengths = {"factor": 3, "edge_length": 0.5, "tolerance": 0.3}
        return microtess.tessellate(
            **arrays, **lengths, view=view, mode=mode, phong=mode != "error", max_triangles=3000
        ).vertices

    return call, SHAPED | {
        "mask": WEIGHTS,
        "density": WEIGHTS,
        "matrix": np.eye(4),
        "to_camera": VIEW.to_camera,
    }


def baked(**arrays):
    high = (arrays.pop("dense"), arrays.pop("dense_faces")) if "dense" in arrays else None
    model = microtess.bake(**arrays, high=high, level=1, max_triangles=300).micromesh
    return microtess.load(file.encode([model])[0])[0].expand(view=VIEW).vertices


CALLS = {
    **{mode: tessellated(mode) for mode in ("fixed", "screen", "error")},
    "bake": (baked, SHAPED | {"color": np.ones((4, 4, 3)), "roughness": WEIGHTS}),
    "trace": (
        baked,
        {"vertices": VERTICES, "faces": FACES, "dense": VERTICES, "dense_faces": FACES},
    ),
    "pattern": (
        lambda factors: microtess.pattern("quad", factors).points,
        {"factors": np.arange(1.0, 7)},
    ),
    "factors": (
        lambda **arrays: microtess.process_factors(**arrays)[0],
        {"edges": np.arange(1.0, 5), "scales": np.ones(2)},
    ),
    "palette": (
        lambda **arrays: microtess.Palette.of("Inks", **arrays).values,
        {"color": np.eye(3), "alpha": np.ones(3)},
    ),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", CALLS)
def test_each_array_is_understood_or_refused(name, monkeypatch):
    call, arguments = CALLS[name]
    expected = call(**arguments)
    refused = 0
    for key, values in arguments.items():
        for same in laid_out_otherwise(values):
            assert np.array_equal(call(**arguments | {key: same}), expected), key
        for wrong in spoilt(values):
            try:
                call(**arguments | {key: wrong})
            except MicrotessError:
                refused += 1
    assert refused >= 10 * len(arguments)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_micro_mesh_with_wrong_parts_raises_a_python_error():
    model = varied()
    refused = 0
    for part in ("base_mesh", "colouring", None):
        owner = getattr(model, part) if part else model
        arrays = {
            key: each
            for key, each in vars(owner).items()
            if key in owner.__dataclass_fields__ and isinstance(each, np.ndarray)
        }
        for key, wrong in (
            (key, wrong)
            for key, each in arrays.items()
            for wrong in spoilt(each.astype(np.int32) if each.dtype == bool else each)
        ):
            for use in (lambda each: each.expand(1, view=VIEW), lambda each: file.encode([each])):
                try:
                    changed = dataclasses.replace(owner, **{key: wrong})
                    use(dataclasses.replace(model, **{part: changed}) if part else changed)
                except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError):
                    refused += 1
    assert refused > 200


def test_outputs_of_the_wrong_size_type_or_layout_are_never_written():
    cage = Cage(VERTICES, np.arange(0, FACES.size + 1, 3), FACES.ravel())
    plan = Planning(Surface(cage), microtess.Settings(mode="fixed", factor=2)).result()
    good = np.zeros((plan.sizes["point"], 3), np.float32)
    locked = good.copy()
    locked.flags.writeable = False
    for wrong in (good[1:], good.astype(float), good[::-1], np.asfortranarray(good), locked):
        with pytest.raises(MicrotessError):
            plan.fill({"positions": wrong})
        with pytest.raises(MicrotessError):
            plan.fill(
                {"positions": good}, [(Attribute("point", cage.positions, "blend_floats"), wrong)]
            )
    assert not good.any()


def test_a_cage_s_tables_outlive_it_and_cannot_be_changed():
    count = 300_000
    corners = Cage(np.zeros((count, 3)), np.arange(0, count + 1, 3), np.arange(count)).corner_fans
    gc.collect()
    assert np.array_equal(corners, np.arange(count))
    with pytest.raises(ValueError, match="WRITEABLE"):
        corners.flags.writeable = True
