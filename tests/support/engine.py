"""Shades a .glb file as a game engine would, without Blender's importer."""

import numpy as np

from microtess.micro.tilts import unit

from .gltf import Glb
from .scenes import pixels_of

# From glTF's axes to Blender's.
Z_UP = np.array([(1, 0, 0), (0, 0, -1), (0, 1, 0)], float)
CLAMP = 33071


def _sample(pixels, uvs, clamps):
    """Bilinear, with v running down as in glTF."""
    size = len(pixels)
    at = uvs * size - 0.5
    cells = np.floor(at).astype(int)
    total = 0
    for step in ((0, 0), (1, 0), (0, 1), (1, 1)):
        x, y = ((cells + step).clip(0, size - 1) if clamps else (cells + step) % size).T
        total = (
            total + pixels[size - 1 - y, x, :3] * (1 - np.abs(at - cells - step)).prod(1)[:, None]
        )
    return total


class Engine(Glb):
    def __init__(self, path):
        super().__init__(path)
        self._folder = path.parent

    def primitives(self, node):
        return self["meshes"][self.named("nodes", node)["mesh"]]["primitives"]

    def triangles(self, node):
        return (
            sum(self["accessors"][each["indices"]]["count"] for each in self.primitives(node)) // 3
        )

    def normal_map(self, primitive):
        """Its pixels, its UV set, and whether it is clamped."""
        info = self["materials"][primitive["material"]]["normalTexture"]
        texture = self["textures"][info["index"]]
        view = self["bufferViews"][self["images"][texture["source"]]["bufferView"]]
        path = self._folder / "engine.png"
        path.write_bytes(self._buffer[view.get("byteOffset", 0) :][: view["byteLength"]])
        clamps = self["samplers"][texture["sampler"]].get("wrapS") == CLAMP
        return pixels_of(path), info.get("texCoord", 0), clamps

    def shade(self, node, primitive=0, scale=(1, 1, 1), count=4000, by_uvs=False):
        """Random points of a mesh and their shading normals, in the node's space under a scale.
        With `by_uvs` the points are their UVs."""
        primitive = self.primitives(node)[primitive]
        values = {name: self.array(each) for name, each in primitive["attributes"].items()}
        triangles = self.array(primitive["indices"]).reshape(-1, 3)
        a, b, c = values["POSITION"][triangles.T].astype(float)
        areas, random = np.linalg.norm(np.cross(b - a, c - a), axis=1), np.random.default_rng(0)
        triangles = triangles[random.choice(len(areas), count, p=areas / areas.sum())]
        weights = random.dirichlet((1, 1, 1), count)

        def blended(values):
            return np.einsum("nk,nkj->nj", weights, values[triangles])

        pixels, uv_set, clamps = self.normal_map(primitive)
        x, y, z = (2 * _sample(pixels, blended(values[f"TEXCOORD_{uv_set}"]), clamps) - 1).T
        normal = blended(unit(values["NORMAL"] @ Z_UP.T / scale))
        tangent = blended(unit(values["TANGENT"][:, :3] @ Z_UP.T * scale))
        bitangent = np.cross(normal, tangent) * blended(values["TANGENT"][:, 3:])
        shaded = x[:, None] * tangent + y[:, None] * bitangent + z[:, None] * normal
        if by_uvs:
            return blended(values["TEXCOORD_0"]) * (1, -1) + (0, 1), unit(shaded)
        return blended(values["POSITION"]) @ Z_UP.T, unit(shaded)


def degrees(a, b):
    return np.degrees(np.arccos((unit(a) * unit(b)).sum(axis=1).clip(-1, 1)))
