"""Which reference `auto` stands for."""

import pytest

from gqa_harness import oracle


@pytest.mark.parametrize(
    ("fastest", "work", "steps", "chosen"),
    [
        ("torch", 1e9, 1, "numpy"),
        ("torch", 3e9, 4, "torch"),
        ("torch", 3e9, 2000, "numpy"),
        ("cuda", 3e9, 2000, "cuda"),
    ],
)
def test_a_faster_reference_is_taken_only_where_it_gains(monkeypatch, fastest, work, steps, chosen):
    monkeypatch.setattr(oracle, "_fastest", lambda: fastest)
    assert oracle.choose("auto", work, steps) == chosen
