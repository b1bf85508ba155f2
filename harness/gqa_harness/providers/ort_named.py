"""`ort:NAME`: any other execution provider of ONNX Runtime, built in or from a plugin library."""

from .choice import Choice
from .hosted import Hosted

SUFFIX = "ExecutionProvider"


def create(choice: Choice) -> Hosted:
    return Hosted(
        choice,
        family="ort",
        runtime="ort_plugin",
        remedy="Install a build of ONNX Runtime that has this provider, or name its plugin's file or "
        "Python module with: --provider-option library=PLUGIN",
        config={"provider": choice.variant if SUFFIX in choice.variant else choice.variant + SUFFIX},
        package="onnxruntime",
    )
