"""Draws the chart of docs/training.md.

python benchmarks/training.py loaders DIR | python benchmarks/training_chart.py docs/training.svg
"""

import json
import sys

import matplotlib.pyplot as plt

BARS = {
    "albumentations": "Albumentations",
    "timm": "timm's loader",
    "stock DALI": "stock DALI, tuned",
    "daliforge, untuned": "daliforge, untuned",
    "daliforge": "daliforge, tuned",
}

measured = json.load(sys.stdin)["loaders"]
survey = measured["survey"]
rates = {
    label: measured["medians"][name] for name, label in BARS.items() if name in measured["medians"]
}

plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"})
figure, axes = plt.subplots(figsize=(7.5, 2.6), layout="constrained")
colours = ["#2f6fb0" if label.startswith("daliforge") else "#a3a9b0" for label in rates]
axes.bar_label(axes.barh(list(rates), rates.values(), color=colours), fmt="{:,.0f}", padding=4)
axes.set_title(f"Images a second from JPEG files: {survey['device']}, {survey['cores']} cores")
axes.margins(x=0.12)
axes.set_xticks([])
axes.tick_params(length=0)
axes.spines[["top", "right", "bottom"]].set_visible(False)
figure.savefig(sys.argv[1], metadata={"Date": None})
