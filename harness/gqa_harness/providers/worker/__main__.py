"""A worker's loop. Run as a script, so that the harness's own site-packages need not be on the path."""

import ctypes
import importlib
import importlib.util
import json
import os
import queue
import sys
import threading
from pathlib import Path
from typing import Any


def load(module: str) -> Any:
    """A module of this folder, without importing the packages above it."""
    if "gqa_worker" not in sys.modules:
        spec = importlib.util.spec_from_file_location("gqa_worker", Path(__file__).with_name("__init__.py"))
        assert spec
        sys.modules["gqa_worker"] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"gqa_worker.{module}")


def main() -> None:
    requests, replies, log = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"), os.dup(2)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    c_library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)

    # The first line is read by hand: it says where NumPy is.
    start = json.loads(requests.readline())["header"]
    here = Path(__file__).resolve().parent
    sys.path[:] = [*start["path"], *(entry for entry in sys.path if Path(entry).resolve() != here)]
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
        runtime = load(start["runtime"]).start(start["config"])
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
