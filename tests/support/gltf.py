"""glTF files, made and read without Blender, and Khronos' validator."""

import base64
import json
import os
import shutil
import struct
import subprocess
import warnings

import numpy as np
import pytest

from .data import ROOT
from .processes import program

TYPES = {5121: "u1", 5123: "u2", 5125: "u4", 5126: "f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
VALIDATE = """
const bytes = new Uint8Array(require("fs").readFileSync(process.argv[1]));
require("gltf-validator").validateBytes(bytes).then(r => console.log(JSON.stringify(r.issues)));
"""


def validator_errors(path):
    """Those of a .glb file. Without the validator a test skips, or in CI fails."""
    import bpy

    if bpy.app.binary_path and not shutil.which("node"):
        # A Blender in a root of its own cannot reach it. The runs on the module validate.
        warnings.warn("The glTF file was not validated.", stacklevel=2)
        return []
    modules = ROOT / "build/node/node_modules"
    if not (modules / "gltf-validator").exists():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("needs Khronos' validator: npm install --prefix build/node gltf-validator")
    done = subprocess.run(
        [program("node"), "-e", VALIDATE, str(path)],
        env={**os.environ, "NODE_PATH": str(modules)},
        capture_output=True,
        check=True,
        timeout=60,
    )
    return [each for each in json.loads(done.stdout)["messages"] if each["severity"] == 0]


class Glb(dict):
    """A .glb file's JSON, and its accessors' values."""

    def __init__(self, path):
        data = path.read_bytes()
        end = 20 + struct.unpack_from("<I", data, 12)[0]
        super().__init__(json.loads(data[20:end]))
        self._buffer = data[end + 8 :]

    def _view(self, entry, component_type, count, width):
        view, dtype = self["bufferViews"][entry["bufferView"]], np.dtype(TYPES[component_type])
        offset = view.get("byteOffset", 0) + entry.get("byteOffset", 0)
        strides = view.get("byteStride", width * dtype.itemsize), dtype.itemsize
        return np.ndarray((count, width), dtype, self._buffer, offset, strides)

    def array(self, index):
        entry = self["accessors"][index]
        kind, width = entry["componentType"], WIDTHS[entry["type"]]
        values = np.zeros((entry["count"], width), TYPES[kind])
        if "bufferView" in entry:
            values[:] = self._view(entry, kind, entry["count"], width)
        if sparse := entry.get("sparse"):
            rows = self._view(
                sparse["indices"], sparse["indices"]["componentType"], sparse["count"], 1
            )
            values[rows[:, 0]] = self._view(sparse["values"], kind, sparse["count"], width)
        return values

    def named(self, kind, name):
        (found,) = (each for each in self[kind] if each.get("name") == name)
        return found

    def primitive(self, node_name):
        return self["meshes"][self.named("nodes", node_name)["mesh"]]["primitives"][0]

    def channels(self):
        """The times and values of each animation's, node's and property's keys."""
        return {
            (
                each.get("name", ""),
                self["nodes"][target["node"]].get("name", target["node"]),
                target["path"],
            ): (
                self.array(sampler["input"])[:, 0],
                self.array(sampler["output"]),
            )
            for each in self.get("animations", ())
            for channel in each["channels"]
            for target, sampler in [(channel["target"], each["samplers"][channel["sampler"]])]
        }


class Gltf(dict):
    """Builds a .gltf file."""

    def __init__(self, **content):
        super().__init__(asset={"version": "2.0"}, scene=0, accessors=[], bufferViews=[])
        self.update(content)
        self._buffer = b""

    def accessor(self, values, component_type=5126):
        values = np.array(values, TYPES[component_type]).reshape(len(values), -1)
        view = {"buffer": 0, "byteOffset": len(self._buffer), "byteLength": values.nbytes}
        self._buffer += values.tobytes() + bytes(-values.nbytes % 4)
        self["bufferViews"].append(view)
        self["accessors"].append(
            {
                "bufferView": len(self["bufferViews"]) - 1,
                "componentType": component_type,
                "count": len(values),
                "type": next(name for name, width in WIDTHS.items() if width == values.shape[1]),
                "min": values.min(axis=0).tolist(),
                "max": values.max(axis=0).tolist(),
            }
        )
        return len(self["accessors"]) - 1

    def square(self, **attributes):
        """A primitive from the origin to (1, 0, -1) that faces up."""
        attributes = {
            "POSITION": [(0, 0, 0), (1, 0, 0), (1, 0, -1), (0, 0, -1)],
            "NORMAL": [(0, 1, 0)] * 4,
            "TEXCOORD_0": [(0, 1), (1, 1), (1, 0), (0, 0)],
        } | attributes
        return {
            "attributes": {name: self.accessor(values) for name, values in attributes.items()},
            "indices": self.accessor([0, 1, 2, 0, 2, 3], 5123),
        }

    def write(self, path):
        uri = "data:application/octet-stream;base64," + base64.b64encode(self._buffer).decode()
        self["buffers"] = [{"uri": uri, "byteLength": len(self._buffer)}]
        self.setdefault("scenes", [{"nodes": list(range(len(self["nodes"])))}])
        path.write_text(json.dumps(self, indent=1))
        return path
