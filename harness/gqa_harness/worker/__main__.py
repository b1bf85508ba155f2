"""A worker's loop. Run as a script, so that the harness's own site-packages need not be on the path."""

import ctypes
import importlib
import json
import os
import queue
import site
import sys
import threading
import types
from pathlib import Path
from typing import Any


def load(module: str) -> Any:
    """A module of this folder, under a name of its own: the code under test may import the harness."""
    if "gqa_worker" not in sys.modules:
        sys.modules["gqa_worker"] = types.ModuleType("gqa_worker")
        sys.modules["gqa_worker"].__path__ = [str(Path(__file__).parents[1])]
    return importlib.import_module(f"gqa_worker.worker.{module}")


def main() -> None:
    requests, replies, log = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"), os.dup(2)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    c_library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)

    # The first line is read by hand: it says where NumPy is.
    start = json.loads(requests.readline())["header"]
    here = Path(__file__).resolve().parent
    sys.path[:] = [*start["path"], *(entry for entry in sys.path if Path(entry).resolve() != here)]
    for folder in start["path"]:
        site.addsitedir(folder)  # some packages are found only through a .pth file
    wire, protocol = load("wire"), load("protocol")

    def reply(header: dict[str, Any], tensors: dict[str, Any]) -> None:
        for stream in (sys.__stdout__, sys.__stderr__):
            if stream and not stream.closed:
                stream.flush()
        c_library.fflush(None)
        os.write(log, start["marker"].encode())
        wire.send(replies, header, tensors)

    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                inbox.put(wire.receive(requests))
        finally:
            os._exit(1)  # the harness is gone

    threading.Thread(target=listen, daemon=True).start()
    try:
        try:
            module = load(f"runtimes.{start['runtime']}")
        finally:
            config, _ = inbox.get()  # a spare waits here, before it takes a device or runs the user's code
        runtime = module.start(config)
        reply(runtime.describe(), {})
    except Exception as error:
        reply(protocol.failure(error), {})
        os._exit(1)
    while True:
        reply(*protocol.serve(runtime, *inbox.get()))


if __name__ == "__main__":
    try:
        main()
    except SystemExit as stop:  # from the code under test; a normal exit would wait for the listener
        os._exit(stop.code if isinstance(stop.code, int) else 1)
    except BaseException as error:
        os.write(2, f"{type(error).__name__}: {error}\n".encode())
        os._exit(1)
