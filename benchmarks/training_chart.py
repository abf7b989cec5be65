"""Draws the chart of docs/loader-speed.md.

python benchmarks/training.py loaders DIR | python benchmarks/training_chart.py FILE.svg
"""

import json
import sys

import matplotlib.pyplot as plt

measured = json.load(sys.stdin)["loaders"]


def best(name, settings=None):
    rows = [row for row in measured["rows"] if row["name"] == name]
    return max((row["rate"] for row in rows if settings in (None, row["settings"])), default=0)


rates = {
    "timm's loader": best("timm"),
    "Albumentations": best("albumentations"),
    "stock DALI, tuned": best("stock DALI"),
    "stock DALI, two pipelines": best("stock DALI, two pipelines"),
    "daliforge, untuned": best("daliforge", measured["untuned"]),
    "daliforge, tuned": best("daliforge"),
}
rates = {label: rate for label, rate in rates.items() if rate}

plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"})
figure, axes = plt.subplots(figsize=(7.5, 2.6), layout="constrained")
colours = ["#2f6fb0" if label.startswith("daliforge") else "#a3a9b0" for label in rates]
axes.bar_label(
    axes.barh(list(rates), rates.values(), color=colours),
    fmt=lambda rate: f"{round(rate, -2):,.0f}",
    padding=4,
)
axes.set_title(f"Images a second from JPEG files: {measured['device']}, {measured['cores']} cores")
axes.margins(x=0.12)
axes.set_xticks([])
axes.tick_params(length=0)
axes.spines[["top", "right", "bottom"]].set_visible(False)
figure.savefig(sys.argv[1], metadata={"Date": None})
