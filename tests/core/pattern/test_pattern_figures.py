"""A pattern's picture, read back from the SVG."""

import dataclasses
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import microtess


def shapes_of(svg, kind):
    path = ElementTree.fromstring(svg).find(f".//*[@class='{kind}']")
    parts = [] if path is None else path.get("d").split("M")[1:]
    return np.array([re.findall(r"(-?[\d.]+),(-?[\d.]+)", part) for part in parts], float)


def texts_of(svg):
    return [each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")]


def turning(lines):
    """Positive for clockwise, since an SVG's y runs down."""
    (ax, ay), (bx, by) = np.diff(lines[:, :3], axis=1).transpose(1, 2, 0)
    return (ax * by - ay * bx) / 2


@pytest.mark.parametrize(("output", "sign"), [("cw", 1), ("ccw", -1)])
@pytest.mark.parametrize(
    ("domain", "factors", "area"),
    [("tri", [2, 3, 4, 3], 3**0.5 / 4), ("quad", [1, 2, 3, 4, 3, 2], 1)],
)
def test_triangles_cover_the_domain_and_wind_as_named(domain, factors, area, output, sign):
    made = microtess.pattern(domain, factors, output=output)
    svg = made._repr_svg_()
    areas = sign * turning(shapes_of(svg, output))
    arrows = shapes_of(svg, "arrows")
    assert len(areas) == len(arrows) == len(made.primitives) and (areas > 0).all()
    assert areas.sum() == pytest.approx(1e6 * area, rel=1e-3)
    assert (sign * turning(arrows) > 0).all()
    assert len(shapes_of(svg, "points")) - len(shapes_of(svg, "edges")) + len(areas) == 1
    assert f"{len(made.points)} points, {len(areas)} triangles" in texts_of(svg)


@pytest.mark.parametrize(
    ("domain", "factors"), [("tri", [2, 3, 5, 1]), ("quad", [2, 3, 5, 7, 1, 1])]
)
def test_each_factor_stands_beside_its_edge(domain, factors):
    figure = microtess.pattern(domain, factors).figure
    corners = figure.outline @ (1, 1j)
    for start, end in zip(corners, np.roll(corners, 1), strict=True):
        segments = np.isclose(((figure.points @ (1, 1j) - start) / (end - start)).imag, 0).sum() - 1
        nearest = min(figure.labels, key=lambda each: abs(2 * complex(*each.centre) - start - end))
        assert nearest.text.startswith(f"{segments} (")


def test_lines_points_and_culled_patches():
    lines = microtess.pattern("isoline", [3, 4]).svg()
    assert len(shapes_of(lines, "edges")) == 12 and "15 points, 12 lines" in texts_of(lines)
    points = microtess.pattern("quad", [2] * 6, output="point").svg()
    assert (len(shapes_of(points, "points")), len(shapes_of(points, "edges"))) == (9, 0)
    culled = microtess.pattern("tri", [1, float("nan"), 1, 1]).svg()
    assert not len(shapes_of(culled, "points")) and "culled" in texts_of(culled)[-1]


def test_text_stays_text():
    made = dataclasses.replace(microtess.pattern("tri", [1] * 4), partition="<b>&")
    assert any("<b>&" in each for each in texts_of(made.svg()))


def test_the_manual_s_pictures_are_current():
    from tools.pattern_pictures import pictures

    for path, svg in pictures().items():
        assert path.read_text(encoding="utf-8") == svg, "run: python -m tools.pattern_pictures"
