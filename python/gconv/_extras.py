"""The packages that only some features need, and the extras that bring them."""

import importlib.util

# The modules of each extra in pyproject.toml.
_MODULES = {
    "onnx": ["onnx"],
    "torch": ["torch"],
    "transformers": ["torch", "transformers"],
    "urls": ["fsspec"],
}


def require(extra: str, feature: str) -> None:
    """Raise as the import of a missing module would, but with the command that installs it."""
    for name in _MODULES[extra]:
        if importlib.util.find_spec(name) is None:
            message = f"{feature} needs {name}. Run pip install 'gconv[{extra}]'."
            raise ModuleNotFoundError(message, name=name)
