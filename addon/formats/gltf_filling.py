"""Puts the real geometry into the primitives that Blender's glTF exporter made of a proxy."""

from typing import Any

import numpy as np

from microtess.core import Array
from microtess.formats.corners import rows, unit
from microtess.micro.base_mesh import compacted

from .gltf_proxies import MARK, Geometry, Proxies, Skin, colour_mark
from .shown import Y_UP

COMPONENTS = {5121: np.uint8, 5123: np.uint16, 5125: np.uint32, 5126: np.float32}
TYPES = {1: "SCALAR", 2: "VEC2", 3: "VEC3", 4: "VEC4"}


def _first_row(accessor: Any) -> Array:
    """Of an accessor of the proxy's, in which whole numbers are normalised."""
    dtype: np.dtype[Any] = np.dtype(COMPONENTS[accessor.component_type])
    values = np.frombuffer(accessor.buffer_view.data, dtype).reshape(accessor.count, -1)
    return values[0] / (1 if dtype.kind == "f" else np.iinfo(dtype).max)


class _Accessors:
    """Makes the exporter's accessors, with the classes that it used for a primitive."""

    def __init__(self, primitive: Any) -> None:
        # This exists only once the exporter is enabled.
        from io_scene_gltf2.io.com import gltf2_io

        self._classes = gltf2_io
        views = primitive.indices.buffer_view, primitive.attributes[MARK].buffer_view
        self._data = type(views[0])
        self._index_target, self._vertex_target = (each.bufferViewTarget for each in views)

    def _new(self, values: Array, bounded: bool = False, **fields: Any) -> Any:
        columns = values.reshape(len(values), -1).T
        unset = "buffer_view byte_offset extensions extras max min name normalized sparse"
        if bounded:
            fields["min"] = [float(each.min()) for each in columns]
            fields["max"] = [float(each.max()) for each in columns]
        return self._classes.Accessor(
            component_type=self._component(values),
            count=len(values),
            type=TYPES[len(columns)],
            **(dict.fromkeys(unset.split()) | fields),
        )

    @staticmethod
    def _component(values: Array) -> int:
        return next(code for code, dtype in COMPONENTS.items() if values.dtype == dtype)

    def indices(self, values: Array, vertex_count: int) -> Any:
        # The highest number of a type restarts a strip, so glTF forbids it.
        values = values.astype(np.uint16) if vertex_count < 1 << 16 else values.view(np.uint32)
        return self._new(values, buffer_view=self._data(values.tobytes(), self._index_target))

    def dense(self, values: Array, **options: Any) -> Any:
        view = self._data(values.tobytes(), self._vertex_target)
        return self._new(values, buffer_view=view, **options)

    def like(self, model: Any, values: Array) -> Any:
        """With the component type of an accessor of the proxy's."""
        dtype: np.dtype[Any] = np.dtype(COMPONENTS[model.component_type])
        if dtype.kind != "f":
            values = values.clip(0, 1) * float(np.iinfo(dtype).max) + 0.5
        return self.dense(values.astype(dtype, copy=False), normalized=model.normalized)

    def morph(self, changed: Array, offsets: Array, count: int, bounded: bool) -> Any:
        """Of `count` offsets, which are zero but for these. It is sparse where that is smaller."""
        if not len(changed):
            changed, offsets = np.zeros(1, np.intp), np.zeros((1, 3), np.float32)
        if 4 * len(changed) + 60 >= 3 * count:
            values = np.zeros((count, 3), np.float32)
            values[changed] = offsets
            return self.dense(values, bounded=bounded)
        places = changed.astype(np.uint32)
        classes, unset = self._classes, dict.fromkeys(("extensions", "extras"))
        sparse = classes.AccessorSparse(
            count=len(changed),
            indices=classes.AccessorSparseIndices(
                buffer_view=self._data(places.tobytes()),
                byte_offset=None,
                component_type=self._component(places),
                **unset,
            ),
            values=classes.AccessorSparseValues(
                buffer_view=self._data(offsets.tobytes()), byte_offset=None, **unset
            ),
            **unset,
        )
        # The bounds include the offsets that are left out.
        accessor = self._new(np.vstack([offsets, offsets[:1] * 0]), bounded, sparse=sparse)
        accessor.count = count
        return accessor


class _Primitive:
    """One material's part of a geometry, in glTF's space."""

    def __init__(self, geometry: Geometry, slot: int, matrix: Array, make: _Accessors) -> None:
        self._geometry, self._make = geometry, make
        self._used, indices = None, geometry.indices[slot]
        if len(geometry.indices) > 1:
            self._used, indices = compacted(indices, len(geometry.vertices))
        self._vertices = self._own(geometry.vertices)
        self.indices = make.indices(indices, len(self._vertices))
        self._linear, self._place = matrix[:, :3].T.astype(np.float32), matrix[:, 3]
        self._for_normals = np.linalg.pinv(matrix[:, :3]).astype(np.float32)

    def _own(self, values: Array) -> Array:
        return values if self._used is None else rows(values, self._used)

    def _normals(self, steps: Array) -> Array:
        return unit(steps[:, :3].astype(np.float32) @ self._for_normals, (0, 1, 0))

    def attributes(self, models: dict[str, Any]) -> dict[str, Any]:
        """Those that the proxy got, but for its skin."""
        geometry, make = self._geometry, self._make
        positions = rows(geometry.shapes[0], self._vertices) @ self._linear
        if self._place.any():
            positions += self._place
        made = {
            "POSITION": make.dense(positions, bounded=True),
            "NORMAL": make.dense(self._normals(self._own(geometry.normals[0]))),
        }
        for name, model in models.items():
            if name.startswith("TEXCOORD_"):
                uvs = self._own(geometry.uvs[int(name.removeprefix("TEXCOORD_"))]).copy()
                uvs[:, 1] = 1 - uvs[:, 1]
                made[name] = make.dense(uvs)
            elif name == "TANGENT" and geometry.tangents is not None:
                made[name] = make.dense(self._tangents(self._own(geometry.tangents)))
            elif name.startswith("COLOR_"):
                made[name] = make.like(model, self._colours(_first_row(model)))
            elif name.startswith("_") and name != MARK:
                made[name] = make.like(model, self._own(geometry.custom[name]))
        return made

    def _tangents(self, steps: Array) -> Array:
        tangents = steps.astype(np.float32)
        # Where UVs have no area Blender's tangents are zero, which glTF forbids.
        tangents[:, :3] = unit(tangents[:, :3] @ self._linear, (1, 0, 0))
        is_mirrored = np.linalg.det(self._linear) < 0
        tangents[:, 3] = np.where((steps[:, 3] < 0) != is_mirrored, -1, 1)
        return tangents

    def _colours(self, marks: Array) -> Array:
        """Each channel comes from the attribute whose mark the proxy's has, or else is white."""
        layers = self._geometry.colours
        known = np.array([colour_mark(place, len(layers)) for place in range(len(layers) + 1)])
        colours = np.ones((len(self._vertices), len(marks)), np.float32)
        for channel, mark in enumerate(marks):
            if (place := int(np.abs(known - mark).argmin())) < len(layers):
                colours[:, channel] = self._own(layers[place][:, channel])
        return colours

    def skin(self, skin: Skin, joints: list[str], keeps_all: bool) -> dict[str, Any]:
        kept = slice(None if keeps_all else 4)
        weights = rows(skin.weights, self._vertices)[:, kept]
        dtype = np.uint8 if len(joints) < 256 else np.uint16
        places = np.array([joints.index(name) for name in skin.bones], dtype)
        numbers = places[rows(skin.numbers, self._vertices)[:, kept]] * (weights > 0)
        # The exporter adds a neutral bone after the others.
        strays = weights[:, 0] == 0
        numbers[strays, 0], weights[strays, 0] = len(joints), 1
        weights = weights / np.einsum("ij->i", weights)[:, None]
        return {
            f"{name}_{first // 4}": self._make.dense(values[:, first : first + 4])
            for first in range(0, weights.shape[1], 4)
            for name, values in (("JOINTS", numbers), ("WEIGHTS", weights))
        }

    def target(self, name: str) -> dict[str, Any]:
        """The morph target of a shape key."""
        geometry, count = self._geometry, len(self._vertices)
        key, base = geometry.keys[name]
        moves = rows(geometry.shapes[key] - geometry.shapes[base], self._vertices)
        moved = np.flatnonzero(np.einsum("ij,ij->i", moves, moves) > 0)
        after, before = (self._own(geometry.normals[each]) for each in (key, base))
        turned = np.flatnonzero(after.view(np.uint64) != before.view(np.uint64))
        turns = self._normals(rows(after, turned)) - self._normals(rows(before, turned))
        return {
            "POSITION": self._make.morph(moved, rows(moves, moved) @ self._linear, count, True),
            "NORMAL": self._make.morph(turned, turns, count, False),
        }


class Filler:
    """Serves one export."""

    def __init__(self, proxies: Proxies) -> None:
        self._proxies = proxies
        self._filled: dict[Any, tuple[Any, Any, Any]] = {}
        """By the mark's accessor, which primitives share if they differ only in their material."""

    def fill(self, node: Any, obj: Any, keeps_all_weights: bool) -> None:
        """Does nothing unless the node's mesh is a proxy."""
        for place, primitive in enumerate(node.mesh.primitives if node.mesh else ()):
            if (mark := primitive.attributes.get(MARK)) is None:
                continue
            if mark not in self._filled:
                geometry = self._proxies.geometries[int(_first_row(mark)[0])]
                # glTF ignores the transform of a skinned node.
                matrix = Y_UP @ np.array(obj.matrix_world) if node.skin else Y_UP
                slot = list(geometry.indices)[place]
                part = _Primitive(geometry, slot, matrix, _Accessors(primitive))
                attributes = part.attributes(primitive.attributes)
                if node.skin and geometry.skin:
                    joints = [each.name for each in node.skin.joints]
                    attributes |= part.skin(geometry.skin, joints, keeps_all_weights)
                names = node.mesh.extras["targetNames"] if primitive.targets else []
                self._filled[mark] = attributes, part.indices, list(map(part.target, names))
            attributes, primitive.indices, targets = self._filled[mark]
            # The exporter later replaces the accessors in these by their numbers.
            primitive.attributes = dict(attributes)
            primitive.targets = [dict(each) for each in targets] or primitive.targets
