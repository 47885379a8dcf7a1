"""Writes compare.py's results into a table of docs/performance.md, and draws the charts from that page's tables.

usage: publish.py [TWO_THREADS.json ONE_THREAD.json]      (without results, it only draws; needs matplotlib)

Results of `compare.py --precision` go to the table of speed against error, and others to the main one.
"""

import json
import re
import statistics
import sys
from pathlib import Path

from matplotlib import pyplot

from compare import RIVALS

DOCS = Path(__file__).resolve().parents[1] / "docs"
PAGE = DOCS / "performance.md"
TABLE = re.compile(r"^\| workload \|.*\n(?:\|.*\n)+", re.MULTILINE)
PRECISION_TABLE = re.compile(r"^\| speed \(error\) \|.*\n(?:\|.*\n)+", re.MULTILINE)
COLUMNS = ["workload", "ms", "speed", "OpenVINO", "1 thread", "OpenVINO", "first result, ms", "peak MB", "error"]
OURS, THEIRS, INK = "#d9822b", "#9aa5b1", "#7b8794"
#: The colour and the marker of each rival, and where its name stands, in points from the marker.
STYLES = {
    "highest": (OURS, "o", (0, 12)),
    "high": (OURS, "o", (0, 12)),
    "medium": (OURS, "o", (0, 12)),
    "OpenVINO": (INK, "s", (10, 0)),
    "OpenVINO int8": ("#3f8fd2", "s", (10, 0)),
    "ONNX Runtime int8": ("#9a70d6", "D", (10, 0)),
    "CTranslate2 int8": ("#2f9e77", "^", (10, 0)),
}


def markdown(rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]))


def cells(text: str) -> list[list[str]]:
    """Of a table's workloads."""
    return [[cell.strip(" *") for cell in line.split("|")[1:-1]] for line in text.splitlines()[2:] if "/" in line]


def save(figure: pyplot.Figure, name: str) -> None:
    figure.savefig(DOCS / name, transparent=True, metadata={"Date": None, "Creator": None})


def speed(result: dict) -> str:
    return "fails" if "failed" in result else f"{result['speedup']:.2f}"


def table(two_threads: dict, one_thread: dict) -> str:
    rows = [COLUMNS]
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
    return markdown(rows)


def draw(text: str) -> None:
    rows = sorted(cells(text), key=lambda row: float(row[2]))
    places = range(len(rows))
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
    save(figure, "speed.svg")


def precision_table(two_threads: dict, one_thread: dict) -> str:
    def cell(results: list[dict]) -> str:
        if not (ran := [result for result in results if "failed" not in result]):
            return ""
        mean_speed, error = (statistics.geometric_mean(result[key] for result in ran) for key in ("speedup", "error"))
        return f"{mean_speed:.2f} ({error:.2g})"

    groups = {name: [engines] for name, engines in two_threads.items()}
    groups |= {"geometric mean": two_threads.values(), "the same on 1 thread": one_thread.values()}
    rows = [[name, *(cell([each[engine] for each in group]) for engine in RIVALS)] for name, group in groups.items()]
    return markdown([["speed (error)", *RIVALS.values()], *rows])


def draw_precision(text: str) -> None:
    rows = cells(text)
    figure, axes = pyplot.subplots(figsize=(8, 4.5), layout="constrained")
    ours = []
    for column, name in enumerate(RIVALS.values(), 1):
        colour, marker, offset = STYLES[name]
        points = [row[column].rstrip(")").split(" (") for row in rows if row[column]]
        speeds, errors = ([float(point[k]) for point in points] for k in (0, 1))
        middle = statistics.geometric_mean(errors), statistics.geometric_mean(speeds)
        axes.scatter(errors, speeds, s=14, c=colour, marker=marker, alpha=0.35, linewidths=0)
        axes.scatter(*middle, s=110, c=colour, marker=marker, linewidths=0, zorder=3)
        label = name + (f"\n({len(points)} of {len(rows)} models)" if len(points) < len(rows) else "")
        place = {"ha": "left", "va": "center"}
        if colour == OURS:
            ours.append(middle)
            label, place = f"Ortolan, {label}", {"ha": "center", "va": "bottom"}
        axes.annotate(label, middle, offset, textcoords="offset points", color=colour, weight="bold", **place)
    axes.plot(*zip(*ours, strict=True), color=OURS, linewidth=1.5)
    axes.axhline(1, color=INK, linewidth=1, linestyle="--")
    axes.annotate("ONNX Runtime, float32", (1e-4, 1), (0, -5), textcoords="offset points", va="top")
    axes.set(xscale="log", xlim=(2e-7, 8), ylim=(0, None))
    axes.set_xticks([10.0**k for k in range(-6, 1)], ["0.000001", "0.00001", "0.0001", "0.001", "0.01", "0.1", "1"])
    axes.minorticks_off()
    axes.set_xlabel("relative L2 error: further left is more exact", color=INK)
    axes.set_ylabel("speed over ONNX Runtime's, on 2 threads", color=INK)
    axes.set_title("Large marks are geometric means; small ones are single models.", loc="left", size=9)
    axes.tick_params(colors=INK, length=0)
    axes.grid(color=INK, alpha=0.15)
    axes.spines[:].set_visible(False)
    save(figure, "precision.svg")


def main() -> None:
    if len(sys.argv) not in (1, 3):
        sys.exit(__doc__)
    page = PAGE.read_text()
    if results := [json.loads(Path(path).read_text()) for path in sys.argv[1:]]:
        has_rivals = all(RIVALS.keys() <= engines.keys() for engines in results[0].values())
        page = PRECISION_TABLE.sub(precision_table(*results), page) if has_rivals else TABLE.sub(table(*results), page)
        PAGE.write_text(page)
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9, "text.color": INK})
    draw(TABLE.search(page)[0])
    draw_precision(PRECISION_TABLE.search(page)[0])


if __name__ == "__main__":
    main()
