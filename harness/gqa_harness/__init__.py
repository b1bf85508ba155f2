"""Conformance and regression suite for grouped-query attention.

The public interface is the command line, the pytest plugin `gqa_harness.plugin`, the file formats, and the
names in `gqa_harness.kernel.__all__`. Every other module is internal.
"""
