"""Draw docs/performance.png from the comparison that docs/performance.md holds."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
ROW = re.compile(r"^\| ([\w-]+) \| Stepwell (Standard|Express) \| [\d,.]+ \| ([\d.]+) \|", re.M)
BARS = {"Standard": (-0.2, "#2563eb"), "Express": (0.2, "#f59e0b")}


def main():
    rows = ROW.findall((DOCS / "performance.md").read_text())
    shapes = list(dict.fromkeys(shape for shape, _, _ in rows))
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    axes = figure.subplots()
    for label, (offset, color) in BARS.items():
        own = [(shapes.index(shape) + offset, float(r)) for shape, type, r in rows if type == label]
        bars = axes.bar(*zip(*own, strict=True), width=0.38, color=color, label=label)
        axes.bar_label(bars, fmt="%.1f")
    axes.axhline(1, color="#444", linestyle="--", linewidth=1, label="Restate, inline")
    axes.set_xticks(range(len(shapes)), shapes, rotation=25, ha="right")
    axes.set_ylabel("Throughput, as a multiple of Restate's")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(DOCS / "performance.png", dpi=110)


if __name__ == "__main__":
    main()
