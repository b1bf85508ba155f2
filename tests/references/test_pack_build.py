"""The pack's build and its division of work. None of this needs a GPU."""

import itertools
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from reference_problems import make_problem

from gqa_references import EngineUnavailable

torch = pytest.importorskip("torch")

from gqa_references.cuda import build  # noqa: E402
from gqa_references.cuda.pack import Pack, WorkDivision  # noqa: E402
from gqa_references.engines.cuda_engine import CudaEngine  # noqa: E402


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_plain_nvcc_compiles_it_for_turing_hopper_and_blackwell(tmp_path):
    """With optimisation off, which takes a fifth of the time. PyTorch's flags forbid some conversions."""

    def compile_for(target):
        cubin = tmp_path / f"{target}.cubin"
        options = ["-std=c++17", f"-arch={target}", "-Werror=all-warnings", "-Ofc=max", "-cubin", "-o", cubin]
        subprocess.run(
            ["nvcc", *options, *build.cpp_extension.COMMON_NVCC_FLAGS, build.SOURCES / "pack.cu"], check=True
        )
        return cubin.read_bytes()

    with ThreadPoolExecutor() as pool:
        for cubin in pool.map(compile_for, ["sm_75", "sm_90", "sm_120"]):
            assert all(kernel in cubin for kernel in (b"append", b"attend", b"finish", b"sweep"))


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Puts a stand-in in the compiler's place, and lists the folders that it was called in."""
    folders = []

    def load(name, sources, build_directory, **_):
        assert not os.listdir(build_directory), "a lock left there would block PyTorch for ever"  # noqa: PTH208
        folders.append(Path(build_directory))
        Path(build_directory, name).write_text("library")
        return str(Path(build_directory, name))

    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", os.environ["PATH"])
    monkeypatch.setattr(build.cpp_extension, "CUDA_HOME", str(tmp_path))
    monkeypatch.setattr(build.cpp_extension, "load", load)
    monkeypatch.setattr(build.shutil, "which", lambda name, **_: name)
    return folders


def test_workers_that_start_at_once_share_one_build(builds):
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: build.library([]).read_text(), range(8))) == {"library"}
    assert len(builds) == 1


def test_other_flags_or_sources_get_their_own_build(builds, tmp_path, monkeypatch):
    monkeypatch.setattr(build, "SOURCES", shutil.copytree(build.SOURCES, tmp_path / "sources"))
    libraries = {build.library([]), build.library(["-O1"])}
    (build.SOURCES / "warp.cuh").write_text("changed")
    assert len(libraries | {build.library([])}) == 3


def test_what_a_killed_build_left_is_cleared(builds):
    build.library([]).unlink()
    builds[0].mkdir()
    (builds[0] / "lock").touch()
    assert build.library([]).read_text() == "library"
    assert not builds[0].exists()


def test_a_failed_build_shows_the_compilers_words_and_is_not_cached(builds, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("unsupported GNU version")

    with monkeypatch.context() as broken:
        broken.setattr(build.cpp_extension, "load", fail)
        with pytest.raises(EngineUnavailable, match="unsupported GNU version"):
            build.library([])
    assert build.library([]).read_text() == "library"


@pytest.mark.parametrize(("tool", "remedy"), [("nvcc", "CUDA_HOME"), ("ninja", "pip install ninja")])
def test_a_missing_tool_gets_its_remedy(builds, monkeypatch, tool, remedy):
    monkeypatch.setattr(build.shutil, "which", lambda name, **_: None if name == tool else name)
    with pytest.raises(EngineUnavailable, match=remedy):
        build.library([])


def test_a_cache_that_cannot_be_written_gets_its_remedy(builds, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(EngineUnavailable, match="TORCH_EXTENSIONS_DIR"):
        build.library([])


@pytest.mark.parametrize(("cuda", "remedy"), [(None, "CUDA build of PyTorch"), ("13.0", "nvidia-smi")])
def test_without_a_gpu_the_constructor_gives_the_remedy(monkeypatch, cuda, remedy):
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(EngineUnavailable, match=remedy):
        CudaEngine()


@pytest.mark.parametrize("kilobytes", [64, 99, 163, 227])
def test_a_block_never_asks_for_more_shared_memory_than_there_is(kilobytes):
    pack = Pack.__new__(Pack)  # with no GPU behind it
    pack.processors, pack.shared_memory = 40, kilobytes << 10
    pack.limits = SimpleNamespace(
        shared_bytes=(7 << 10, 13 << 10), chunk=128, max_rows=16, max_warps=4, max_size=1024
    )
    for size, value_size in itertools.product(range(1, 577, 23), (1, 100, 1024)):
        problem = make_problem(size=size, value_size=value_size, past=(0,), new=(6,), heads=(1, 3))
        division = WorkDivision.of(problem, pack)
        rows, channels = division.tile_rows, max(size, min(value_size, 128))
        assert pack.limits.shared_bytes[rows // 16] + rows * channels * 8 <= division.warp_bytes
        assert 0 < division.warps * division.warp_bytes <= pack.shared_memory
    assert not pack.holds(make_problem(size=1025))
    assert not pack.holds(make_problem(value_size=1025))
    assert pack.holds(make_problem(size=1024)) == (kilobytes > 64)
