"""Draws the pictures of docs/patterns.md."""

from pathlib import Path

from microtess import pattern, process_factors
from microtess.settings import PARTITIONS

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "images" / "patterns"
STEPS = (3, 3.4, 4.3, 5)


def pictures() -> dict[Path, str]:
    patterns = {
        "tri": pattern("tri", [2, 3, 6, 4]),
        "quad": pattern("quad", [2, 3, 6, 1, 4, 3], output="ccw"),
        "isoline": pattern("isoline", [4, 6]),
    }
    for partition in PARTITIONS:
        for factor in STEPS:
            rounded = process_factors([factor] * 4, partition)[0]
            factors = rounded if partition == "pow2" else [factor] * 6
            patterns[f"{partition}-{factor}"] = pattern("quad", factors, partition)
    return {FOLDER / f"{name}.svg": each.svg() for name, each in patterns.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, svg in pictures().items():
        path.write_text(svg, encoding="utf-8")
