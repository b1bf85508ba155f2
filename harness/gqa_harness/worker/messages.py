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
