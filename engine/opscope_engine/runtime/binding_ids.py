"""Inputs and outputs by number, as some runtimes know them."""

from collections.abc import Mapping
from typing import Any

from opscope_engine.tensors import Array, TensorInfo


def by_binding_id(tensors: Mapping[str, TensorInfo]) -> dict[int | str, str]:
    """The name for each binding id, which may be given as an int or as a string."""
    return {
        key: name
        for name, info in tensors.items()
        if info.binding_id is not None
        for key in (info.binding_id, str(info.binding_id))
    }


class Results(dict[str, Array]):
    """The outputs by name. Looking one up by its binding id, or by its name in the signature, works too."""

    def __init__(self, arrays: Mapping[str, Array], names: Mapping[int | str, str]) -> None:
        super().__init__(arrays)
        self._names = names

    def __missing__(self, key: int | str) -> Array:
        name = self._names.get(key)
        if name is None or not super().__contains__(name):
            raise KeyError(key)
        return self[name]

    def __contains__(self, key: Any) -> bool:
        return super().__contains__(key) or super().__contains__(self._names.get(key))

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401
