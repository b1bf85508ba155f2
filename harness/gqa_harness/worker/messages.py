"""Reading and tidying a runtime's error text and log."""

import re

LONGEST = 2000
# The names that ONNX Runtime's debug line can give
BACKENDS = (
    "XQA", "CUDNN_FLASH_ATTENTION", "FLASH_ATTENTION", "EFFICIENT_ATTENTION", "MATH", "DECODER_ATTENTION",
    "LATENT_ATTENTION",
)  # fmt: skip

DEVICE_FAULT = re.compile(
    r"\b(CUDA|cuDNN|cuDNN_FE|cuBLAS)( runtime| driver| kernel| launch)? (failure|error)\b"
    r"|\bcudaError[A-Z]|\bCUDA_ERROR_|\bCU(DNN|BLAS)_STATUS_|Error \[CUDA\]"
    r"|illegal memory access|device-side assert|unspecified launch failure|no kernel image is available",
    re.IGNORECASE,
)
NO_MEMORY = re.compile(
    r"Failed to allocate memory for requested buffer|(CUDA|GPU|device)[^\n]{0,30}out of memory"
    r"|cudaErrorMemoryAllocation|CUDA_ERROR_OUT_OF_MEMORY|_STATUS_ALLOC_FAILED"
    r"|OutOfMemoryError|RESOURCE_EXHAUSTED|can't allocate memory|std::bad_alloc"
)
HOST_MEMORY = re.compile(r"\w*MemoryError:")
_ASKED = re.compile(
    r"(?:buffer of size|allocate|allocating) (\d+\.?\d*(?:e\+?\d+)?) ?([KMGTPE](?=i?B))?", re.IGNORECASE
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_HOST = re.compile(r" ; hostname=\S+")
_FOLDERS = re.compile(
    r"(?<![\w.:/])(?:[A-Za-z]:)?(?:[\\/][\w.+@-]+)+[\\/](?=[\w.-]+\.(?:cc|cpp|cu|cuh|h|hpp)\b)"
)
# "file.cc:12 void ns::Function(args) [with T = float] ", which says nothing to a user.
_SIGNATURE = re.compile(
    r"(\.(?:cc|h):\d+) [\w:<>,*& ]*onnxruntime::[^(]*\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[with [^]]*\])?"
)


def backend_in(log: str) -> tuple[str, str] | None:
    """The backend that ONNX Runtime's last debug line names, and a remark on how it went about the step."""
    if lines := re.findall(r"SdpaKernel=([A-Z0-9_]+)(?: NumSplits=(\d+))?", log):
        backend, splits = lines[-1]
        return backend, f"the backend split the keys {splits} ways" if int(splits or 0) > 1 else ""
    return None


def backends_in(log: str) -> dict[str, tuple[str, str]]:
    """The same for each node of a whole model, by its name."""
    lines = re.finditer(r"Node=(\w+) .*", log)
    return {line[1]: told for line in lines if (told := backend_in(line[0]))}


def is_device_fault(message: str) -> bool:
    return DEVICE_FAULT.search(message) is not None


def is_out_of_memory(message: str) -> bool:
    return bool(NO_MEMORY.search(message) or HOST_MEMORY.match(message))


def is_absurd_request(message: str, input_bytes: int) -> bool:
    """Gigabytes asked for a small step come from a misread length, not from the size of the case."""
    asked = _ASKED.search(message)
    if not asked:
        return input_bytes < 2**20
    unit = 1024 ** (" KMGTPE".index((asked[2] or " ").upper()))
    # The most that an honest kernel holds is the scores, which grow with the square of the inputs.
    return bool(float(asked[1]) * unit > max(2**32, input_bytes**2 / 256))


def encodable(text: str) -> str:
    """Bytes that are no UTF-8 reach Python as lone surrogates, which no file or terminal takes."""
    return text.encode(errors="backslashreplace").decode()


def tidy(message: str) -> str:
    """Without colour codes and build paths, and of bounded length."""
    message = _HOST.sub("", encodable(message))  # reports get shared
    message = _COLOUR.sub("", shorten(message, 10 * LONGEST))
    return shorten(_SIGNATURE.sub(r"\1", _FOLDERS.sub("", message)).strip(), LONGEST)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]} ... {text[-limit // 2 :]}"
