import time
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from handmade import decode, output_of, run, stop_of

from gqa_harness import providers
from gqa_harness.errors import UserError
from gqa_harness.features import FEATURES
from gqa_harness.providers import ort_cpu, ort_cuda
from gqa_harness.providers.gaps import Gap
from gqa_harness.worker import messages
from gqa_harness.worker.runtimes.buffers import GUARD, Buffer


@pytest.fixture(scope="module")
def cpu():
    provider = providers.create("ort-cpu", providers.Settings())
    yield provider
    provider.close()


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("shared", [False, True])
def test_decode(cpu, dtype, shared):
    job = decode(dtype, shared)
    ran = run(cpu, job)
    assert (ran.outputs["output"] == 2).all()
    assert ran.outputs["present_value"][0, 0, :2, 0].tolist() == [1, 3]
    assert not ran.damaged
    assert not job.feeds["past_value"][0, 0, 1].any()


def test_a_shared_buffer_keeps_its_spare_rows(cpu):
    job = decode(shared=True)
    job.feeds["past_value"][:, :, 3] = 7
    assert (run(cpu, job).outputs["present_value"][:, :, 3] == 7).all()


@pytest.mark.parametrize(
    ("job", "verdict", "text"),
    [
        (decode(ml_dtypes.bfloat16), "unsupported", "no GroupQueryAttention kernel for bfloat16"),
        (decode(from_the_future=1), "unsupported", "no attribute from_the_future"),
        (replace(decode(), placed=("attention", "absent")), "unsupported", "absent"),
        (decode(causal=2), "refused", "causal must be 0 or 1"),
        (decode(lengths=[9]), "refused", "out of range"),
        (decode(due_rows=5), "wrong", "another shape"),
    ],
)
def test_verdicts(cpu, job, verdict, text):
    stop = stop_of(cpu, job)
    assert (stop.verdict, text in str(stop)) == (verdict, True)
    assert output_of(cpu, decode()) == 2


def test_the_cpu_declines_graph_capture(cpu):
    assert "captures graphs" in cpu.abilities.lacks[frozenset({"graph_capture"})]


def test_a_gap_needs_its_features_and_release():
    gap = Gap({"bias", "sink"}, "bias with sink", "<1.27")
    both = frozenset({"bias", "sink", "gqa"})
    assert gap.applies(both, "1.26.0")
    assert not gap.applies(frozenset({"bias"}), "1.26.0")
    assert not gap.applies(both, "1.27.0")
    assert not gap.applies(both, None)


@pytest.mark.parametrize(
    ("message", "verdict"), [("causal must be", "unsupported"), ("other words", "refused")]
)
def test_a_gap_needs_its_message(provider, message, verdict):
    cpu = provider("ort-cpu")
    cpu.gaps = (Gap({"bias"}, message),)
    assert stop_of(cpu, decode(causal=2), "bias").verdict == verdict


def test_gaps_name_real_features():
    assert {name for gap in ort_cpu.GAPS + ort_cuda.GAPS for name in gap.features} <= FEATURES.keys()


@pytest.mark.parametrize("offset", [GUARD - 1, GUARD + 8])
def test_a_write_beside_a_buffer_shows(offset):
    buffer = Buffer("float32", [2])
    buffer.write(None)
    contents, whole = buffer.read()
    assert whole
    assert np.isnan(contents.array()).all()
    buffer.image[offset] = 0
    assert not buffer.read()[1]


def test_messages_lose_build_paths():
    text = (
        "\x1b[31m/src/onnxruntime/core/gqa.h:98 void onnxruntime::Check(const T&) [with T = float] it failed"
    )
    assert messages.tidy(text) == "gqa.h:98 it failed"


@pytest.mark.parametrize(("name", "hint"), [("ort_cpu", "ort-cpu"), ("ort-cuda:flsh", "ort-cuda:flash")])
def test_an_unknown_name_gets_the_nearest(provider, name, hint):
    with pytest.raises(UserError, match=f"Did you mean {hint}\\?"):
        provider(name)


def test_cuda_without_a_gpu_says_what_to_install(provider, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(UserError, match="onnxruntime-gpu"):
        provider("ort-cuda").start()


def test_cuda_names_the_backend_and_its_splits_also_in_a_replay(provider):
    backend_in = provider("ort-cuda").client.backend_in
    line = "\x1b[36mOperator=GroupQueryAttention Node=attention DataType=fp16 SdpaKernel=%s\x1b[0m\n"
    split = "FLASH_ATTENTION", "the backend split the keys 2 ways"
    assert backend_in(line % "FLASH_ATTENTION NumSplits=2 EffectiveKvLengthBound=65", capture=True) == split
    assert backend_in("", capture=True) == split
    assert backend_in("", capture=False) == (None, "")
    assert backend_in(line % "FLASH_ATTENTION NumSplits=1", capture=False) == ("FLASH_ATTENTION", "")
    assert backend_in(line % "XQA", capture=False) == ("XQA", "")


def test_work_done_while_waiting_does_not_count_against_the_worker(provider):
    done = []
    cpu = provider("ort-cpu", timeout=2)
    ran = cpu.client.run(cpu.request(decode(), True), meanwhile=lambda: done.append(time.sleep(2.5)))
    assert (ran.outputs["output"] == 2).all()
    assert len(done) == 1
