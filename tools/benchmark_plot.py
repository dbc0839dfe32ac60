"""Draws the plot of docs/benchmarks.md from its first table: python -m tools.benchmark_plot"""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parents[1] / "docs"
SIZES = {"As in the table": "#e8742a", "At ten times the size": "#7d8ba1"}
BAR = 0.38


def speeds(page: str) -> dict[str, list[float]]:
    """Each row's bold ratios, by its first cell."""
    table = page[page.index("| Work |") :].split("\n\n")[0]
    return {
        re.sub(r"\[(.*?)\]\(.*?\)", r"\1", row.split("|")[1].strip()): [
            float(each) for each in re.findall(r"\*\*([\d.]+)x\*\*", row)
        ]
        for row in table.splitlines()[2:]
    }


def main() -> None:
    rows = speeds((DOCS / "benchmarks.md").read_text(encoding="utf-8"))
    figure, plot = plt.subplots(figsize=(10, 0.42 * len(rows) + 0.9), layout="constrained")
    for column, (size, colour) in enumerate(SIZES.items()):
        known = {at: row[column] for at, row in enumerate(rows.values()) if len(row) > column}
        places = [at + BAR * (column - 0.5) for at in known]
        # Bars grow from 1, so that a slower row points to the left.
        lengths = [each - 1 for each in known.values()]
        bars = plot.barh(places, lengths, BAR, left=1, color=colour, label=size)
        plot.bar_label(bars, [f"{each:g}x" for each in known.values()], padding=3, fontsize=8)
    ticks = (0.5, 1, 2, 4, 8, 16)
    plot.set(xscale="log", xlim=(0.28, 26), ylim=(len(rows) - 0.5, -0.5))
    plot.set_xlabel("Speed against the peer")
    plot.set_xticks(ticks, [f"{each:g}x" for each in ticks])
    plot.set_yticks(range(len(rows)), list(rows))
    plot.minorticks_off()
    plot.axvline(1, color="black", linewidth=0.8)
    plot.spines[["top", "right"]].set_visible(False)
    plot.legend(loc="lower right", frameon=False)
    figure.savefig(DOCS / "images" / "benchmarks.png", dpi=110, metadata={"Software": None})


if __name__ == "__main__":
    main()
