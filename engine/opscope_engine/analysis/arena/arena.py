"""The arena: an op's kernel against a baseline, over a grid of shapes, dtypes and attributes."""

import itertools
import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from opscope_engine import ops
from opscope_engine.analysis.arena import cases
from opscope_engine.analysis.arena.cases import LAYOUTS, Case, Filler
from opscope_engine.analysis.arena.crashes import crash_line
from opscope_engine.analysis.arena.scales import checked_scales, state_scales
from opscope_engine.analysis.arena.shrinking import Arrays, cut_while_failing
from opscope_engine.analysis.arena.verdict import judged
from opscope_engine.backends import unavailable
from opscope_engine.backends.user_kernels import USER_KERNELS, YOURS
from opscope_engine.errors import InvalidError, OpscopeError, UnsupportedError
from opscope_engine.graph import Net
from opscope_engine.graph.arguments import checked_dtype, checked_name
from opscope_engine.ops.user_ops import keywords_for
from opscope_engine.runtime.lone_node import LoneNode
from opscope_engine.tensors import Array, frozen_copy

_TIMED_CALLS = 5
_TIMING_SECONDS = 0.05
_FAILURES_TOLD = 5
_Whole = int | np.integer


@dataclass(frozen=True, eq=False)
class Result:
    """One case. `outcome` is "passed", "wrong", "crashed", or "untested" if it never got as far as a comparison.

    `error` is the largest absolute difference. The times are NaN unless the case was timed. Only a failure keeps its
    tensors. `kernel` names the kernel that was tested.
    """

    case: Case
    outcome: str
    message: str = ""
    error: float = math.nan
    seconds: float = math.nan
    baseline_seconds: float = math.nan
    inputs: Arrays = field(default=(), repr=False)
    got: Sequence[Array] = field(default=(), repr=False)
    right: Sequence[Array] = field(default=(), repr=False)
    kernel: str = field(default="", repr=False)

    @property
    def ok(self) -> bool:
        return self.outcome == "passed"


class Arena:
    """Every combination of `shapes`, `dtypes`, the values listed in `attrs`, and `layouts` is one of its `cases`.

    An entry of `shapes` is a shape, or a list with a shape, an array or `None` for each input. `baseline` is a
    backend's name, or a function of the inputs and, by keyword, the attributes that it names. The inputs at the
    positions in `constants` are weights. `data(generator, shape, dtype)` makes the values for a shape. `quantization`
    maps inputs ("x0", ...) and outputs ("y0", ...) to a `Quantization`, or an output to a dtype and one.
    """

    def __init__(
        self,
        op: str,
        shapes: Iterable[Any],
        *,
        dtypes: Iterable[Any] = ("float32",),
        attrs: Mapping[str, Iterable[Any]] | None = None,
        baseline: str | Callable[..., Any] = "reference",
        backend: str = "cpu",
        tolerance: float = 2e-5,
        layouts: Iterable[str] = ("dense",),
        constants: Iterable[int] = (),
        outputs: int | None = None,
        quantization: Mapping[str, Any] | None = None,
        data: Filler = cases.seeded_values,
        domain: str = "",
        opset: int = ops.NEWEST_OPSET,
        seed: int = 0,
        threads: int = 1,
    ) -> None:
        for name in (backend, baseline):
            if not callable(name) and (reason := unavailable(name)):
                raise UnsupportedError(reason)
        if not isinstance(tolerance, float | _Whole | np.floating) or not 0 <= float(tolerance) < math.inf:
            raise InvalidError(f"tolerance is an absolute difference from 0 up, not {tolerance!r}")
        if not isinstance(seed, _Whole) or seed < 0 or not isinstance(threads, _Whole) or threads < 1:
            raise InvalidError(f"seed is a whole number from 0 up and threads one from 1 up, not {seed!r}, {threads!r}")
        self.op, self.backend, self.tolerance = checked_name(op, "an op"), backend, float(tolerance)
        self._baseline, self._data, self._seed, self._threads = baseline, data, seed, threads
        self._constants, self._outputs, self._domain, self._opset = frozenset(constants), outputs, domain, opset
        self._scales = checked_scales(quantization or {})
        self.cases = _grid(shapes, dtypes, attrs or {}, layouts)

    def run(self, case: Case | None = None, *, timed: bool = True) -> list[Result]:
        """The results of all cases, or of one. Each time is the least of a few warm calls."""
        chosen = self.cases if case is None else [case]
        return [self._result(each, cases.arrays_of(each, self._seed, self._data), timed) for each in chosen]

    def check(self, case: Case | None = None) -> None:
        """For a test: raise an `AssertionError` that tells the failures, the first of them shrunk."""
        __tracebackhide__ = True
        results = self.run(case, timed=False)
        if failures := [result for result in results if not result.ok]:
            untested = sum(result.outcome == "untested" for result in failures)
            failures.sort(key=lambda result: result.outcome == "untested")
            apart = f", and {untested:,} {'is' if untested == 1 else 'are'} untested" if untested else ""
            failed = len(failures) - untested
            lines = [f"{self.op} on {self.backend} fails {failed:,} of {len(results):,} cases{apart}:"]
            lines += [f"  {result.case}: {result.message}" for result in failures[:_FAILURES_TOLD]]
            if (small := self.shrink(failures[0])) is not failures[0]:
                lines.append(f"The first, shrunk to {small.case}: {small.message}")
            raise AssertionError("\n".join(lines))

    def shrink(self, failure: Result) -> Result:
        """The smallest case that was found to fail in the same way, cut from the tensors of this one."""
        return self._shrunk(failure, threading.Event())

    def __repr__(self) -> str:
        return f"<Arena of {self._title}: {len(self.cases):,} case{'s' * (len(self.cases) > 1)}>"

    @property
    def _title(self) -> str:
        name = self._baseline if isinstance(self._baseline, str) else getattr(self._baseline, "__name__", "")
        return f"{self.op} on {self.backend} against {name if name.isidentifier() else 'a function'}"

    def _shrunk(self, failure: Result, cancel: threading.Event) -> Result:
        """The last failure that was seen is kept, since a kernel that reads stray memory may not fail twice."""
        smallest = failure

        def fails(cut: Arrays) -> bool:
            nonlocal smallest
            if cancel.is_set():
                return False
            arrays = tuple(None if array is None else frozen_copy(array) for array in cut)
            result = self._result(replace(failure.case, inputs=arrays), arrays)
            if result.outcome == failure.outcome:
                smallest = result
            return result is smallest

        if failure.outcome in ("wrong", "crashed"):
            free = [position for position, given in enumerate(failure.case.inputs) if isinstance(given, tuple)]
            cut_while_failing(failure.inputs, free, fails)
        return smallest

    def _result(self, case: Case, arrays: Arrays, timed: bool = False) -> Result:
        try:
            net, feeds = self._net(case, arrays)
            strided = {name: cases.laid_out(array, case.layout) for name, array in feeds.items()}
            kernel = LoneNode(net, strided, self.backend, self._threads)
        except OpscopeError as error:
            return Result(case, "untested", f"the op refuses this case: {error}", inputs=arrays)
        call = net._analysis.calls.get("case")
        yours = USER_KERNELS.get((self.backend, call.domain, call.op)) if call else None
        with np.errstate(all="ignore"):
            try:
                baseline = self._baseline_for(net, feeds, arrays)
                right = baseline.run()
            except Exception as error:
                return Result(case, "untested", f"the baseline raised {type(error).__name__}: {error}", inputs=arrays)
            try:
                got = kernel.run()
            except OpscopeError as error:
                line = crash_line(error, yours.function, arrays, call.attrs) if yours and call else ""
                message = f"{error} ({line})" if line else str(error)
                return Result(case, "crashed", message, inputs=arrays, right=right, kernel=self._whose(kernel))
            if kernel.fell_back:
                return Result(case, "untested", f"{self.backend} has no kernel for this case", inputs=arrays)
            if yours and not kernel.kernel_name.endswith(YOURS):
                served = " and ".join(dtype.name for dtype in yours.dtypes)
                return Result(case, "untested", f"your kernel did not run: it serves only {served}", inputs=arrays)
            if self._is_own_baseline(case, baseline):
                advice = "Give another backend or a function as baseline"
                return Result(case, "untested", f"the baseline is this very kernel. {advice}", inputs=arrays)
            verdict = judged(got, right, self.tolerance)
            times = (_least(kernel.seconds), _least(baseline.seconds)) if timed else (math.nan, math.nan)
        if verdict.fault:
            return Result(case, "wrong", verdict.fault, verdict.error, *times, arrays, got, right, self._whose(kernel))
        return Result(case, "passed", "", verdict.error, *times, kernel=self._whose(kernel))

    def _is_own_baseline(self, case: Case, baseline: "LoneNode | _Function") -> bool:
        """A baseline runs on one thread and dense inputs, so other threads or strides are still put to a test."""
        if isinstance(baseline, _Function) or self._threads > 1 or case.layout != "dense":
            return False
        return self._baseline == self.backend or (baseline.fell_back and self.backend == "reference")

    def _whose(self, node: LoneNode) -> str:
        return node.kernel_name if YOURS in node.kernel_name else f"opscope's own, on {self.backend}"

    def _net(self, case: Case, arrays: Arrays) -> tuple[Net, dict[str, Array]]:
        net, feeds = Net(opset=self._opset), {}
        names = [None if array is None else f"x{position}" for position, array in enumerate(arrays)]
        for position, array in enumerate(arrays):
            if array is not None and position in self._constants:
                net.constant(f"x{position}", array)
            elif array is not None:
                feeds[net.input(f"x{position}", array.shape, array.dtype)] = frozen_copy(array)
        # A quantised op can be checked only once its outputs have their scales.
        outputs = net.add(
            self.op,
            *names,
            name="case",
            domain=self._domain,
            outputs=self._outputs,
            check=not self._scales,
            **case.attrs,
        )
        state_scales(net, names, [outputs] if isinstance(outputs, str) else outputs, self._scales)
        return net, feeds

    def _baseline_for(self, net: Net, feeds: Mapping[str, Array], arrays: Arrays) -> "LoneNode | _Function":
        if isinstance(self._baseline, str):
            return LoneNode(net, feeds, self._baseline, 1)
        return _Function(self._baseline, arrays, net._analysis.calls["case"].attrs)


class _Function:
    """A baseline that the user gave. It gets its own copies, which it may write to."""

    def __init__(self, function: Callable[..., Any], arrays: Arrays, attrs: Mapping[str, Any]) -> None:
        self._function, self._arrays = function, [None if array is None else array.copy() for array in arrays]
        self._keywords = {} if isinstance(function, np.ufunc) else keywords_for(function, attrs)

    def run(self) -> list[Array]:
        result = self._function(*self._arrays, **self._keywords)
        return list(map(np.array, result if isinstance(result, tuple) else [result]))

    def seconds(self) -> float:
        start = time.perf_counter()
        self._function(*self._arrays, **self._keywords)
        return time.perf_counter() - start


def _least(seconds: Callable[[], float]) -> float:
    times = [seconds()]
    while len(times) < _TIMED_CALLS and sum(times) < _TIMING_SECONDS:
        times.append(seconds())
    return min(times)


def _grid(
    shapes: Iterable[Any], dtypes: Iterable[Any], attrs: Mapping[str, Iterable[Any]], layouts: Iterable[str]
) -> tuple[Case, ...]:
    axes = {"shapes": shapes, "dtypes": dtypes, "layouts": layouts} | {f"attrs[{k!r}]": v for k, v in attrs.items()}
    for name, values in axes.items():
        if isinstance(values, str) or not isinstance(values, Iterable) or not (listed := list(values)):
            raise InvalidError(f"{name} takes a list with at least one value to try, not {values!r}")
        axes[name] = listed
    entries, kinds, orders, *settings = axes.values()
    if unknown := [layout for layout in orders if layout not in LAYOUTS]:
        raise InvalidError(f"there is no layout {unknown[0]!r}; choose from {', '.join(LAYOUTS)}")
    combinations = itertools.product(map(cases.checked_inputs, entries), kinds, orders, *settings)
    return tuple(
        Case(inputs, np.dtype(checked_dtype(kind)), dict(zip(attrs, values, strict=True)), layout)
        for inputs, kind, layout, *values in combinations
    )
