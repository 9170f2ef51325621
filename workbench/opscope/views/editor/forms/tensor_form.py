"""The form of an input, an output, a constant or any other tensor."""

import math
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from opscope.state.document import Selection
from opscope.views.editor.forms import typed
from opscope.views.editor.forms.form import Field, Form, button, choices
from opscope.views.graph.details import values_text
from opscope.views.graph.scene import info_of
from opscope_engine.data.tensors.numpy_files import read_tensors
from opscope_engine.errors import InvalidError
from opscope_engine.files import as_path
from opscope_engine.graph import Net
from opscope_engine.graph.editing import current_analysis
from opscope_engine.graph.initialisers import INITIALISERS, initialised
from opscope_engine.graph.structure import parts_of
from opscope_engine.tensors import Array, Quantization, TensorInfo, dtype_text


def tensor_form(
    net: Net, name: str, variable: Callable[[str], Any], recipes: MutableMapping[str, tuple[str, int]]
) -> Form:
    """`variable` looks a name up in the notebook. `recipes` remembers each constant's initialiser and seed."""
    is_input, is_output, is_constant = name in net.inputs, name in parts_of(net).outputs, name in net.constants
    info = net.inputs[name] if is_input else net.outputs[name] if is_output else info_of(current_analysis(net), name)

    def rename(text: str) -> Selection:
        net.rename_tensor(name, text)
        return Selection("tensor", text)

    fields = [Field("name", name, rename)]
    constant = _Constant(net, name, variable, recipes)
    if is_constant:
        fields += constant.type_fields()
    elif is_input or (is_output and not _is_inferred(net, name)):
        fields += _type_fields(net, name, info)
    else:
        fields.append(Field("type", str(info), kind="fact"))
    if is_input or is_output:
        binding = partial(_set, net, name, "binding_id", typed.whole)
        fields.append(Field("binding id", typed.list_text(info.binding_id), binding, hint="none"))
    if is_output and name in net.tensors:
        fields.append(button("Stop returning it", partial(net.remove_output, name)))
    elif name in net.tensors:
        fields.append(button("Make it an output", partial(net.output, name)))
    sections = {
        "Tensor": fields,
        "Values": constant.value_fields() if is_constant else [],
        "Quantisation": _quantization_fields(net, name, info.quantization),
    }
    title = "Input" if is_input else "Output" if is_output else "Constant" if is_constant else "Tensor"
    return Form(("tensor", name), title, sections, problem=None if name in net.tensors else "Connect a result to it.")


def _is_inferred(net: Net, name: str) -> bool:
    """Otherwise the user may state an output's shape and dtype."""
    analysis = current_analysis(net)
    value = analysis.find(name)
    is_sound = not any(name in node.outputs for node in net.nodes if node.name in analysis.problems)
    return bool(value and is_sound and value.dtype is not None and value.shape is not None and None not in value.shape)


def _set(net: Net, name: str, keyword: str, parse: Callable[[str], Any], text: str) -> None:
    net.set_tensor(name, **{keyword: parse(text) if text.strip() else None})


def _type_fields(net: Net, name: str, info: TensorInfo) -> list[Field]:
    dtype = "" if info.dtype is None else dtype_text(info.dtype)
    help = "Sizes such as batch, 3, 224, 224. A name or ? leaves a size open, and [] is a scalar."
    shape = partial(_set, net, name, "shape", typed.shape_from)
    return [
        Field("shape", typed.shape_as_typed(info.shape), shape, hint="any rank", help=help),
        Field("dtype", dtype, partial(_set, net, name, "dtype", str), "choice", choices(typed.DTYPES, dtype)),
    ]


def _quantization_fields(net: Net, name: str, now: Quantization | None) -> list[Field]:
    scale, zero, axis = (now.scale, now.zero_point, now.axis) if now else ((1.0,), (0,), None)

    def put(scale: tuple[float, ...], zero: tuple[int, ...], axis: int | None) -> None:
        zeros = zero if len(zero) > 1 else zero[0] if zero else 0
        net.set_tensor(name, quantization=Quantization(scale, zeros, axis) if scale else None)

    def set_scale(text: str) -> None:
        scales = typed.listed(text, typed.real)
        put(scales, zero if len(zero) == len(scales) else zero[:1], 0 if axis is None and len(scales) > 1 else axis)

    def set_zero(text: str) -> None:
        put(scale, typed.listed(text, typed.whole), axis)

    def set_axis(text: str) -> None:
        put(scale, zero, typed.whole(text) if text.strip() else None)

    help = "real = scale × (stored − zero point). Give one number, or one for each index along the axis."
    return [
        Field("scale", typed.list_text(now and scale), set_scale, hint="none", help=help),
        Field("zero point", typed.list_text(now and zero), set_zero, hint="0", help=help),
        Field("axis", typed.list_text(axis), set_axis, hint="whole tensor"),
    ]


@dataclass(frozen=True)
class _Constant:
    net: Net
    name: str
    variable: Callable[[str], Any]
    recipes: MutableMapping[str, tuple[str, int]]

    @property
    def array(self) -> Array:
        return self.net.constants[self.name]

    def type_fields(self) -> list[Field]:
        dtype, help = self.array.dtype.name, "With another number of elements, the values are made anew"
        return [
            Field("shape", typed.shape_as_typed(self.array.shape), self._reshape, help=help),
            Field("dtype", dtype, self._cast, "choice", choices(typed.DTYPES, dtype)),
        ]

    def value_fields(self) -> list[Field]:
        listed = typed.array_as_typed(self.array)
        kind, seed = self.recipes.get(self.name, ("", 0))
        kinds = [("", "(choose)"), *((known, known) for known in INITIALISERS)]
        return [
            Field("values", listed, self._type, hint="1, 2, 3", note="" if listed else values_text(self.array)),
            Field("initialiser", kind, lambda text: self._fill(text or "zeros", seed), "choice", kinds),
            Field("seed", str(seed), lambda text: self._fill(kind or "he", typed.whole(text))),
            Field(".npy file", "", self._read, hint="path"),
            Field("variable", "", lambda text: self._put(self.variable(text.strip())), hint="array in the notebook"),
        ]

    def _put(self, value: Any) -> None:
        self.net.set_constants({self.name: value})
        self.recipes.pop(self.name, None)

    def _fill(self, kind: str, seed: int, shape: Any = None) -> None:
        self._put(initialised(kind, self.array.shape if shape is None else shape, self.array.dtype, seed))
        self.recipes[self.name] = kind, seed

    def _reshape(self, text: str) -> None:
        shape = typed.listed(text, typed.whole)
        if min(shape, default=0) >= 0 and math.prod(shape) == self.array.size:
            self._put(self.array.reshape(shape))
        else:
            self._fill(*self.recipes.get(self.name, ("he" if self.array.any() else "zeros", 0)), shape)

    def _cast(self, dtype: str) -> None:
        try:
            with np.errstate(all="ignore"):
                self._put(self.array.astype(dtype))
        except (TypeError, ValueError) as error:
            raise InvalidError(f"these values cannot become {dtype}: {error}") from None

    def _type(self, text: str) -> None:
        """Without brackets, one number fills the tensor, and as many as it has elements keep its shape."""
        values = typed.array_from(text, self.array.dtype)
        if "[" not in text and not values.ndim:
            values = np.full(self.array.shape, values)
        elif "[" not in text and values.size == self.array.size:
            values = values.reshape(self.array.shape)
        self._put(values)

    def _read(self, path: str) -> None:
        found = read_tensors(as_path(path.strip(), "the path of an .npy file"))
        if isinstance(found, dict) and self.name not in found and len(found) != 1:
            raise InvalidError(f"the file holds {len(found)} arrays, and none is named {self.name!r}")
        self._put(found.get(self.name, next(iter(found.values()))) if isinstance(found, dict) else found)
