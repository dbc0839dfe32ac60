"""3MF files, held to the consortium's own library."""

import locale
import os

import numpy as np
import pytest

from microtess import MicrotessError
from microtess.formats import read_3mf, write_3mf
from microtess.formats.parts import Item, Material, Part, Shape
from support.model_files import (
    CORNERS,
    FACES,
    VOLUME,
    mesh_xml,
    model_xml,
    volume_of,
    write_package,
)

PART = f'<object id="1">{mesh_xml()}</object>'


@pytest.fixture
def lib3mf():
    """It sets the process's locale, which would change how later tests read text."""
    before = locale.setlocale(locale.LC_ALL)
    yield __import__("lib3mf") if os.environ.get("CI") else pytest.importorskip("lib3mf")
    locale.setlocale(locale.LC_ALL, before)


def in_world(part):
    return (part.shape.vertices @ part.matrix[:3, :3].T + part.matrix[:3, 3])[part.shape.triangles]


def placed(x=0, scale=1):
    matrix = np.diag([scale, 1.0, 1, 1])
    matrix[0, 3] = x
    return matrix


def each_of(iterator, getter):
    while iterator.MoveNext():
        yield getattr(iterator, getter)()


def test_lib3mf_reads_our_file_strictly(lib3mf, tmp_path):
    name, red = '<Tür> & "Knauf"', Material("R&D", "#FF0000")
    plain = Shape(CORNERS, FACES)
    painted = Shape(CORNERS, FACES, (None, red), np.array([0, 1, 1, 0]))
    turned = np.array([[0, -1, 0, 30], [1, 0, 0, 0], [0, 0, 1, 2], [0, 0, 0, 1.0]])
    items = [
        Item("", [Part(name, plain, turned)]),
        Item(
            "Pair", [Part(name, plain, placed(50)), Part("Mirrored\x01", painted, placed(90, -2))]
        ),
    ]
    write_3mf.write(tmp_path / "out.3mf", items)

    model = lib3mf.get_wrapper().CreateModel()
    reader = model.QueryReader("3mf")
    reader.SetStrictModeActive(True)
    reader.ReadFromFile(str(tmp_path / "out.3mf"))
    assert (reader.GetWarningCount(), model.GetUnit()) == (0, lib3mf.ModelUnit.MilliMeter)
    meshes = list(each_of(model.GetMeshObjects(), "GetCurrentMeshObject"))
    assert [(each.GetName(), each.IsManifoldAndOriented()) for each in meshes] == [
        (name, True),
        ("Mirrored ", True),
    ]
    vertices = np.array([list(each.Coordinates) for each in meshes[1].GetVertices()])
    triangles = [list(each.Indices) for each in meshes[1].GetTriangleIndices()]
    assert volume_of(vertices[triangles]) == pytest.approx(2 * VOLUME)
    first, pair = each_of(model.GetBuildItems(), "GetCurrent")
    assert [list(row) for row in first.GetObjectTransform().Fields] == turned[:3].T.tolist()
    box = pair.GetOutbox()
    assert (box.MinCoordinate[0], box.MaxCoordinate[0]) == (50, 90)
    group = next(each_of(model.GetBaseMaterialGroups(), "GetCurrentBaseMaterialGroup"))
    names = [group.GetName(meshes[1].GetTriangleProperties(i).PropertyIDs[0]) for i in range(4)]
    assert names == ["Plain", "R&D", "R&D", "Plain"]


def test_we_read_lib3mf_s_file_in_inches(lib3mf, tmp_path):
    wrapper = lib3mf.get_wrapper()
    model = wrapper.CreateModel()
    model.SetUnit(lib3mf.ModelUnit.Inch)
    mesh, assembly = model.AddMeshObject(), model.AddComponentsObject()
    mesh.SetName("Tip")
    mesh.SetGeometry(
        [lib3mf.Position(tuple(each)) for each in CORNERS.tolist()],
        [lib3mf.Triangle(tuple(each)) for each in FACES.tolist()],
    )
    assembly.AddComponent(mesh, wrapper.GetTranslationTransform(1, 0, 0))
    assembly.AddComponent(mesh, wrapper.GetScaleTransform(2, 1, 1))
    model.AddBuildItem(assembly, wrapper.GetTranslationTransform(0, 0, 3))
    model.QueryWriter("3mf").WriteToFile(str(tmp_path / "in.3mf"))
    (item,), warnings = read_3mf.read(tmp_path / "in.3mf")
    moved, scaled = map(in_world, item.parts)
    assert (item.parts[0].name, warnings) == ("Tip", [])
    assert moved == pytest.approx(25.4 * (CORNERS + np.array([1, 0, 3]))[FACES])
    assert scaled == pytest.approx(25.4 * (CORNERS * (2, 1, 1) + (0, 0, 3))[FACES])


def test_a_slicer_s_project_with_objects_in_other_files(tmp_path):
    model = model_xml(
        '<object id="2" name="Knob"><components>'
        '<component p:path="/3D/Objects/a.model" objectid="1"/></components></object>',
        '<item objectid="2" transform="1 0 0 0 1 0 0 0 1 128 128 0"/>',
        f'xmlns:p="{read_3mf.PRODUCTION}" requiredextensions="p"',
    )
    others = {
        "3D/Objects/a.model": model_xml(PART, "").encode("utf-16"),
        "Metadata/model_settings.config": '<part subtype="normal_part"/>',
    }
    (item,), warnings = read_3mf.read(write_package(tmp_path / "in.3mf", model, others))
    assert in_world(item.parts[0]) == pytest.approx((CORNERS + np.array([128, 128, 0]))[FACES])
    assert (item.parts[0].name, "slicer's settings" in warnings[0]) == ("Knob", True)


def doubling(levels):
    """Each object holds the one before it twice."""
    twice = '<object id="{1}"><components>' + 2 * '<component objectid="{0}"/>' + "</components>"
    return PART + "".join(twice.format(n, n + 1) + "</object>" for n in range(1, levels))


REFUSED = {
    "document type": ('<!DOCTYPE a [<!ENTITY b "c">]>' + model_xml(), {}),
    "100 times": (model_xml() + " " * (5 << 20), {}),
    "over 1,000 parts": (model_xml(doubling(30), '<item objectid="30"/>'), {}),
    "part of itself": (
        model_xml('<object id="1"><components><component objectid="1"/></components></object>'),
        {},
    ),
    "not there": (model_xml().replace('v1="0"', 'v1="4"'), {}),
    "not finite": (model_xml().replace("10.5", "nan"), {}),
    "'10,5'": (model_xml().replace("10.5", "10,5"), {}),
    "unit is 'yard'": (model_xml(attributes='unit="yard"'), {}),
    "extension beams": (model_xml(attributes='xmlns:b="beams" requiredextensions="b"'), {}),
    "no mesh to build": (model_xml(build=""), {}),
    "negative volume": (model_xml(), {"Metadata/Slic3r_PE_model.config": 'value="NegativeVolume"'}),
    "damaged": (model_xml()[:-30], {}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_file_is_refused_by_cause(cause, tmp_path, monkeypatch):
    monkeypatch.setattr(read_3mf, "MOST_PARTS", 1000)
    with pytest.raises(MicrotessError, match=cause):
        read_3mf.read(write_package(tmp_path / "in.3mf", *REFUSED[cause]))
