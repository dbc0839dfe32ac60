"""A reader written from docs/mtess.md alone, to keep that page and the code together."""

import json
import lzma
import struct
import zlib

import numpy as np

TRIPLES = ("color", "emission", "specular_tint", "subsurface_radius", "coat_tint", "sheen_tint")


class Lists:
    def __init__(self, data):
        self.data = data

    def take(self, count):
        (size,) = struct.unpack_from("<I", self.data)
        filters = [{"id": lzma.FILTER_LZMA2, "dict_size": 1 << 20}]
        symbols = lzma.decompress(self.data[4 : 4 + size], lzma.FORMAT_RAW, filters=filters)
        assert len(symbols) == count
        bits = int.from_bytes(self.data[4 + size :], "little")
        used = 0
        values = []
        for z in symbols:
            if z >= 16:
                extra = z // 4 - 2
                z = ((4 + z % 4) << extra) + (bits >> used) % (1 << extra)
                used = used + extra
            values.append(-(z + 1) // 2 if z % 2 else z // 2)
        self.data = self.data[4 + size + (used + 7) // 8 :]
        return values

    def sums(self, count):
        return np.cumsum(self.take(count), dtype=np.int32).tolist()

    def reals(self, rows, columns):
        exponents = self.take(columns)
        return np.reshape(self.sums(rows * columns), (columns, rows)).T * 2.0 ** np.array(exponents)


def walk(metadata, lists):
    steps = iter(lists.take(metadata["steps"]))
    references = iter(lists.take(metadata["references"]))
    residuals = iter(np.reshape(lists.take(3 * metadata["vertices"]), (-1, 3)))
    positions = []
    sides = []
    still_open = []
    cursor = 0

    def vertex(step, a=None, b=None, opposite=None):
        if step == 1:
            guess = positions[-1] if positions else 0
            if a is not None:
                guess = (7 * (positions[a] + positions[b]) - 6 * positions[opposite]) // 8
            positions.append(guess + next(residuals))
            return len(positions) - 1
        if step == 2:
            return next(sides[each][0] for each in reversed(still_open) if sides[each][1] == a)
        if step == 3:
            return next(sides[each][1] for each in reversed(still_open) if sides[each][0] == b)
        return len(positions) - 1 - next(references)

    while len(sides) < 3 * metadata["triangles"]:
        gate = next((each for each in still_open if each >= cursor), None)
        cursor = len(sides) if gate is None else gate + 1
        if gate is None:
            corners = [vertex(next(steps)) for _ in range(3)]
        elif step := next(steps):
            a, b, opposite = sides[gate]
            corners = [b, a, vertex(step, a, b, opposite)]
        else:
            continue
        for k in range(3):
            x, y, _ = side = tuple(corners[k:] + corners[:k])
            against = [each for each in reversed(still_open) if sides[each][0] == y][:32]
            twin = (
                gate
                if k == 0 and gate is not None
                else next((each for each in against if sides[each][1] == x), None)
            )
            if twin is None:
                still_open.append(len(sides))
            else:
                still_open.remove(twin)
            sides.append(side)
    return np.array(positions) * metadata["grid"] + metadata["origin"], [side[0] for side in sides]


def samples(vertices, levels, splits):
    """A function that names the sample at a point, and those of each level with their parents."""
    ahead = [side - side % 3 + (side + 1) % 3 for side in range(len(vertices))]
    edges = [frozenset((vertices[side], vertices[ahead[side]])) for side in range(len(vertices))]
    split = {edge for edge, flag in zip(edges, splits or (), strict=False) if flag}
    rows = [side if edge in split else edges.index(edge) for side, edge in enumerate(edges)]
    points = (
        [vertices.index(each) for each in vertices]
        if splits is None
        else list(range(len(vertices)))
    )
    for side, first in enumerate(rows):
        for corner in (side, ahead[side]):
            other = first if vertices[first] == vertices[corner] else ahead[first]
            low, high = sorted((points[corner], points[other]))
            points = [low if each == high else each for each in points]

    def finest(owners, side):
        return max(levels[each // 3] for each, owner in enumerate(owners) if owner == owners[side])

    def on_side(side, n, step):
        if step in (0, n):
            return "point", n, points[ahead[side] if step else side]
        return "row", n, rows[side], step if vertices[side] == vertices[rows[side]] else n - step

    def at(triangle, n, i, j):
        for k, (lies_on, step) in enumerate([(j == 0, i), (i + j == n, j), (i == 0, n - j)]):
            if lies_on:
                return on_side(3 * triangle + k, n, step)
        return "inside", n, triangle, i, j

    def ranked(firsts, level_of, level):
        return sorted(
            (each for each in sorted(set(firsts)) if level_of(each) >= level),
            key=lambda each: -level_of(each),
        )

    def of_level(level):
        n = 1 << level
        half = max(1 << level >> 1, 1)
        for point in ranked(points, lambda side: finest(vertices, side), level):
            yield on_side(point, n, 0), on_side(point, half, 0), on_side(point, half, 0)
        for row in ranked(rows, lambda side: finest(edges, side), level):
            for step in range(1, n):
                yield (
                    on_side(row, n, step),
                    on_side(row, half, step // 2),
                    on_side(row, half, (step + 1) // 2),
                )
        for t in ranked(range(len(levels)), levels.__getitem__, level):
            for j in range(1, n):
                for i in range(1, n - j):
                    yield (
                        at(t, n, i, j),
                        at(t, half, (i + 1) // 2, j // 2),
                        at(t, half, i // 2, (j + 1) // 2),
                    )

    return at, of_level


def restore(values, members, lists, level, unit):
    coded = [each for each in members if not level or unit == 1 or each[1] != each[2]]
    residuals = dict(zip(coded, (lists.take if level else lists.sums)(len(coded)), strict=True))
    for member in members:
        name, a, b = member
        values[name] = ((values[a] + values[b]) // 2 if level else 0) + unit * residuals.get(
            member, 0
        )


def opened(data):
    """The table, and the blocks."""
    magic, version, length, checksum = struct.unpack_from("<8sIII", data)
    assert (magic, checksum) == (b"MTESS\r\n\x1a", zlib.crc32(data[20 : 20 + length]))
    assert version in (1, 2)
    table = json.loads(data[20 : 20 + length])
    rest = data[20 + length :]
    blocks = []
    for size, checksum in table["blocks"]:
        assert zlib.crc32(rest[:size]) == checksum
        blocks.append(Lists(rest[:size]))
        rest = rest[size:]
    return table, blocks


def matrix_of(transform):
    x, y, z, w, *axis = transform[:7]
    w, axis = w / np.linalg.norm(transform[3:7]), np.array(axis) / np.linalg.norm(transform[3:7])
    matrix = np.eye(4)
    for column, basis in enumerate(np.eye(3)):
        turned = basis + 2 * np.cross(axis, np.cross(axis, basis) + w * basis)
        matrix[:3, column] = turned * transform[7 + column]
    matrix[:3, 3] = x, y, z
    return matrix


def posed_corners(data, clip_index, frame):
    """The corners of the first model's cage in the world, at a frame of a clip."""
    table, blocks = opened(data)
    metadata, clip = table["models"][0], table["clips"][clip_index]
    animation = metadata["animation"]
    positions, vertices = walk(metadata, blocks[metadata["blocks"][0]])
    frames = np.array(blocks[clip["block"]].sums(clip["frames"])) / 256

    def row(tracks, columns):
        if clip_index not in dict(tracks):
            return None
        track = blocks[dict(tracks)[clip_index]].reals(len(frames), columns)
        return np.array([np.interp(frame, frames, each) for each in track.T])

    def place(tracks, saved):
        transform = row(tracks, 10)
        return saved if transform is None else matrix_of(transform)

    lists = blocks[animation["block"]]
    if animation["rig"] is not None:
        counts = lists.take(len(positions))
        weights = iter(zip(lists.take(sum(counts)), lists.take(sum(counts)), strict=True))
    values = row(animation["values"], len(animation["morphs"]))
    for index, morph in enumerate(animation["morphs"]):
        value = morph["value"] if values is None else values[index]
        positions = positions + value * lists.reals(len(positions), 3)
    points = np.column_stack([positions, np.ones(len(positions))])
    matrix = np.reshape(metadata["matrix"], (4, 4))
    if animation["rig"] is None:
        return (points @ place(animation["places"], matrix).T)[vertices, :3]

    rig = table["rigs"][animation["rig"]]
    count, saved = len(rig["bones"]), np.reshape(rig["matrix"], (4, 4))
    parents, bones = blocks[rig["block"]].take(count), blocks[rig["block"]].reals(count, 18)
    poses = row(rig["poses"], 10 * count)
    deformations = {-1: np.eye(4)}
    for index, bone in enumerate(bones):
        rest = matrix_of([*bone[1:8], 1, 1, 1])
        pose = matrix_of(bone[8:] if poses is None else poses[10 * index : 10 * index + 10])
        deformations[index] = deformations[parents[index]] @ rest @ pose @ np.linalg.inv(rest)
    points = points @ place(animation["places"], np.linalg.inv(saved) @ matrix).T
    for point, count in zip(points, counts, strict=True):
        own = [next(weights) for _ in range(count)]
        if (total := sum(weight for _, weight in own)) / 65535 > 0.0001:
            point[:] = sum(weight * deformations[bone] @ point for bone, weight in own) / total
    return (points @ place(rig["places"], saved).T)[vertices, :3]


def shape_lists(metadata, cage):
    """The cage's block up to its palettes: positions, corners and levels."""
    count = metadata["triangles"]
    positions, vertices = walk(metadata, cage)
    levels = cage.take(count)
    _flat = cage.take(count)
    _sharp = cage.take(3 * count)
    if metadata["normals"]:
        distinct = len(set(zip(vertices, cage.take(3 * count), strict=True)))
        cage.take(distinct)
        cage.take(distinct)
    return positions, vertices, levels


def bands(data):
    """For the first model: the relief of its bands, its sides' signs, its spared triangles, and
    the bands' own corners."""
    table, blocks = opened(data)
    metadata = table["models"][0]
    count, cage = metadata["triangles"], blocks[metadata["blocks"][0]]
    positions, vertices, _ = shape_lists(metadata, cage)
    if metadata["palettes"]:
        cage.take(count)
        cage.take(3 * count)
    sides, spared = cage.take(3 * count), cage.take(count)
    if metadata["bands"]["pose"]:
        positions = cage.reals(metadata["vertices"], 3)
    return metadata["bands"]["relief"], list(sides), list(spared), np.array(positions)[vertices]


def read(data):
    """For the first model: its corners' positions, and for each triangle the heights and values
    of its own level, in rows of rising j. Tilts follow the palette's values."""
    table, blocks = opened(data)
    metadata = table["models"][0]
    count = metadata["triangles"]
    cage = blocks[metadata["blocks"][0]]
    positions, vertices, levels = shape_lists(metadata, cage)
    numbers = cage.take(count)
    splits = cage.take(3 * count)

    palettes = []
    axes = max(table["palettes"][each]["axes"] for each in metadata["palettes"])
    for each in (table["palettes"][number] for number in metadata["palettes"]):
        width = sum(3 if name in TRIPLES else 1 for name in each["channels"])
        columns = np.array(
            [blocks[each["block"]].sums(each["entries"]) for _ in range(each["axes"] + width)]
        ).T
        keys = [(*row, *[0] * (axes - each["axes"])) for row in columns[:, : each["axes"]].tolist()]
        palettes.append(
            dict(
                zip(
                    keys, columns[:, each["axes"] :].astype(np.uint16).view(np.float16), strict=True
                )
            )
        )

    (shape_at, shape_of) = samples(vertices, levels, None)
    (colour_at, colour_of) = samples(vertices, levels, splits)
    heights = {}
    planes = [{} for _ in range(axes)]
    tilts = [{} for _ in range(3 * metadata.get("tilts", False))]
    for level, block in enumerate(metadata["blocks"][1:]):
        restore(heights, list(shape_of(level)), blocks[block], level, 16)
        for plane in planes + tilts:
            restore(plane, list(colour_of(level)), blocks[block], level, 1)
    grid_points = [
        (t, 1 << level, i, j)
        for t, level in enumerate(levels)
        for j in range((1 << level) + 1)
        for i in range((1 << level) + 1 - j)
    ]
    return (
        positions[vertices],
        grid_points,
        [heights[shape_at(*each)] * metadata["height_step"] / 16 for each in grid_points],
        [
            [
                *palettes[numbers[each[0]]][tuple(plane[colour_at(*each)] for plane in planes)],
                *(plane[colour_at(*each)] / 128 for plane in tilts),
            ]
            for each in grid_points
        ],
    )
