import dataclasses
import json
import os
import struct
import time
import tracemalloc
import zlib

import numpy as np
import pytest

import microtess
from microtess import MicrotessError
from microtess.micro.mtess import file, numbers
from support import mtess_reader, shapes
from support.data import ROOT
from support.micro import as_set, bake_square, checker, corner_values, hinge, hinged, varied


@pytest.fixture(scope="module")
def sample():
    return file.encode([varied()])[0]


def parts(data):
    (length,) = struct.unpack_from("<I", data, 12)
    table = json.loads(data[20 : 20 + length])
    blocks = []
    at = 20 + length
    for size, _ in table["blocks"]:
        blocks.append(data[at : at + size])
        at += size
    return table, blocks


def forged(table, blocks):
    """With checksums that hold, so that the reader gets to the contents."""
    text = json.dumps(
        table | {"blocks": [(len(each), zlib.crc32(each)) for each in blocks]}
    ).encode()
    return b"".join(
        [struct.pack("<8sIII", file.MAGIC, 2, len(text), zlib.crc32(text)), text, *blocks]
    )


def test_numbers_of_any_size_come_back():
    random = np.random.default_rng(0)
    values = [
        0,
        2**31 - 1,
        -(2**31),
        *(random.integers(-(2**31), 2**31, 999) >> random.integers(0, 32, 999)),
    ]
    reader = numbers.Reader(numbers.pack(values) + numbers.pack([]))
    assert reader.take(len(values)).tolist() == values and not len(reader.take(0))


@pytest.mark.parametrize("level", [0, 2, 10])
def test_each_level_comes_back(level, tmp_path):
    model = dataclasses.replace(varied(), matrix=np.diag([2.0, 3, 4, 1]))
    assert (
        microtess.save(tmp_path / "Bäll.mtess", model) == (tmp_path / "Bäll.mtess").stat().st_size
    )
    (loaded,) = microtess.load(tmp_path / "Bäll.mtess", level)
    assert (loaded.name, loaded.matrix[1, 1], loaded.lattice.top) == (
        "Bäll",
        3,
        min(level, model.lattice.top),
    )
    ours = as_set(loaded.expand())
    theirs = as_set(model.expand(level))
    a, b = ours[:, :3].astype(float), theirs[:, :3].astype(float)
    pairs = ((b**2).sum(axis=1) - 2 * a @ b.T).argmin(axis=1)
    assert ours.shape == theirs.shape and np.abs(ours - theirs[pairs]).max() < model.step / 2
    assert np.abs(ours - theirs[pairs])[:, 3:].max() < 1e-6


def test_saving_again_changes_nothing(sample):
    assert file.encode(microtess.load(sample))[0] == sample


@pytest.mark.parametrize("seed", range(8))
def test_any_tangle_of_triangles_comes_back(seed):
    random = np.random.default_rng(seed)
    vertices = random.integers(0, 64, (12 + 8 * seed, 3)) / 8
    faces = np.array([random.choice(len(vertices), 3, replace=False) for _ in range(90)])
    model = microtess.bake(
        vertices, faces, level=1, color=random.random((len(vertices), 3))
    ).micromesh
    data = file.encode([model])[0]
    assert np.allclose(
        *(np.sort(as_set(each.expand()), axis=0) for each in (microtess.load(data)[0], model)),
        atol=1e-4,
    )
    base_mesh = microtess.load(data)[0].base_mesh
    assert np.array_equal(
        mtess_reader.read(data)[0], base_mesh.positions[base_mesh.triangles.ravel()]
    )


def test_the_specification_reads_what_we_write(sample):
    corners, grid_points, heights, values = mtess_reader.read(sample)
    (model,) = microtess.load(sample)
    assert np.allclose(corners, model.base_mesh.positions[model.base_mesh.triangles.ravel()])
    colouring = model.colouring
    rows = np.array(grid_points)
    assert len(set(model.levels)) > 1 and colouring.is_split
    for level in set(model.levels.tolist()):
        here = rows[:, 1] == 1 << level
        at = rows[here, 0], rows[here, 2:] / (1 << level)
        assert np.allclose(
            np.array(heights)[here], model.lengths[model.lattice.locate(*at, most=level)]
        )
        entries = colouring.entries[colouring.lattice.locate(*at, most=level)]
        assert np.array_equal(np.array(values)[here], colouring.palettes[0].values[entries])


def test_a_file_of_format_1_opens_whole():
    """The unit square with the height u / 4, and the colour (u, v, 0) in linear light."""
    (model,) = microtess.load(ROOT / "tests/files/format_1.mtess")
    mesh = model.expand()
    inner = (np.abs(mesh.vertices[:, :2] - 0.5) < 0.49).all(axis=1)
    assert (model.name, len(mesh.faces)) == ("Ramp", 8 * 4**3)
    assert mesh.vertices[inner, 2] == pytest.approx(mesh.vertices[inner, 0] / 4, abs=2e-4)
    assert mesh.channels["color"][inner] == pytest.approx(
        mesh.vertices[inner] * (1, 1, 0), abs=0.02
    )


@pytest.mark.parametrize("kept", [True, False], ids=["as stored", "as written now"])
def test_a_file_of_format_2_opens_whole(kept):
    data = (ROOT / "tests/files/format_2.mtess").read_bytes() if kept else file.encode([hinge()])[0]
    (model,) = microtess.load(data)
    mesh, animation = model.expand(), model.animation
    inner = (np.abs(mesh.vertices[:, :2] - 0.5) < 0.49).all(axis=1)
    assert mesh.vertices[inner, 2] == pytest.approx(mesh.vertices[inner, 0] / 4, abs=2e-4)
    assert mesh.channels["color"][inner] == pytest.approx(
        mesh.vertices[inner] * (1, 1, 0), abs=0.02
    )
    assert (mesh.channels["transmission"] == 0.5).all()
    assert mesh.channels["tilt"] == pytest.approx(mesh.vertices[:, 1:2] * (0.5, 0, 0), abs=0.006)
    assert (animation.skin.rig.bones, animation.morphs[0].name) == (("Fixed", "Flap"), "Wide")
    assert [(each.name, each.rate, each.current) for each in animation.clips] == [
        ("Fold", 30, 4),
        ("Rise", 30, None),
    ]
    assert np.diff(animation.polygons.loops(model.base_mesh.triangles)[0]).tolist() == [4] * 4

    corners = model.base_mesh.triangles.ravel()
    for index, clip in enumerate(animation.clips):
        for frame in (0, 1.5, clip.frames[-1]):
            wanted = hinged(model.base_mesh.positions[corners], clip.name, frame)
            posed = model.at(clip, frame)
            found = posed.base_mesh.positions[corners] + posed.matrix[:3, 3]
            assert found == pytest.approx(wanted, abs=2e-5)
            assert mtess_reader.posed_corners(data, index, frame) == pytest.approx(wanted, abs=2e-5)

    _, grid_points, _, values = mtess_reader.read(data)
    triangles, n, i, j = np.transpose(grid_points)
    at_corners = model.base_mesh.positions[model.base_mesh.triangles[triangles], 1]
    y = (np.column_stack([n - i - j, i, j]) * at_corners).sum(axis=1) / n
    assert np.array(values)[:, 3:] == pytest.approx(
        np.column_stack([0 * y + 0.5, y / 2, 0 * y, 0 * y]), abs=0.006
    )


def test_tilts_turn_with_the_pose():
    model = hinge()
    mesh = model.at(model.animation.clips[0], 10).expand()
    on_flap = model.expand().vertices[:, 0] > 0.5
    wanted = np.outer(mesh.vertices[on_flap, 1] / 4, (np.cos(1), 0, np.sin(1)))
    assert mesh.channels["tilt"][on_flap] == pytest.approx(wanted, abs=0.01)


def test_models_share_a_rig_and_its_clips():
    model = hinge()
    a, b = microtess.load(file.encode([model, dataclasses.replace(model, name="Twin")])[0])
    assert a.animation.skin.rig is b.animation.skin.rig and a.animation.clips == b.animation.clips


def test_models_share_a_palette_on_disk(tmp_path):
    first = bake_square(
        color=np.dstack([shapes.hills(seed=seed) for seed in range(3)]), level=5
    ).micromesh
    second = bake_square(
        color=checker(4) * 0.5, level=4, palettes=first.colouring.palettes
    ).micromesh
    microtess.save(tmp_path / "two.mtess", [first, second])
    a, b = microtess.load(tmp_path / "two.mtess")
    assert a.colouring.palettes[0] is b.colouring.palettes[0]
    assert len(microtess.load_palettes(tmp_path / "two.mtess")) == 1
    assert corner_values(b.expand()).mean() == pytest.approx(corner_values(second.expand()).mean())


def test_a_coarse_level_needs_nothing_of_the_finer_ones(sample):
    broken = sample[:-20] + bytes(20)
    assert np.array_equal(
        *(as_set(microtess.load(each, 1)[0].expand()) for each in (broken, sample))
    )
    with pytest.raises(MicrotessError, match="checksum"):
        microtess.load(broken)


def test_every_cut_and_every_flipped_byte_is_refused(sample):
    for length in range(1, len(sample), 7):
        with pytest.raises(MicrotessError, match="cut short"):
            microtess.load(sample[:length], 0)
    for at in range(0, len(sample), 11):
        with pytest.raises(MicrotessError):
            microtess.load(sample[:at] + bytes([sample[at] ^ 1 << at % 8]) + sample[at + 1 :])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"", "not a .mtess file"),
        (lambda data: b"version https://git-lfs" + data, "not a .mtess file"),
        (lambda data: data.replace(b"\r\n", b"\n"), "copied as text"),
        (lambda data: data[:8] + b"\3" + data[9:], "newer Microtess"),
        (lambda data: data + b"\n", "past its end"),
    ],
)
def test_refusals_name_the_file_and_the_cause(change, message, sample, tmp_path):
    (tmp_path / "odd.mtess").write_bytes(change(sample))
    with pytest.raises(MicrotessError, match=f"'odd.mtess' .*{message}"):
        microtess.load(tmp_path / "odd.mtess")


def loads_or_refuses(data):
    try:
        for model in microtess.load(data, max_triangles=100_000):
            model.expand()
            for clip in model.animation.clips:
                model.at(clip, 1.5).expand()
    except MicrotessError as error:
        assert "memory" not in str(error)
        return False
    return True


def test_forged_tables_are_refused_in_little_memory(sample):
    table, blocks = parts(sample)
    odd = [
        None,
        -1,
        0,
        2,
        3_999_999,
        2**31,
        2**70,
        1e308,
        float("nan"),
        "x",
        [],
        [0] * 3,
        [2**40] * 5,
        {},
        True,
    ]
    tracemalloc.start()
    for part in (table, *table["models"], *table["palettes"]):
        for name, kept in list(part.items()):
            outcomes = []
            for part[name] in odd:
                outcomes.append(loads_or_refuses(forged(table, blocks)))
            part[name] = kept
            assert not all(outcomes) or name == "blocks", name
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000_000


def test_forged_lists_never_crash(sample, monkeypatch):
    """Bytes changed at random rarely get past LZMA, so the numbers are changed behind it."""
    random = np.random.default_rng(0)
    take = numbers.Reader.take
    outcomes = []

    def spoiled(reader, count):
        values = take(reader, count)
        if count and random.random() < 0.06:
            values[random.integers(count, size=3)] = random.choice(
                [-(2**31), -1, 0, 1, 2, 3, 4, 9, 10, 2**31 - 1]
            )
        return values

    table, blocks = parts(sample)
    for _ in range(150):
        which = random.integers(len(blocks))
        block = bytearray(blocks[which])
        block[random.integers(len(block))] = random.integers(256)
        outcomes.append(
            loads_or_refuses(forged(table, [*blocks[:which], bytes(block), *blocks[which + 1 :]]))
        )
    monkeypatch.setattr(numbers.Reader, "take", spoiled)
    outcomes += [loads_or_refuses(sample) for _ in range(400)]
    assert 0.02 < np.mean(outcomes) < 0.9


def places_in(value):
    """Each container within a table, with each of its keys or indices."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["format_1.mtess", "format_2.mtess", "format_2_cube.mtess"])
def test_fuzzed_files_load_or_are_refused_in_little_memory_and_time(name, monkeypatch):
    """Each has a value of its table, a byte of a block or some decoded numbers spoilt."""
    data = (ROOT / "tests/files" / name).read_bytes()
    random = np.random.default_rng(0)
    odd = [None, True, "x", "\ud800", [], {}, [[0, 0]], [0] * 3, -1, 0, 1, 2, 3, 0.5, 1e-300]
    odd += [3_999_999, 2**25, 2**31, 2**70, 10**400, 1e17, 1e308, float("nan")]
    take, outcomes, slowest = numbers.Reader.take, [], 0

    def spoiled(reader, count):
        values = take(reader, count)
        if count and random.random() < 0.04:
            values[random.integers(count)] = random.choice(
                [-(2**31), -1, 0, 1, 2, 13, 99, 2**31 - 1]
            )
        return values

    tracemalloc.start()
    for trial in range(int(os.environ.get("MICROTESS_FUZZ", 300))):
        table, blocks = parts(data)
        monkeypatch.setattr(numbers.Reader, "take", spoiled if trial % 4 == 0 else take)
        if trial % 4 == 1:
            which = random.integers(len(blocks))
            blocks[which] = bytearray(blocks[which])
            blocks[which][random.integers(len(blocks[which]))] = random.integers(256)
        elif trial % 4:
            places = list(places_in({key: each for key, each in table.items() if key != "blocks"}))
            owner, key = places[random.integers(len(places))]
            owner[key] = odd[random.integers(len(odd))]
        started = time.process_time()
        outcomes.append(loads_or_refuses(data[:12] + forged(table, blocks)[12:]))
        slowest = max(slowest, time.process_time() - started)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000_000 and slowest < 5 and 0.05 < np.mean(outcomes) < 0.7


def test_a_small_file_that_claims_too_much_animation_is_refused():
    table, blocks = parts(file.encode([hinge()])[0])
    table["models"][0]["animation"]["morphs"] *= 70_000
    with pytest.raises(MicrotessError, match="more animation than a file may have"):
        microtess.load(forged(table, blocks))


def test_a_small_file_that_claims_billions_of_triangles_is_refused(monkeypatch):
    data = file.encode([bake_square(30, level=0).micromesh])[0]
    take = numbers.Reader.take
    monkeypatch.setattr(
        numbers.Reader, "take", lambda reader, count: take(reader, count) + 10 * (count == 1800)
    )
    with pytest.raises(MicrotessError, match="1,887,436,800 triangles, but the budget"):
        microtess.load(data)


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "kept.mtess").write_bytes(b"old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(MicrotessError, match="No space left"):
        microtess.save(tmp_path / "kept.mtess", varied())
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]
