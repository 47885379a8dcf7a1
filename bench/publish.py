"""Writes compare.py's results into the table of docs/performance.md, and draws docs/speed.svg from that table.

usage: publish.py [TWO_THREADS.json ONE_THREAD.json]      (without results, it only draws; needs matplotlib)
"""

import json
import re
import statistics
import sys
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).resolve().parents[1] / "docs"
PAGE = DOCS / "performance.md"
TABLE = re.compile(r"^\| workload \|.*\n(?:\|.*\n)+", re.MULTILINE)
COLUMNS = ["workload", "ms", "speed", "OpenVINO", "1 thread", "OpenVINO", "first result, ms", "peak MB", "error"]
OURS, THEIRS, INK = "#d9822b", "#9aa5b1", "#7b8794"


def speed(result: dict) -> str:
    return "fails" if "failed" in result else f"{result['speedup']:.2f}"


def table(two_threads: dict, one_thread: dict) -> str:
    rows = [COLUMNS, ["---"] * len(COLUMNS)]
    for name, engines in two_threads.items():
        ours, peer, alone = engines["ortolan"], engines["onnxruntime"], one_thread[name]
        speeds = [f"**{speed(ours)}**", speed(engines["openvino"]), speed(alone["ortolan"]), speed(alone["openvino"])]
        pairs = [f"{ours[key]:.0f} / {peer[key]:.0f}" for key in ("first_ms", "peak_mb")]
        rows.append([name, f"{ours['ms']:.3g}", *speeds, *pairs, f"{ours['error']:.2g}"])

    def mean(results: dict, ratio) -> str:
        return f"{statistics.geometric_mean(ratio(e['ortolan'], e['onnxruntime']) for e in results.values()):.2f}"

    means = [mean(results, lambda ours, _: ours["speedup"]) for results in (two_threads, one_thread)]
    shares = [mean(two_threads, lambda ours, peer, key=key: ours[key] / peer[key]) for key in ("first_ms", "peak_mb")]
    rows.append(["geometric mean", "", f"**{means[0]}**", "", means[1], "", *shares, ""])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def draw(text: str) -> None:
    rows = [[cell.strip(" *") for cell in line.split("|")[1:]] for line in text.splitlines()[2:] if "/" in line]
    rows.sort(key=lambda row: float(row[2]))
    places = range(len(rows))
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9, "text.color": INK})
    figure, axes = pyplot.subplots(figsize=(8, 6), layout="constrained")
    bars = axes.barh([y + 0.15 for y in places], [float(row[2]) for row in rows], 0.5, color=OURS, label="Ortolan")
    theirs = [float(row[3].replace("fails", "0")) for row in rows]
    axes.barh([y - 0.25 for y in places], theirs, 0.25, color=THEIRS, label="OpenVINO")
    axes.axvline(1, color=INK, linewidth=1, linestyle="--", label="ONNX Runtime")
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.set_yticks(places, [row[0] for row in rows])
    axes.set_xlabel("speed over ONNX Runtime's, on 2 threads", color=INK)
    axes.tick_params(colors=INK, left=False)
    axes.margins(x=0.06, y=0.01)
    axes.spines[:].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(DOCS / "speed.svg", transparent=True, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    if len(sys.argv) not in (1, 3):
        sys.exit(__doc__)
    if len(sys.argv) == 3:
        PAGE.write_text(
            TABLE.sub(table(*(json.loads(Path(path).read_text()) for path in sys.argv[1:])), PAGE.read_text())
        )
    draw(TABLE.search(PAGE.read_text())[0])
