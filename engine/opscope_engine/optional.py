"""The one check for a dependency that opscope does not bring along."""

from importlib.util import find_spec

REQUIREMENTS = {
    "onnxruntime": "onnxruntime",
    "ai_edge_litert": "ai-edge-litert",
    "MNN": "MNN",
    "distributed": "dask[distributed]",
    "huggingface_hub": "huggingface_hub",
    "tokenizers": "tokenizers",
    "numba_cuda": "numba-cuda[cu12]>=0.30,<0.31",
}
"""What to give pip, by the name that is imported."""


def install_command(module: str) -> str:
    return f'pip install "{REQUIREMENTS[module]}"'


def missing(module: str) -> str | None:
    """That it is not installed and how to mend that, or `None` if it is there. Nothing is imported."""
    return None if find_spec(module) else f"{module} is not installed. Install it with: {install_command(module)}"
