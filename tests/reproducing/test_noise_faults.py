"""A fault that only the noise shows is found, exported and scripted like any other."""

import subprocess
import sys

import pytest

CASE = """id: a, dtype: float16, heads: {query: 2, kv: 1, size: 16}, data: {values: dense},
    past: [300], steps: [{new: [1]}]"""
# An element would show the fault on fewer values, and the shrinker would find that.
LONG = "if np.count_nonzero(feeds.get('past_value', 0)) > 4700: "
FAULTS = {
    "bias": LONG + "outputs[0] = (outputs[0].astype('f') * 1.006).astype('e')",
    "size": LONG + "outputs[0] += (0.0004 * (-1) ** np.arange(outputs[0].size)).astype('e')",
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("words", "script"), [([], "reproduce.py"), (["--short"], "short.py")])
def test_its_script_fails_until_it_is_mended(cli, faulty, case_file, fault, words, script):
    def run():
        return subprocess.run([sys.executable, "-B", f"bug/{script}"], capture_output=True, text=True)

    words = [*words, "--shrink-seconds", 1e-6] if words else []
    status, _, errors = cli(
        "export", case_file(CASE), "-o", "bug", "--provider", faulty(FAULTS[fault]), *words
    )
    assert status == 0, errors
    failing = run()
    assert failing.returncode == 1, failing
    assert ("over its limit" if words else "each value is within its bound, but") in failing.stdout
    faulty("pass")
    assert run().returncode == 0
