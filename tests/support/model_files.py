"""One tetrahedron in each format that is read as text, and 3MF packages from their XML."""

import struct
import zipfile

import numpy as np

CORNERS = np.array([(0, 0, 0), (10.5, 0, 0), (0, 20.25, 0), (0, 0, 5.5)])
FACES = np.array([(0, 2, 1), (0, 1, 3), (1, 2, 3), (0, 3, 2)])
VOLUME = 10.5 * 20.25 * 5.5 / 6
CORE = "http://schemas.microsoft.com/3dmanufacturing/core/2015/02"


def volume_of(triangles):
    a, b, c = (np.asarray(triangles, float) - np.reshape(triangles, (-1, 3))[0]).transpose(1, 0, 2)
    return np.sum(a * np.cross(b, c)) / 6


def _rows(start, values):
    return "".join(f"{start}{' '.join(map(str, row))}\n" for row in values.tolist())


def obj(corners=CORNERS, faces=FACES):
    return (_rows("v ", corners) + _rows("f ", faces + 1)).encode()


def _ply_header(kind, corners, faces):
    return (
        f"ply\nformat {kind} 1.0\nelement vertex {len(corners)}\n"
        "property double x\nproperty double y\nproperty double z\n"
        f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    ).encode()


def ply(corners=CORNERS, faces=FACES):
    return _ply_header("ascii", corners, faces) + (_rows("", corners) + _rows("3 ", faces)).encode()


def binary_ply(corners=CORNERS, faces=FACES, order="<"):
    kind = "binary_little_endian" if order == "<" else "binary_big_endian"
    rows = b"".join(struct.pack(f"{order}B{len(face)}i", len(face), *face) for face in faces)
    return _ply_header(kind, corners, faces) + corners.astype(f"{order}f8").tobytes() + rows


def stl(corners=CORNERS, faces=FACES):
    facets = "".join(
        f"facet normal 0 0 0\n outer loop\n{_rows('  vertex ', corners[face])} endloop\nendfacet\n"
        for face in faces
    )
    return f"solid Part\n{facets}endsolid Part\n".encode()


def binary_stl(corners=CORNERS, faces=FACES, count=None):
    rows = b"".join(struct.pack("<12x9f2x", *corners[face].ravel()) for face in faces)
    return (
        b"solid, but binary".ljust(80)
        + struct.pack("<I", len(faces) if count is None else count)
        + rows
    )


def mesh_xml(corners=CORNERS, faces=FACES):
    vertices = "".join(f'<vertex x="{x}" y="{y}" z="{z}"/>' for x, y, z in corners.tolist())
    triangles = "".join(f'<triangle v1="{a}" v2="{b}" v3="{c}"/>' for a, b, c in faces.tolist())
    return f"<mesh><vertices>{vertices}</vertices><triangles>{triangles}</triangles></mesh>"


def model_xml(resources=None, build='<item objectid="1"/>', attributes=""):
    resources = resources or f'<object id="1" name="Part">{mesh_xml()}</object>'
    return (
        f'<model xmlns="{CORE}" {attributes}>'
        f"<resources>{resources}</resources><build>{build}</build></model>"
    )


def write_package(path, model, others=None):
    relations = (
        '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
        '<Relationship Id="r" Target="/3D/Main.model" '
        'Type="http://schemas.microsoft.com/3dmanufacturing/2013/01/3dmodel"/></Relationships>'
    )
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in {
            "_rels/.rels": relations,
            "3D/Main.model": model,
            **(others or {}),
        }.items():
            # Without a date, the bytes are the same in every run.
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
    return path
