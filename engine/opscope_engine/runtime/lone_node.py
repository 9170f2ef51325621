"""A net of one node, run on arrays just as they lie in memory. A session would copy its feeds into C order."""

from collections.abc import Mapping

from opscope_engine.backends.protocol import on_host
from opscope_engine.graph import Net
from opscope_engine.graph.scope import Scope
from opscope_engine.runtime.binding import Binder
from opscope_engine.runtime.plan import Plan
from opscope_engine.runtime.scheduling.stages import kernel_name
from opscope_engine.tensors import Array


class LoneNode:
    def __init__(self, net: Net, feeds: Mapping[str, Array], backend: str, threads: int) -> None:
        plan = Plan(net, Scope.of(net))
        [self._instruction] = plan.instructions
        self._binder = Binder(backend, threads)
        self._binder.adopt_constants(plan)
        tensors = {**plan.constants, **feeds}
        self._inputs = [tensors.get(name) for name in self._instruction.node.inputs]
        self._binding = self._binder.bind(self._instruction, self._inputs)

    @property
    def fell_back(self) -> bool:
        """Known after a run."""
        return bool(self._binder.kernels.fell_back)

    @property
    def kernel_name(self) -> str:
        """Known after a run."""
        kernel = self._binding.kernel
        return "" if kernel is None else kernel_name(kernel, self._instruction.node.op)

    def run(self) -> list[Array]:
        outputs = self._binder.run(self._instruction, self._binding, self._inputs)
        return [on_host(tensor) for tensor in outputs[: len(self._instruction.node.outputs)]]

    def seconds(self) -> float:
        """Of one more call of the kernel that `run` has bound, by the backend's own clock."""
        timer, kernel = self._binder.backend.timer(), self._binding.kernel
        assert kernel is not None
        start = timer.mark()
        kernel(*self._inputs)
        return timer.seconds(start, timer.mark())
