"""The registry has a kernel for every operator, opset and element type in ONNX's schemas, and the docs say so."""

import re
import runpy
from collections import defaultdict
from pathlib import Path

import onnx
import pytest

from ortolan import _native

OPSETS = {"": range(7, 30), "ai.onnx.ml": range(1, 6), "ai.onnx.preview": range(1, 2)}
# The loader turns Constant nodes into constants.
WITHOUT_KERNEL = {"Constant", "ImageDecoder"}
OPERATORS = sorted(
    {(s.name, s.domain) for s in onnx.defs.get_all_schemas() if s.domain in OPSETS and s.name not in WITHOUT_KERNEL}
)
ROWS = _native.operators()
KINDS = {"tensor": "tensor", "seq": "sequence", "map": "map", "optional": "any"}


def gaps_in(row, schema):
    """What `schema` allows and `row` does not take."""
    parameters = row["inputs"]
    is_variadic = bool(parameters) and parameters[-1]["presence"] == "repeated"
    for position, formal in enumerate(schema.inputs):
        if position >= len(parameters) and not is_variadic:
            yield f"input {formal.name}"
            continue
        parameter = parameters[min(position, len(parameters) - 1)]
        if formal.option == formal.option.Optional and parameter["presence"] == "required":
            yield f"leaving out {formal.name}"
        if formal.option == formal.option.Variadic and not is_variadic:
            yield f"any number of {formal.name}"
        taken = set(parameter["types"])
        if parameter["like"] is not None:
            taken &= set(parameters[parameter["like"]]["types"])
        for allowed in sorted(formal.types):
            words = re.findall(r"\w+", allowed)
            if words[-1] not in taken or parameter["kind"] not in ("any", KINDS[words[0]]):
                yield f"{allowed} for {formal.name}"


@pytest.mark.parametrize(("name", "domain"), OPERATORS, ids=[name for name, _ in OPERATORS])
def test_the_registry_covers_the_schemas(name, domain):
    rows = [row for row in ROWS if (row["name"], row["domain"]) == (name, domain)]
    missing = defaultdict(list)
    for opset in OPSETS[domain]:
        if not onnx.defs.has(name, opset, domain) or (schema := onnx.defs.get_schema(name, opset, domain)).deprecated:
            continue
        row = next((row for row in rows if row["first_opset"] <= opset <= row["last_opset"]), None)
        for gap in gaps_in(row, schema) if row else ["a kernel"]:
            missing[gap].append(opset)
    assert not missing, "; ".join(f"{gap} in opsets {opsets[0]}-{opsets[-1]}" for gap, opsets in missing.items())


def test_the_list_of_operators_in_the_docs_is_current():
    generator = runpy.run_path(str(Path(__file__).parents[2] / "tools/operators_doc.py"))
    is_current = generator["DOCUMENT"].read_text(encoding="utf-8") == generator["render"]()
    assert is_current, "run `python tools/operators_doc.py`"
