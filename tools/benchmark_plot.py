"""Draws the plot of docs/benchmarks.md from its tables: python -m tools.benchmark_plot"""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parents[1] / "docs"
SCENES = {"sphere": "Sphere, 4.1M triangles", "head": "Head, 1.7M", "dense_cage": "Dense cage, 8M"}
COLOURS = {"Microtess": "#e8742a", "Geometry Nodes": "#7d8ba1", "Subdivision + Displace": "#b4bcc9"}


def milliseconds(page: str, scene: str, row: str) -> int:
    """For a new density, in the first table after the scene's name."""
    match = re.search(
        rf"\| {re.escape(row)} \| [\d,]+ \| ([\d,]+) ms", page[page.index(f"`{scene}`:") :]
    )
    assert match, (scene, row)
    return int(match[1].replace(",", ""))


def main() -> None:
    page = (DOCS / "benchmarks.md").read_text(encoding="utf-8")
    figure, panels = plt.subplots(
        1, len(SCENES), figsize=(10, 2.1), sharey=True, layout="constrained"
    )
    for panel, (scene, title) in zip(panels, SCENES.items(), strict=True):
        times = [milliseconds(page, scene, row) for row in COLOURS]
        panel.bar_label(
            panel.barh(list(COLOURS), times, color=list(COLOURS.values())),
            fmt="{:,.0f} ms",
            padding=3,
        )
        panel.set(
            title=title, xticks=[], xlim=(0, 1.35 * max(times)), ylim=(len(times) - 0.5, -0.5)
        )
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(DOCS / "images" / "benchmarks.png", dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    main()
