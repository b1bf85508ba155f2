"""Running out of memory is a crash, unless the case really is large for the device."""

import re

from ..judge.outcome import Stopped

TOO_LARGE = "the case is too large for the device"
LARGE = 2**30  # bytes; any device that runs attention can spare less
SHARE = 16  # workers share a device, so one such part of it is large too
SLACK = 4  # for wider types and rounded sizes

_NO_MEMORY = re.compile(
    r"Failed to allocate memory for requested buffer|(CUDA|GPU|device)[^\n]{0,30}out of memory"
    r"|cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY|_STATUS_ALLOC_FAILED"
    r"|OutOfMemoryError|RESOURCE_EXHAUSTED|can't allocate memory|std::bad_alloc|\A\w*MemoryError:"
)


class OutOfMemory(Stopped):
    def judged(self, need: int) -> Stopped:
        """`need` is the most that a plain implementation holds for the case, in bytes."""
        asked = _bytes_after("buffer of size|allocate|allocating", str(self))
        capacity = _bytes_after("total capacity of", str(self))
        # A request far beyond the need comes from a misread length.
        if need < max(LARGE, capacity / SHARE) or asked > SLACK * need:
            return self
        return Stopped("unsupported", f"{TOO_LARGE}: {self}", self.backend)


def is_out_of_memory(message: str) -> bool:
    return _NO_MEMORY.search(message) is not None


def _bytes_after(words: str, message: str) -> float:
    """0 if the message does not say."""
    found = re.search(rf"(?:{words}) (\d+\.?\d*(?:e\+?\d+)?) ?([KMGTPE](?=i?B))?", message, re.IGNORECASE)
    return float(found[1]) * 2.0 ** (10 * " KMGTPE".index((found[2] or " ").upper())) if found else 0
