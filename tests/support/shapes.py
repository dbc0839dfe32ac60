"""Small meshes and maps whose right answers are known."""

import numpy as np

SQUARE = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], float), [[0, 1, 2, 3]]
SQUARE_UVS = SQUARE[0][:, :2]
TRIANGLE = np.array([[0, 0, 0], [1, 0, 0], [0.5, 0.75**0.5, 0]]), [[0, 1, 2]]
CUBE = (
    np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)], float),
    np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]),
)


def sphere(segments=8, rings=6):
    """A closed unit sphere of quads with triangles at the poles: vertices, faces, corner UVs."""

    def index(i, j):
        return 0 if j == 0 else 1 if j == rings else 2 + (j - 1) * segments + i % segments

    vertices = np.zeros((2 + (rings - 1) * segments, 3))
    faces = []
    uvs = []
    for j in range(rings):
        for i in range(segments):
            cells = [(i, j), (i + 1, j), (i + 1, j + 1), (i, j + 1)]
            for a, b in cells:
                around = 2 * np.pi * a / segments
                up = np.pi * b / rings
                vertices[index(a, b)] = (
                    np.cos(around) * np.sin(up),
                    np.sin(around) * np.sin(up),
                    -np.cos(up),
                )
            if j in (0, rings - 1):
                del cells[0 if j == 0 else 2]
            faces.append([index(*cell) for cell in cells] + [-1] * (4 - len(cells)))
            uvs.append([(a / segments, b / rings) for a, b in (cells + cells)[:4]])
    return vertices, np.array(faces), np.array(uvs)


def soup(vertices, faces):
    """Every face with vertices of its own, as in an STL file."""
    faces = np.asarray(faces)
    used = faces >= 0
    return vertices[faces[used]], np.where(used, np.cumsum(used).reshape(faces.shape) - 1, -1)


def texel_centres(width, height=None):
    height = height or width
    return np.meshgrid((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height)


def ramp(width=256, height=None):
    """An image whose value is u."""
    return texel_centres(width, height)[0]


def hills(size=128, seed=0):
    """Smooth tiling relief in 0..1."""
    frequency = np.hypot(*np.meshgrid(np.fft.fftfreq(size), np.fft.fftfreq(size))) * size
    noise = np.random.default_rng(seed).normal(size=(size, size))
    values = np.fft.ifft2(np.fft.fft2(noise) / (1 + frequency) ** 2.5).real
    return (values - values.min()) / np.ptp(values)


def bilinear(image, u, v):
    """An image's value with extended borders, worked out apart from the core."""
    rows, columns = image.shape
    x = np.clip(np.asarray(u) * columns - 0.5, 0, columns - 1)
    y = np.clip(np.asarray(v) * rows - 0.5, 0, rows - 1)
    i, j = np.minimum(x.astype(int), columns - 2), np.minimum(y.astype(int), rows - 2)
    s, t = x - i, y - j
    return (1 - t) * ((1 - s) * image[j, i] + s * image[j, i + 1]) + t * (
        (1 - s) * image[j + 1, i] + s * image[j + 1, i + 1]
    )


def heights_at_texels(vertices, triangles, width, height):
    """Scan-converts a height field over the unit square."""
    result = np.full((height, width), np.nan)
    for a, b, c in vertices[triangles] * (width, height, 1) - (0.5, 0.5, 0):
        low = np.maximum(np.ceil(np.min([a, b, c], axis=0) - 1e-4), 0).astype(int)
        high = np.floor(np.max([a, b, c], axis=0) + 1e-4).astype(int) + 1
        y, x = np.mgrid[low[1] : min(high[1], height), low[0] : min(high[0], width)]
        (ux, uy, uz) = b - a
        (vx, vy, vz) = c - a
        s = ((x - a[0]) * vy - (y - a[1]) * vx) / (ux * vy - uy * vx)
        t = ((y - a[1]) * ux - (x - a[0]) * uy) / (ux * vy - uy * vx)
        inside = np.minimum(np.minimum(s, t), 1 - s - t) > -1e-5
        result[y[inside], x[inside]] = (a[2] + s * uz + t * vz)[inside]
    return result
