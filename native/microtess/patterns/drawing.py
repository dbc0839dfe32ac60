"""A pattern laid out as a figure, for the SVG and for the viewport alike."""

from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from ..core import Array

if TYPE_CHECKING:
    from . import Pattern

FACTOR_NAMES = {
    "tri": ("u = 0", "v = 0", "w = 0", "inside"),
    "quad": ("u = 0", "v = 0", "u = 1", "v = 1", "inside u", "inside v"),
    "isoline": ("density", "detail"),
}
PAPER = "#fbfaf7"
INK = "#22303c"
FAINT = "#c4c9ce"
FILLS = {"cw": "#bfdcf5", "ccw": "#fbd9b0"}
ARROW = "#55708a"
# The figure's frame: left, top, width and height, where the domain's side is 1 and y runs down.
FRAME = (-0.2, -0.17, 1.4, 1.5)
TEXT_SIZE = 0.055
SMALLEST_ARROW = 0.017
_RISE = 0.75**0.5


@dataclass(frozen=True)
class Label:
    text: str
    centre: tuple[float, float]
    degrees: float = 0
    """Clockwise."""


@dataclass(frozen=True)
class Figure:
    """What to draw, in the coordinates of FRAME."""

    outline: Array
    points: Array
    point_radius: float
    edges: Array
    """Pairs of points."""
    line_width: float
    triangles: dict[str, Array]
    """Triples of points, by how they wind here: cw or ccw."""
    arrows: Array
    """Lines of several points that show the winding, in the triangles with room for one."""
    labels: list[Label]


def _in_figure(domain: str, uv: Array) -> Array:
    """Maps (u, v) into the figure. As in Direct3D's own figures, u runs right and v down, which
    makes cw clockwise."""
    if domain != "tri":
        return uv
    return np.asarray(uv @ [[1, 0], [0.5, _RISE]] + (0, (1 - _RISE) / 2))


def _arrows(corners: Array, areas: Array) -> Array:
    """An arrow for each triangle with room: three quarters of a turn within its inscribed circle,
    and a head."""
    sides = np.linalg.norm(np.roll(corners, 1, axis=1) - np.roll(corners, 2, axis=1), axis=2)
    around = np.maximum(sides.sum(axis=1), 1e-12)
    centres = (corners * sides[..., None]).sum(axis=1) / around[:, None]
    radii = 2 * np.abs(areas) / around
    arc = np.exp(1j * np.linspace(0, 1.5 * np.pi, 10))
    line = np.array([*arc, arc[-1] - 0.6 - 0.4j, arc[-1], arc[-1] - 0.45 + 0.55j])
    sizes = np.minimum(0.45 * radii, 0.04)[:, None]
    lines = np.stack([sizes * line.real, sizes * line.imag * np.sign(areas)[:, None]], axis=2)
    return np.asarray((lines + centres[:, None])[radii > SMALLEST_ARROW])


def _labels(pattern: "Pattern") -> list[Label]:
    names = FACTOR_NAMES[pattern.domain]
    values = [f"{each:.4g}" for each in pattern.factors]
    texts = [f"{value} ({name})" for name, value in zip(names, values, strict=True)]
    positions = {
        "tri": [(0.19, 0.535, 60), (0.5, 0, 0), (0.81, 0.535, -60)],
        "quad": [(-0.07, 0.5, -90), (0.5, -0.07, 0), (1.07, 0.5, 90), (0.5, 1.07, 0)],
        "isoline": [(-0.07, 0.5, -90), (0.5, -0.07, 0)],
    }[pattern.domain]
    inside = " \N{MULTIPLICATION SIGN} ".join(values[len(positions) :])
    heading = ", ".join([pattern.partition, pattern.output, *[f"inside {inside}"] * bool(inside)])
    return [
        *(Label(text, (x, y), turn) for text, (x, y, turn) in zip(texts, positions, strict=False)),
        Label(heading, (0.5, 1.175)),
        Label(pattern.summary(), (0.5, 1.255)),
    ]


def figure(pattern: "Pattern") -> Figure:
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], float)
    outline = _in_figure(pattern.domain, square[[0, 1, 3]] if pattern.domain == "tri" else square)
    points = _in_figure(pattern.domain, pattern.points.astype(float))
    primitives = pattern.primitives
    pairs = np.stack([primitives, np.roll(primitives, 1, axis=1)], axis=2).reshape(-1, 2)
    triangles = primitives if primitives.shape[1] == 3 else np.empty((0, 3), int)
    corners = points[triangles]
    (ax, ay), (bx, by) = (corners[:, 1:] - corners[:, :1]).transpose(1, 2, 0)
    areas = (ax * by - ay * bx) / 2
    radius = float(np.clip(0.12 / np.sqrt(len(points) + 1), 0.002, 0.011))
    return Figure(
        outline,
        points,
        radius,
        np.unique(np.sort(pairs[pairs[:, 0] != pairs[:, 1]]), axis=0),
        0.4 * radius,
        {"cw": triangles[areas > 0], "ccw": triangles[areas < 0]},
        _arrows(corners, areas),
        _labels(pattern),
    )


def _path(lines: Array, end: str, style: str) -> str:
    steps = "".join(
        "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in line) + end for line in 1000 * lines
    )
    return f'<path {style} d="{steps}"/>' if steps else ""


def as_svg(drawn: Figure, title: str) -> str:
    left, top, width, height = (round(1000 * each) for each in FRAME)
    stroke = f'stroke-width="{1000 * drawn.line_width:.1f}"'
    dots = f'class="points" stroke="{INK}" stroke-width="{2000 * drawn.point_radius:.1f}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{left} {top} {width} {height}" '
        f'width="{width // 4}" height="{height // 4}" role="img">',
        f"<title>{escape(title)}</title>",
        f'<rect x="{left}" y="{top}" width="{width}" height="{height}" rx="30" fill="{PAPER}"/>',
        '<g fill="none" stroke-linecap="round" stroke-linejoin="round">',
        _path(drawn.outline[None], "Z", f'stroke="{FAINT}" stroke-width="4"'),
        *(
            _path(drawn.points[triangles], "Z", f'class="{winding}" fill="{FILLS[winding]}"')
            for winding, triangles in drawn.triangles.items()
        ),
        _path(drawn.points[drawn.edges], "", f'class="edges" stroke="{INK}" {stroke}'),
        _path(drawn.arrows, "", f'class="arrows" stroke="{ARROW}" {stroke}'),
        _path(drawn.points[:, None], "h.01", dots),
        f'</g>\n<g fill="{INK}" font-family="sans-serif" font-size="{1000 * TEXT_SIZE:.0f}" '
        'text-anchor="middle">',
        *(
            f'<text transform="translate({1000 * each.centre[0]:.0f} {1000 * each.centre[1]:.0f}) '
            f'rotate({each.degrees})" y="{350 * TEXT_SIZE:.0f}">{escape(each.text)}</text>'
            for each in drawn.labels
        ),
        "</g>\n</svg>\n",
    ]
    return "\n".join(filter(None, parts))
