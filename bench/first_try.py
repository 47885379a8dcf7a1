"""Does what a new user would do with each model of a zoo: `ortolan verify`, then `ortolan bench --precision all`.

usage: first_try.py DIR [MODEL...]

A model passes if it agrees with ONNX Runtime, keeps each level's error bound, and is 1.15 times as fast by default.
"""

import json
import subprocess
import sys
from pathlib import Path

BOUNDS = {"highest": 0, "high": 1e-3, "medium": 0.05}
LEAST_SPEED = 1.15


def ortolan(command, folder, *options):
    files = [folder / "model.onnx", "-i", min(folder.glob("*/0.npz"))]
    arguments = [sys.executable, "-m", "ortolan", command, *files, "--against", "onnxruntime", "--json", *options]
    return json.loads(subprocess.run(arguments, stdout=subprocess.PIPE, check=False).stdout)


def check(folder):
    """Prints the model's row, and returns whether it passes."""
    verified = ortolan("verify", folder)
    timed = ortolan("bench", folder, "--precision", "all", "--seconds", "1")
    if failure := verified.get("error") or timed.get("error"):
        print(f"{folder.name:16} FAILS: {failure}")
        return False
    engines = timed["engines"]
    speeds = {level: engines[level]["speed"] / engines["onnxruntime"]["speed"] for level in BOUNDS}
    faults = [f"beyond {level}" for level, bound in BOUNDS.items() if not engines[level]["error"] <= bound]
    faults += ["differs"] * (not verified["agree"]) + ["slow"] * (speeds["highest"] < LEAST_SPEED)
    errors = {level: engines[level]["error"] for level in BOUNDS} | {"highest": engines["onnxruntime"]["error"]}
    cells = "".join(f"{speeds[level]:8.2f} ({errors[level]:7.1e})" for level in BOUNDS)
    print(f"{folder.name:16}{engines['highest']['latency_ms']['p50']:8.2f}{cells}  {', '.join(faults)}", flush=True)
    return not faults


if __name__ == "__main__":
    root = Path(sys.argv[1])
    print(f"{'speed (error)':16}{'ms':>8}" + "".join(f"{level:>18}" for level in BOUNDS))
    passed = [check(folder) for folder in [root / name for name in sys.argv[2:]] or sorted(root.iterdir())]
    sys.exit(not all(passed))
