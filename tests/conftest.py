import importlib.util
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

QUIET = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=25, derandomize=True, **QUIET)
settings.register_profile("thorough", max_examples=1000, **QUIET)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

#: These need the build folder, a compiler, or an environment of their own.
NOT_FOR_WHEELS = ["clients", "docs", "exports", "hosts/genai", "hosts/library", "install", "tools"]
#: A platform may lack these, and the tests that import them then skip.
OPTIONAL = [
    "fastapi",
    "flatbuffers",
    "httpx",
    "huggingface_hub",
    "lightgbm",
    "onnxruntime",
    "skl2onnx",
    "sklearn",
    "tokenizers",
]


def pytest_addoption(parser):
    parser.addoption("--wheel", action="store_true", help="test an installed wheel, with the packages that are there")


def pytest_configure(config):
    config.addinivalue_line("markers", "linux: it needs /proc, fork, signals or another thing that only Linux has")
    config.addinivalue_line("markers", "needs(package): it uses a package in a way that shows no failed import")


def pytest_ignore_collect(collection_path, config):
    folders = [Path(__file__).parent / name for name in NOT_FOR_WHEELS]
    return True if config.getoption("wheel") and collection_path in folders else None


def pytest_runtest_setup(item):
    if sys.platform != "linux" and item.get_closest_marker("linux"):
        pytest.skip("it needs Linux")
    for marker in item.iter_markers("needs"):
        if item.config.getoption("wheel") and not importlib.util.find_spec(*marker.args):
            pytest.skip(f"it needs {marker.args[0]}")


def skip_if_a_package_is_missing(report, node):
    text = str(report.longrepr) if report.failed and node.config.getoption("wheel") else ""
    for name in OPTIONAL:
        if f"ModuleNotFoundError: No module named '{name}'" in text:
            report.outcome, report.longrepr = "skipped", (str(node.path), 0, f"it needs {name}")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return skip_if_a_package_is_missing((yield), collector)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return skip_if_a_package_is_missing((yield), item)
