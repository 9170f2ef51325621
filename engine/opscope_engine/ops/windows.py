"""Where the windows of a convolution or a pool lie. Shape rules, expansions and kernels share this arithmetic."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from opscope_engine.errors import InvalidError, ShapeError
from opscope_engine.ops import dims
from opscope_engine.tensors import Dim, Shape, shape_text

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
_LIMIT = 2**31  # keeps a kernel's index arithmetic far from overflow


@dataclass(frozen=True)
class Window:
    """One entry for each spatial axis.

    Tap `k` of output `o` reads input `o × stride + k × dilation − begin`. Under `ceil_mode` the last window may reach
    past the `end` padding. Transposed, tap `k` of input `i` adds to output `i × stride + k × dilation − begin`, if
    that lies in `[0, output)`; there `output` may reach past the last tap.
    """

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    begin: tuple[int, ...]
    end: tuple[int, ...]
    output: tuple[int, ...]


@dataclass(frozen=True)
class _Axis:
    size: Dim
    kernel: Dim
    stride: int
    dilation: int
    begin: int
    end: int

    @property
    def span(self) -> Dim:
        return dims.add(dims.multiply(dims.subtract(self.kernel, 1), self.dilation), 1)


_Placement = tuple[Dim, Dim, Dim]
"""The padding at the beginning, that at the end, and the output's size."""


def window(attrs: Mapping[str, Any], sizes: Sequence[Dim], kernel: Sequence[Dim]) -> Window:
    """The windows of a convolution or pool over concrete spatial sizes."""
    axes = _axes(attrs, sizes, kernel)
    return _window(axes, _place(attrs, axes))


def transposed_window(attrs: Mapping[str, Any], sizes: Sequence[Dim], kernel: Sequence[Dim]) -> Window:
    """The windows of a transposed convolution over concrete spatial sizes."""
    axes = _axes(attrs, sizes, kernel)
    return _window(axes, _place_transposed(attrs, axes))


def output_sizes(attrs: Mapping[str, Any], sizes: Shape, kernel: Shape, transposed: bool = False) -> Shape:
    """The spatial sizes of the output, from sizes that may be symbolic."""
    place = _place_transposed if transposed else _place
    return tuple(output for _, _, output in place(attrs, _axes(attrs, sizes, kernel)))


def extent(count: int, kernel: int, stride: int, dilation: int = 1) -> int:
    """How far `count` windows reach. It is also the size of a transposed convolution of `count`, before any cut."""
    return (count - 1) * stride + (kernel - 1) * dilation + 1


def window_count(size: int, kernel: int, stride: int, dilation: int = 1, ceil: bool = False) -> int:
    """How many windows fit a padded axis. With `ceil` the last may reach past it, or even begin there."""
    return (size - extent(1, kernel, stride, dilation) + (stride - 1) * ceil) // stride + 1


def same_padding(size: int, kernel: int, stride: int, dilation: int = 1) -> int:
    """What an axis lacks for `ceil(size / stride)` windows. It is negative if they leave elements over."""
    return extent(-(-size // stride), kernel, stride, dilation) - size


def same_pads(size: int, kernel: int, stride: int, dilation: int = 1) -> tuple[int, int]:
    """TensorFlow's `SAME`, before and after an axis: an odd padding has its extra at the end."""
    total = max(same_padding(size, kernel, stride, dilation), 0)
    return total // 2, total - total // 2


def transposed_pads(before: Sequence[int], after: Sequence[int]) -> dict[str, Any]:
    """ConvTranspose's attributes that cut this much off each axis. A negative cut `after` it adds to it."""
    return {"pads": (*before, *(max(cut, 0) for cut in after)), "output_padding": [max(-cut, 0) for cut in after]}


def _window(axes: list[_Axis], placements: list[_Placement]) -> Window:
    rows = [(axis.kernel, axis.stride, axis.dilation, *placed) for axis, placed in zip(axes, placements, strict=True)]
    return Window(*cast(list[tuple[int, ...]], list(zip(*rows, strict=True))))


def _listed(attrs: Mapping[str, Any], name: str, count: int, least: int) -> tuple[int, ...]:
    """A list attribute, whose least value is also its default."""
    values = tuple(attrs.get(name) or (least,) * count)
    if len(values) != count:
        raise InvalidError(f"{name} {list(values)} must have {count} entries for this input")
    if not all(least <= value < _LIMIT for value in values):
        raise InvalidError(f"{name} {list(values)} must be at least {least}, and below 2**31")
    return values


def _axes(attrs: Mapping[str, Any], sizes: Sequence[Dim], kernel: Sequence[Dim]) -> list[_Axis]:
    rank = len(sizes)
    if len(kernel) != rank:
        raise ShapeError(f"the kernel {shape_text(kernel)} does not fit the spatial sizes {shape_text(sizes)}")
    if any(isinstance(size, int) and not 0 < size < _LIMIT for size in kernel):
        raise InvalidError(f"the kernel {shape_text(kernel)} must be at least 1, and below 2**31")
    if 0 in sizes:
        raise ShapeError(f"the input's spatial sizes {shape_text(sizes)} are empty")
    pads = _listed(attrs, "pads", 2 * rank, 0)
    auto_pad = attrs.get("auto_pad") or "NOTSET"
    if auto_pad not in _AUTO_PADS:
        raise InvalidError(f"auto_pad must be one of {', '.join(_AUTO_PADS)}, not {auto_pad!r}")
    if auto_pad != "NOTSET":
        # As in ONNX Runtime, a pool's auto_pad overrides its pads. A convolution's rule refuses the two together.
        pads = (0,) * len(pads)
    strides, dilations = _listed(attrs, "strides", rank, 1), _listed(attrs, "dilations", rank, 1)
    return [_Axis(*row) for row in zip(sizes, kernel, strides, dilations, pads[:rank], pads[rank:], strict=True)]


def _halves(padding: Dim, auto_pad: str | None) -> tuple[Dim, Dim]:
    padding = dims.maximum(padding, 0)
    smaller, larger = dims.floor_divide(padding, 2), dims.ceil_divide(padding, 2)
    return (smaller, larger) if auto_pad == "SAME_UPPER" else (larger, smaller)


def _place(attrs: Mapping[str, Any], axes: list[_Axis]) -> list[_Placement]:
    placements: list[_Placement] = []
    for axis in axes:
        if attrs.get("auto_pad") in ("SAME_UPPER", "SAME_LOWER"):
            output = dims.ceil_divide(axis.size, axis.stride)
            reach = dims.add(dims.multiply(dims.subtract(output, 1), axis.stride), axis.span)
            placements.append((*_halves(dims.subtract(reach, axis.size), attrs["auto_pad"]), output))
            continue
        padded = dims.add(axis.size, axis.begin + axis.end)
        room = dims.subtract(padded, axis.span)
        if attrs.get("ceil_mode"):
            # A window that would start past the input is dropped.
            room = dims.minimum(dims.add(room, axis.stride - 1), dims.add(axis.size, axis.begin - 1))
        output = dims.add(dims.floor_divide(room, axis.stride), 1)
        if isinstance(output, int) and output < 1:
            raise ShapeError(
                f"a window spans {axis.span}, but the input's spatial sizes {shape_text([a.size for a in axes])} "
                f"leave only {padded} with padding. Is the input too small?"
            )
        placements.append((axis.begin, axis.end, output))
    return placements


def _place_transposed(attrs: Mapping[str, Any], axes: list[_Axis]) -> list[_Placement]:
    rank, auto_pad = len(axes), attrs.get("auto_pad")
    extras = _listed(attrs, "output_padding", rank, 0)
    asked = tuple(attrs.get("output_shape") or ())
    if asked:
        # Some exporters put the batch and the channels first.
        asked = _listed({"output_shape": asked[2:] if len(asked) == rank + 2 else asked}, "output_shape", rank, 1)
    placements: list[_Placement] = []
    for position, (axis, extra) in enumerate(zip(axes, extras, strict=True)):
        if extra >= max(axis.stride, axis.dilation):
            raise InvalidError(f"output_padding {list(extras)} must be less than the strides or the dilations")
        full = dims.total([dims.multiply(dims.subtract(axis.size, 1), axis.stride), axis.span, extra])
        output: Dim
        if asked:
            output = asked[position]
            begin, end = _halves(dims.subtract(full, output), auto_pad)
        elif auto_pad in ("SAME_UPPER", "SAME_LOWER"):
            output = dims.minimum(dims.multiply(axis.size, axis.stride), full)
            begin, end = _halves(dims.subtract(full, output), auto_pad)
        else:
            begin, end, output = axis.begin, axis.end, dims.subtract(full, axis.begin + axis.end)
        if isinstance(output, int) and output < 1:
            raise ShapeError(f"pads {list(attrs['pads'])} leave nothing of an output of size {full}")
        placements.append((begin, end, output))
    return placements


def overhang(found: Window, sizes: Sequence[int], transposed: bool = False) -> tuple[int, ...]:
    """For each axis, how far the last window reaches past the input's end; if transposed, past the output's.

    That is the `end` padding of a runtime without `ceil_mode` or output padding. It is negative where the last window
    stops short.
    """
    counts, lengths = (sizes, found.output) if transposed else (found.output, sizes)
    axes = zip(counts, found.strides, found.kernel, found.dilations, found.begin, lengths, strict=True)
    return tuple(
        extent(count, kernel, stride, dilation) - begin - length
        for count, stride, kernel, dilation, begin, length in axes
    )
