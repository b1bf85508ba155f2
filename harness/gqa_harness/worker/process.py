"""A worker process: requests with a time limit, a bounded log, and no survivors."""

import contextlib
import math
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

from ..judge.outcome import Stopped
from . import wire
from .messages import tidy

SCRIPT = Path(__file__).with_name("__main__.py")
LOG_BYTES = 2**16


class Log:
    """The end of what the worker wrote to descriptors 1 and 2 during one request.

    The worker writes a marker before it replies, so the text is complete once the marker is seen.
    """

    def __init__(self, pipe: IO[bytes]) -> None:
        self.marker = secrets.token_hex(12)
        self._text = b""
        self._complete = threading.Event()
        threading.Thread(target=self._drain, args=(pipe,), daemon=True).start()

    def _drain(self, pipe: IO[bytes]) -> None:
        marker, pending = self.marker.encode(), b""
        with pipe:
            while chunk := os.read(pipe.fileno(), LOG_BYTES):
                before, seen, after = (pending + chunk).partition(marker)
                self._text = pending = after if seen else before[-LOG_BYTES:]
                if seen:
                    self._finished = before[-LOG_BYTES:]
                    self._complete.set()
        self._finished = self._text
        self._complete.set()

    def take(self) -> str:
        text = self._finished if self._complete.wait(5) else self._text
        self._complete.clear()
        return text.decode(errors="replace")


def _channel() -> Sequence[int]:
    """An end to read from and one to write to. On Linux, sockets carry tensors faster than a pipe."""
    return [end.detach() for end in socket.socketpair()] if sys.platform == "linux" else os.pipe()


class Process:
    """It imports the runtime at once. Its first request is the runtime's configuration, which starts it."""

    def __init__(
        self, python: Sequence[str], environment: dict[str, str], runtime: str, path: Sequence[str]
    ) -> None:
        self._lifeline = os.pipe()
        (its_input, requests), (replies, its_output) = _channel(), _channel()
        self._requests, self._replies = os.fdopen(requests, "wb"), os.fdopen(replies, "rb")
        with os.fdopen(its_input, "rb") as stdin, os.fdopen(its_output, "wb") as stdout:
            self._child = subprocess.Popen(
                [*python, str(SCRIPT)],
                stdin=stdin,
                stdout=stdout,
                stderr=subprocess.PIPE,
                env=environment,
                start_new_session=True,
                pass_fds=self._lifeline[:1] if sys.platform == "linux" else (),
            )
        assert self._child.stderr
        self._log = Log(self._child.stderr)
        self._closed = self._late = False
        self._deadline = math.inf
        threading.Thread(target=self._watch, daemon=True).start()
        if sys.platform == "linux":
            import fcntl

            # The kernel kills the worker's group when our end closes, even if it hangs in native code.
            fcntl.fcntl(self._lifeline[0], fcntl.F_SETOWN, -self._child.pid)
            fcntl.fcntl(self._lifeline[0], fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(self._lifeline[0], fcntl.F_SETFL, os.O_ASYNC)
        with contextlib.suppress(OSError):  # if it has died already, the first request will say of what
            wire.send(self._requests, {"runtime": runtime, "path": path, "marker": self._log.marker}, {})

    def _watch(self) -> None:
        """One thread for all requests: a timer for each would cost a tenth of a small case."""
        while not self._closed and not self._late:
            if time.monotonic() > self._deadline:
                self._late = True
                self._kill()
            time.sleep(0.05)

    @property
    def alive(self) -> bool:
        return not self._closed and self._child.poll() is None

    def request(
        self,
        header: dict[str, Any],
        tensors: wire.Tensors,
        timeout: float,
        meanwhile: Callable[[], object] | None = None,
    ) -> tuple[dict[str, Any], wire.Tensors, str]:
        """The reply, its tensors and the log. Any failure ends the process."""
        self._deadline = time.monotonic() + timeout
        try:
            wire.send(self._requests, header, tensors)
            if meanwhile:
                self._deadline = math.inf  # our own time is not the worker's
                meanwhile()
                self._deadline = time.monotonic() + timeout
            reply, outputs = wire.receive(self._replies)
            self._deadline = math.inf
            return reply, outputs, self._log.take()
        except wire.NonsenseError:
            self.close()
            raise Stopped("crash", "the worker sent a reply that cannot be read") from None
        except (EOFError, OSError):
            self._deadline = math.inf
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(2)
            self.close()
            last_words = tidy(self._log.take()[-1000:])
            cause = f"no answer within {timeout:g} s" if self._late else self._cause_of_death()
            message = f"{cause}. Its last output: {last_words}" if last_words else cause
            raise Stopped("timeout" if self._late else "crash", message) from None
        except BaseException:
            self.close()
            raise
        finally:
            self._deadline = math.inf

    def _cause_of_death(self) -> str:
        code = self._child.returncode
        names = {-member.value: member.name for member in signal.Signals}
        names |= {0xC0000005: "SIGSEGV", 0xC0000094: "SIGFPE"}  # Windows' codes for the same faults
        return (
            f"the worker died of {names[code]}" if code in names else f"the worker exited with status {code}"
        )

    def _kill(self) -> None:
        if sys.platform == "win32":
            # A virtual environment's python.exe is a launcher, so the worker is its child.
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(self._child.pid)], capture_output=True)
        else:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        self._kill()
        self._child.wait()
        for pipe in (self._requests, self._replies):
            with contextlib.suppress(OSError):
                pipe.close()
        for descriptor in self._lifeline:
            os.close(descriptor)
