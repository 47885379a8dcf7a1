"""Writes docs/operators.md from the registry of the Ortolan that Python imports."""

from pathlib import Path
from typing import Any

from ortolan import _native

DOCUMENT = Path(__file__).resolve().parents[1] / "docs/operators.md"
OPEN_RANGE = 2**31 - 1

# Larger groups come before their parts.
FLOATS = ["float16", "bfloat16", "float", "double"]
SIGNED = ["int8", "int16", "int32", "int64"]
UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]
GROUPS = {
    "numbers": FLOATS + SIGNED + UNSIGNED,
    "floats": FLOATS,
    "integers": SIGNED + UNSIGNED,
    "signed": SIGNED,
    "unsigned": UNSIGNED,
    "complex": ["complex64", "complex128"],
    "float8s": ["float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz"],
    "tiny floats": ["float4e2m1", "float6e2m3", "float6e3m2"],
    "tiny integers": ["int2", "uint2", "int4", "uint4"],
}
ALL_TYPES = {"bool", "string", "float8e8m0"}.union(*GROUPS.values())

INTRODUCTION = """\
# Operators

This page lists every operator that has a kernel. Constant nodes and a model's local functions are also supported: the
loader resolves them. `python tools/operators_doc.py` generates the page from the kernel registry.

Each row gives the element types that an operator accepts for each input, in order, with semicolons between inputs.

- An input in [brackets] is optional.
- An input followed by ... may be repeated.
- "as 0" means that the input has the same element type as input 0.

These names stand for groups of element types:
"""


def describe_types(types: set[str]) -> str:
    if types == ALL_TYPES:
        return "all"
    words = []
    for group, members in GROUPS.items():
        if types.issuperset(members):
            words.append(group)
            types = types.difference(members)
    return ", ".join(words + sorted(types))


def describe_input(parameter: Any) -> str:
    types = describe_types(set(parameter["types"])) if parameter["like"] is None else f"as {parameter['like']}"
    kinds = {"tensor": types, "sequence": f"sequence of {types}", "map": f"map to {types}", "any": "any value"}
    form = {"required": "{}", "optional": r"\[{}\]", "repeated": "{} ..."}[parameter["presence"]]
    return form.format(kinds[parameter["kind"]])


def describe_opsets(first: int, last: int) -> str:
    if last == OPEN_RANGE:
        return f"{first}+"
    return str(first) if first == last else f"{first}-{last}"


def render() -> str:
    lines = [INTRODUCTION, "| group | element types |", "| --- | --- |"]
    lines += [f"| {group} | {', '.join(members)} |" for group, members in GROUPS.items()]
    lines.append("| all | the above, bool, string, float8e8m0 |")
    rows = _native.operators()
    for domain in sorted({row["domain"] for row in rows}):
        lines += ["", f"## {domain or 'ai.onnx'}", "", "| operator | opsets | inputs |", "| --- | --- | --- |"]
        for row in rows:
            if row["domain"] == domain:
                inputs = "; ".join(map(describe_input, row["inputs"])) or "none"
                lines.append(f"| {row['name']} | {describe_opsets(row['first_opset'], row['last_opset'])} | {inputs} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    DOCUMENT.write_text(render(), encoding="utf-8")
