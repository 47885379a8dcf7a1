"""The registry covers each of ONNX Runtime's CPU kernels, in its opsets and element types, or the docs say why not."""

import os
import re
from collections import defaultdict
from pathlib import Path

import pytest

from ortolan import _native

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
native = pytest.importorskip("onnxruntime.capi._pybind_state")

# ONNX Runtime's optimiser writes these for the machine that it runs on.
MACHINE_DOMAINS = {"com.microsoft.nchwc", "com.ms.internal.nhwc"}
# The schemas of these allow such types, but ONNX Runtime fails on them.
FAILING_TYPES = {"BeamSearch": {"float16"}, "WhisperBeamSearch": {"float16", "int32"}}
MOST_LEFT_OUT = 12
ROWS = _native.operators()

KERNELS, SCHEMAS = defaultdict(list), defaultdict(list)
for each in native.get_all_opkernel_def():
    if each.provider == "CPUExecutionProvider" and each.domain not in MACHINE_DOMAINS:
        KERNELS[each.op_name, each.domain].append(each)
for each in native.get_all_operator_schema():
    SCHEMAS[each.name, each.domain].append(each)


def rows_of(name, domain):
    return [row for row in ROWS if (row["name"], row["domain"]) == (name, domain)]


def left_out():
    """The operators in the first column of the docs' table."""
    text = (Path(__file__).parents[2] / "docs/migrating.md").read_text(encoding="utf-8")
    section = text.split("### Operators that are left out")[1].split("\n#")[0]
    return {
        name for cell in re.findall(r"^\| (.*?) \|", section, re.MULTILINE) for name in re.findall(r"`(\w+)`", cell)
    }


def types_of(formal, schema, kernel):
    """The element types that ONNX Runtime runs for one input. It puts casts around float16 that has no kernel."""
    constraints = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    allowed = constraints.get(formal.typeStr, [formal.typeStr])
    types = set(kernel.type_constraints.get(formal.typeStr, allowed))
    if "tensor(float)" in types and "tensor(float16)" in allowed:
        types.add("tensor(float16)")
    names = {re.findall(r"\w+", each)[-1] for each in types}
    return names - FAILING_TYPES.get(schema.name, set()) if len(names) > 1 else names


def gaps_in(row, schema, kernel):
    parameters = row["inputs"]
    is_variadic = bool(parameters) and parameters[-1]["presence"] == "repeated"
    for position, formal in enumerate(schema.inputs):
        if position >= len(parameters) and not is_variadic:
            yield f"input {formal.name}"
            continue
        # A variadic input stands for all from its position on.
        first = min(position, len(parameters) - 1)
        covering = parameters[first:] if formal.option.name == "Variadic" else [parameters[first]]
        taken = {name for p in covering for name in (p if p["like"] is None else parameters[p["like"]])["types"]}
        yield from (f"{name} for {formal.name}" for name in types_of(formal, schema, kernel) - taken)


def schemas_of(kernel):
    """A kernel without a last version serves only the schema of its first."""
    first, last = kernel.version_range
    last = first if last == 2**31 - 1 else last
    return [s for s in SCHEMAS[kernel.op_name, kernel.domain] if first <= s.since_version <= last]


@pytest.mark.parametrize(("name", "domain"), sorted(key for key in KERNELS if rows_of(*key)))
def test_the_registry_covers_the_kernels(name, domain):
    gaps = set()
    for kernel in KERNELS[name, domain]:
        assert schemas_of(kernel)
        for schema in schemas_of(kernel):
            opset = schema.since_version
            row = next((row for row in rows_of(name, domain) if row["first_opset"] <= opset <= row["last_opset"]), None)
            gaps |= {f"{gap} in opset {opset}" for gap in (gaps_in(row, schema, kernel) if row else ["a kernel"])}
    assert not gaps


def test_the_docs_list_the_operators_that_are_left_out():
    assert {name for name, domain in KERNELS if not rows_of(name, domain)} == left_out()
    assert len(left_out()) <= MOST_LEFT_OUT
