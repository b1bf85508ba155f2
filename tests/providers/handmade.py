"""Small jobs made by hand, and short ways to run them."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from gqa_harness.case_files import catalogue
from gqa_harness.jobs.job import Job, OutputType
from gqa_harness.judge.outcome import Stopped
from gqa_harness.operators import OPERATORS
from gqa_harness.operators.base import Call
from gqa_harness.trials.runner import Trial

ORDER = ["query", "key", "value", "past_key", "past_value", "seqlens_k", "total_sequence_length"]


def decode(dtype=np.float32, shared=False, due_rows=4, lengths=(1,), **attributes):
    """One new token with V = 3 on one cached token with V = 1. The query is 0, so the output is 2."""
    dtype = np.dtype(dtype)
    past = np.zeros((1, 1, 4, 8), dtype)
    past[:, :, 0] = 1
    new = np.full((1, 1, 8), 3, dtype)
    arrays = [np.zeros_like(new), new, new, past, past, np.array(lengths, np.int32), np.array(2, np.int32)]
    feeds = dict(zip(ORDER, arrays, strict=True))
    cache = OutputType(dtype, (1, 1, due_rows, 8))
    outputs = {"output": OutputType(dtype, (1, 1, 8)), "present_key": cache, "present_value": cache}
    attributes = {"num_heads": 1, "kv_num_heads": 1, **attributes}
    node = helper.make_node(
        "GroupQueryAttention", ORDER, list(outputs), "attention", domain="com.microsoft", **attributes
    )

    def declare(name, item):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(item.dtype), None)

    graph = helper.make_graph(
        [node], "g", [declare(*item) for item in feeds.items()], [declare(*item) for item in outputs.items()]
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
    pairs = {"present_key": "past_key", "present_value": "past_value"} if shared else {}
    return Job(Call(OPERATORS["GroupQueryAttention"], feeds, attributes), model, feeds, outputs, pairs)


def run(provider, job, features=(), first=True):
    if not provider.description:
        provider.start()
    return provider.client.run(provider.request(job, first), provider.gap_patterns(frozenset(features)))


def stop_of(provider, job, *features):
    with pytest.raises(Stopped) as stopped:
        run(provider, job, features)
    return stopped.value


def output_of(provider, job, first=True):
    return float(run(provider, job, first=first).outputs["output"].ravel()[0])


def results(provider, cases):
    """Those of a case file's text."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cases.yaml")
        path.write_text(cases)
        entries = catalogue.load(path)
    provider.start()
    return [Trial(entry, diagnose=False).run(provider) for entry in entries]


def verdicts(provider, cases):
    return [result.verdict for result in results(provider, cases)]
