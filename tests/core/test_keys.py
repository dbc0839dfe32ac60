"""Cache keys, and the identities that files store."""

import dataclasses
import hashlib
import struct
import zlib

import numpy as np
import pytest

from microtess import Settings
from microtess.identity import identity
from microtess.keys import Keyed, key_of, unchanging
from microtess.settings import SETTINGS


@dataclasses.dataclass(frozen=True, eq=False)
class Stage(Keyed):
    before: object = None
    values: object = None
    named: object = None


def test_a_key_covers_every_field_at_any_depth():
    ones = np.ones(4, np.float32)
    stages = [
        Stage(),
        Stage(values=ones),
        Stage(before=ones),
        Stage(values=ones.reshape(2, 2)),
        Stage(values=ones.view(np.int32)),
        Stage(values=ones * [1, 1, 1, 2]),
        Stage(Stage(values=ones)),
        Stage(named={"a": [ones]}),
        Stage(named={"b": [ones]}),
        Stage(named=Settings()),
        Stage(named=Settings(midlevel=0)),
    ]
    assert len({each.key for each in stages}) == len(stages)
    assert Stage(Stage(values=unchanging(ones))).key == stages[6].key


def test_what_has_no_key_is_refused():
    with pytest.raises(TypeError, match="has no key"):
        key_of(Settings(height=object()))


def other_value(setting):
    if setting.kind == "choice":
        return next(each for each in setting.choices if each != setting.default)
    if setting.kind == "pair":
        return 3, 4
    return not setting.default if setting.kind == "bool" else min(setting.default + 1, setting.high)


@pytest.mark.parametrize("name", [each.name for each in SETTINGS.values() if not each.blender_only])
def test_each_setting_but_the_budget_reaches_exactly_one_stage(name):
    changed = Settings(**{name: other_value(SETTINGS[name])})
    stages = [each for each in (changed.for_surface(), changed.for_plan()) if each != Settings()]
    assert stages == ([] if name == "max_triangles" else [changed])


def test_an_identity_is_as_specified():
    crc = zlib.crc32(struct.pack("<6i", *range(6)))
    text = f"[7, ((2, 3), {crc}), None, ['Größe', (0.5,), True]]"
    digest = hashlib.blake2b(text.encode("utf-8"), digest_size=8).digest()
    table = np.arange(6, dtype=np.int32).reshape(2, 3)
    made = identity(7, table, None, ["Größe", (0.5,), True])
    assert made == str(struct.unpack("<Q", digest)[0] // 4)


@pytest.mark.parametrize("part", [np.float64(1), np.int32(1), {}, [object()]])
def test_an_identity_refuses_what_may_print_otherwise_one_day(part):
    with pytest.raises(TypeError):
        identity(part)
