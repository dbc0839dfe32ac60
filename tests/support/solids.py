"""Machined parts, triangulated as CAD programs do, and measures that owe nothing to the core."""

import numpy as np

from .data import shared


def stl(name):
    """The vertices and triangles of a part among the shared cases."""
    record = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])
    corners = np.fromfile(shared(f"cases/parts/{name}.stl"), record, offset=84)["corners"]
    vertices, faces = np.unique(corners.reshape(-1, 3) + 0.0, axis=0, return_inverse=True)
    return vertices.astype(float), faces.reshape(-1, 3)


def arc(centre, radius, start, end, segments):
    """Points on a circle between two angles in degrees, both included."""
    angles = np.radians(np.linspace(start, end, segments + 1))
    return np.add(centre, radius * np.column_stack([np.cos(angles), np.sin(angles)]))


def circle(radius, sides, centre=(0, 0)):
    return arc(centre, radius, 0, 360, sides)[:-1]


def rectangle(width, depth, fillet=0, segments=6):
    corners = np.array([(1, 1), (-1, 1), (-1, -1), (1, -1)]) * (
        width / 2 - fillet,
        depth / 2 - fillet,
    )
    if not fillet:
        return corners
    return np.vstack([arc(c, fillet, 90 * k, 90 * k + 90, segments) for k, c in enumerate(corners)])


def _turn(a, b, c):
    return (b[0] - a[0]) * (c[..., 1] - a[1]) - (b[1] - a[1]) * (c[..., 0] - a[0])


def _clip_ears(points, ring):
    """Takes the first ear each time, which leaves fans of slivers."""
    ring, triangles = list(ring), []
    while len(ring) > 2:
        for i in range(len(ring)):
            ear = ring[i - 2], ring[i - 1], ring[i]
            a, b, c = points[list(ear)]
            others = points[[each for each in ring if each not in ear]]
            depths = np.minimum.reduce(
                [_turn(a, b, others), _turn(b, c, others), _turn(c, a, others)]
            )
            if _turn(a, b, c) > 1e-9 and not (depths > -1e-9).any():
                triangles.append(ear)
                del ring[i - 1]
                break
        else:
            raise AssertionError("the outline is not simple")
    return triangles


def prism(outline, height, hole=None):
    """A counter-clockwise outline, with a convex hole in it or not, from z = 0 up."""
    points = np.array(outline if hole is None else [*outline, *hole[::-1]], float)
    outer, count = len(outline), len(points)
    loops = [list(range(outer)), list(range(outer, count))]
    ring = loops[0]
    if hole is not None:
        near = np.argmin(np.linalg.norm(points[outer:] - points[0], axis=1))
        inner = np.roll(loops[1], -near).tolist()
        ring = [0, *inner, inner[0], *ring]
    cap = np.array(_clip_ears(points, ring))
    sides = [(a, b) for loop in loops for a, b in zip(loop, loop[1:] + loop[:1], strict=True)]
    walls = [t for a, b in sides for t in ((a, b, b + count), (a, b + count, a + count))]
    vertices = np.vstack([np.column_stack([points, np.full(count, z)]) for z in (0, height)])
    return vertices, np.vstack([cap[:, ::-1], cap + count, walls])


def box(width=20, depth=20, height=20):
    return prism(rectangle(width, depth), height)


def slotted(gap, height=10):
    """A block with a slot that opens towards +y."""
    x = gap / 2
    outline = [(-6, -6), (6, -6), (6, 6), (x, 6), (x, -1), (-x, -1), (-x, 6), (-6, 6)]
    return prism(outline, height)


def revolved(profile, sides):
    """A profile of (radius, z) from the axis at the bottom, outward and up, back to the axis."""
    rings = [np.column_stack([circle(r, sides), np.full(sides, z)]) for r, z in profile[1:-1]]
    vertices = np.vstack([*rings, (0, 0, profile[0][1]), (0, 0, profile[-1][1])])
    faces, top = [], len(vertices) - 2 - sides
    for a, b in zip(range(sides), np.roll(range(sides), -1), strict=True):
        faces += [(len(vertices) - 2, b, a), (len(vertices) - 1, top + a, top + b)]
        for low in range(0, top, sides):
            high = low + sides
            faces += [(low + a, low + b, high + b), (low + a, high + b, high + a)]
    return vertices, np.array(faces)


def together(*parts):
    starts = np.cumsum([0, *(len(vertices) for vertices, _ in parts)])
    faces = [faces + start for (_, faces), start in zip(parts, starts, strict=False)]
    return np.vstack([vertices for vertices, _ in parts]), np.vstack(faces)


def random_solid(random, kind):
    """One of KINDS, about ten units large, standing on a flat base."""
    width, depth, height = random.uniform(6, 12, 3)
    sides, radius = random.integers(12, 28), random.uniform(0.5, 2)
    bore = circle(radius, sides, random.uniform(-0.4, 0.4, 2))
    inside = arc((3 + radius, 3 + radius), radius, 270, 180, 4)
    make = {
        "box": lambda: box(width, depth, height),
        "sliver": lambda: prism([(0, 0), (3 * width, 0), (3 * width, radius / 2), (0, radius)], 3),
        "bore": lambda: prism(rectangle(width, depth), height / 2, bore),
        "fillets": lambda: prism(rectangle(width, depth, radius, 4), height / 2, bore),
        "tube": lambda: prism(circle(width / 2, sides), height, bore),
        "slot": lambda: slotted(radius, height / 2),
        "bracket": lambda: prism(
            [(0, 0), (width, 0), (width, 3), *inside, (3, depth), (0, depth)], height / 2
        ),
        "wedge": lambda: prism([(0, 0), (8, 0), (8, 3), (1, 3.2), (8, 3 + 2 * radius), (0, 9)], 4),
        "shaft": lambda: revolved(
            [(0, 0), (4, 0), (5, 1), (5, 3), (radius, 3), (radius, height), (0, height)], sides
        ),
        "cup": lambda: revolved([(0, 0), (3, 0), (4, 5), (3, 5), (radius, 1), (0, 1)], sides),
    }
    vertices, faces = make[kind]()
    angle = random.uniform(0, 2 * np.pi)
    turn = [(np.cos(angle), np.sin(angle), 0), (-np.sin(angle), np.cos(angle), 0), (0, 0, 1)]
    return vertices @ turn + (*random.uniform(-20, 20, 2), 0), faces


KINDS = ("box", "sliver", "bore", "fillets", "tube", "slot", "bracket", "wedge", "shaft", "cup")


def unit_normals(vertices, faces):
    a, b, c = np.asarray(vertices, float)[faces.T]
    areas = np.cross(b - a, c - a)
    return areas / np.linalg.norm(areas, axis=1, keepdims=True)


def _overlapping_pairs(corners):
    """The pairs of triangles whose boxes overlap, by a sweep along a slanted axis."""
    lows, highs = corners.min(axis=1), corners.max(axis=1)
    along = corners @ (0.5, 0.6, 0.7)
    order = np.argsort(along.min(axis=1))
    ends = np.searchsorted(along.min(axis=1)[order], along.max(axis=1)[order], "right")
    lows, highs, pairs = lows[order].T.copy(), highs[order].T.copy(), []
    for first in range(0, len(order), 128):
        some, later = slice(first, first + 128), slice(first, ends[first : first + 128].max())
        meet = True
        for low, high in zip(lows, highs, strict=True):
            meet = meet & (low[some, None] <= high[later]) & (high[some, None] >= low[later])
        pairs.append(first + np.argwhere(np.triu(meet, 1)))
    return order[np.vstack(pairs)]


def crossing_triangles(vertices, faces):
    """The triangles that an edge of another pierces, or whose own edge pierces one, and those that
    are folded flat onto a neighbour."""
    corners, normals = np.asarray(vertices, float)[faces], unit_normals(vertices, faces)
    slack = 1e-6 * np.abs(corners).max()
    pairs = _overlapping_pairs(corners)
    a, b = np.vstack([pairs, pairs[:, ::-1]]).T
    heights = np.einsum("ijk,ik->ij", corners[a] - corners[b, :1], normals[b])
    shares_edge = (faces[a][:, :, None] == faces[b][:, None]).sum(axis=(1, 2)) == 2
    is_folded = (np.abs(heights).max(axis=1) < slack / 10) & ((normals[a] * normals[b]).sum(1) < 0)
    found = [a[shares_edge & is_folded], b[shares_edge & is_folded]]
    for i, j in ((0, 1), (1, 2), (2, 0)):
        ends = heights[:, [i, j]]
        through = (ends.min(axis=1) < -slack) & (ends.max(axis=1) > slack)
        edge, face, (near, far) = a[through], b[through], ends[through].T[..., None]
        point = (corners[edge, j] * near - corners[edge, i] * far) / (near - far)
        inward = np.cross(normals[face, None], np.roll(corners[face], -1, axis=1) - corners[face])
        depths = ((point[:, None] - corners[face]) * inward).sum(axis=2)
        inside = (depths > slack * np.linalg.norm(inward, axis=2)).all(axis=1)
        found += [edge[inside], face[inside]]
    return np.unique(np.concatenate(found))


def with_origins(vertices, faces, make):
    """A result, and for each of its corners where that lay before displacement. `make` takes UVs,
    which carry each corner's place in its triangle."""
    mesh = make(np.broadcast_to([(0, 0), (1, 0), (0, 1)], (len(faces), 3, 2)))
    a, b, c = np.asarray(vertices, float)[faces[mesh.source_faces].T][:, :, None]
    return mesh, a + mesh.uvs[..., :1] * (b - a) + mesh.uvs[..., 1:] * (c - a)


def assert_in_place(mesh, vertices, faces, chosen):
    """Asserts that the chosen faces of a cage of triangles are covered just as they were."""
    a, b, c = np.asarray(vertices, float)[faces.T]
    kept = chosen[mesh.source_faces]
    sources, corners = mesh.source_faces[kept], mesh.vertices[mesh.faces[kept]].astype(float)
    normals, slack = unit_normals(vertices, faces)[sources], 2e-6 * np.abs(vertices).max()
    assert np.abs(((corners - a[sources, None]) * normals[:, None]).sum(axis=2)).max() < slack
    for start, end in ((a, b), (b, c), (c, a)):
        inward = np.cross(normals, (end - start)[sources])
        inward /= np.linalg.norm(inward, axis=1, keepdims=True)
        assert ((corners - start[sources, None]) * inward[:, None]).sum(axis=2).min() > -slack
    parts = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    wholes = np.linalg.norm(np.cross(b - a, c - a)[chosen], axis=1)
    assert abs(np.linalg.norm(parts, axis=1).sum() / wholes.sum() - 1) < 1e-4
