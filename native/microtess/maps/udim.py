"""The names of UDIM tiles' files. A pattern has <UDIM> for 1002, or <UVTILE> for u2_v1."""

import re
from pathlib import Path

TOKENS = {"<UDIM>": r"(?<!\d)(1\d{3}|2000)(?!\d)", "<UVTILE>": r"u([1-9]|10)_v([1-9]\d?|100)(?!\d)"}
# Numbers beyond the tenth row are more likely years or sizes.
LAST_LIKELY_TILE = 1100


def is_pattern(path: Path) -> bool:
    return any(token in path.name for token in TOKENS)


def tile_path(pattern: Path, tile: int) -> Path:
    row, column = divmod(tile - 1001, 10)
    name = pattern.name.replace("<UDIM>", str(tile))
    return pattern.with_name(name.replace("<UVTILE>", f"u{column + 1}_v{row + 1}"))


def _tile(match: re.Match[str]) -> int:
    return int(match[1]) if match.lastindex == 1 else 990 + int(match[1]) + 10 * int(match[2])


def tiles_of(pattern: Path) -> list[int]:
    """The tiles whose files exist, in rising order."""
    token = next(each for each in TOKENS if each in pattern.name)
    head, _, tail = pattern.name.partition(token)
    name = re.compile(re.escape(head) + TOKENS[token] + re.escape(tail))
    matches = (name.fullmatch(each.name) for each in pattern.parent.glob("*"))
    return sorted(tile for match in matches if match and (tile := _tile(match)) > 1000)


def pattern_of(path: Path) -> Path | None:
    """The pattern of the set that this file is a tile of, if other tiles lie beside it."""
    for token, expression in TOKENS.items():
        for match in re.finditer(expression, path.name):
            tile = _tile(match)
            if not 1000 < tile <= LAST_LIKELY_TILE:
                continue
            pattern = path.with_name(path.name[: match.start()] + token + path.name[match.end() :])
            likely = {1001, tile - 10, tile - 1, tile + 1, tile + 10} - {tile}
            if likely & set(tiles_of(pattern)):
                return pattern
    return None
