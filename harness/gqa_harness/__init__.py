"""Conformance and regression suite for grouped-query attention.

The public interface is the command line, the pytest plugin `gqa_harness.plugin`, the file formats, and the
names in the `__all__` of `gqa_harness.kernel` and `gqa_harness.testing`. Every other module is internal.
"""
