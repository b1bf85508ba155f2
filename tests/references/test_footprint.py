"""What the references import, and how their memory grows."""

import ast
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
from reference_problems import make_problem

import gqa_references
from gqa_references.engines import resolve

PACKAGE = Path(gqa_references.__file__).parent


def test_imports_nothing_of_the_harness_onnx_or_a_runtime():
    imported = set()
    for source in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(source.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.split(".")[0])
    assert imported - sys.stdlib_module_names == {"filelock", "ml_dtypes", "numpy", "torch"}


def test_without_pytorch_numpy_works_and_the_others_give_the_remedy():
    script = """
import sys
sys.modules["torch"] = None
from gqa_references import EngineUnavailable, engines
engines.resolve("numpy")
for name in "torch", "cuda":
    try:
        engines.resolve(name)
    except EngineUnavailable as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=PACKAGE.parent, text=True)
    assert printed.count("pip install torch") == 2


def numpy_peak(problem):
    engine = resolve("numpy")
    tracemalloc.start()
    try:
        engine.run(problem)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def torch_peak(problem):
    torch = pytest.importorskip("torch")
    from gqa_references.engines.torch_engine import TorchEngine

    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
        TorchEngine("cpu").run(problem)
    held = peak = 0
    for event in sorted(profile.events(), key=lambda event: event.time_range.start):
        held += event.self_cpu_memory_usage
        peak = max(peak, held)
    return peak


@pytest.mark.parametrize("peak", [numpy_peak, torch_peak])
def test_memory_grows_with_the_length_and_not_its_square(peak):
    short, long = (peak(make_problem(past=(0,), new=(n,), heads=(1, 1), size=8)) for n in (1024, 4096))
    assert 0 < long < 2 * short
    assert long < 4096 * 4096 * 8 / 2, "less than half of one table of logits"
