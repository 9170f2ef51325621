"""The test that a comparison makes: does the other side still get this part wrong, or still refuse it?"""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

from opscope_engine.analysis.compare import Comparer, Options
from opscope_engine.analysis.compare.cache import Cache, budget
from opscope_engine.analysis.compare.runner import Runner, Watch
from opscope_engine.analysis.compare.runs import Run
from opscope_engine.analysis.compare.runtimes.deployments import is_users_own, open_deployment
from opscope_engine.analysis.compare.runtimes.peers import RUNTIMES
from opscope_engine.analysis.compare.runtimes.trials import Trial, Trials
from opscope_engine.analysis.compare.wiring import Wiring
from opscope_engine.analysis.reduction.reducing import Test
from opscope_engine.backends import BACKENDS
from opscope_engine.errors import InvalidError
from opscope_engine.graph import Net
from opscope_engine.tensors import Array


def runs_any_part(against: Any) -> bool:
    """Dumps, another net and a module hold only the whole."""
    return is_users_own(against) or (isinstance(against, str) and against in (*BACKENDS, *RUNTIMES))


@contextmanager
def mismatch_test(net: Net, against: Any, options: Options, cancel: threading.Event) -> Iterator[Test]:
    """Its first call is for the whole net. Later ones fail only in the same way."""
    if not runs_any_part(against):
        raise InvalidError(
            "a reduction needs a side that can run any part: a backend, a runtime, a function or a command"
        )
    options, watch = replace(options, pairs={}, expect=None), Watch(cancel)
    deployment = open_deployment(net, against, options.runtime)
    first: list[Trial] = []

    def has_suspects(part: Net, feeds: dict[str, Array]) -> bool:
        with Comparer(part, against, options) as comparer:
            return bool(comparer.compare(feeds, cancel=cancel, weigh=False).suspects)

    def is_wrong(part: Net, feeds: dict[str, Array]) -> bool:
        assert deployment is not None
        ours = Run(Runner(Wiring(part), options.backend, options.threads), feeds, Cache(budget()))
        ours.complete("our run", watch)
        trials = Trials(deployment, ours, options, watch)
        trial = trials.run(trials.whole)
        first[:] = first or [trial]
        return trial.fails_like(first[0])

    def fails(part: Net, feeds: dict[str, Array]) -> bool:
        answer = (not first or first[0].fails) and is_wrong(part, feeds)
        if first[0].fails or is_users_own(against):
            return answer
        # The fault does not reach the outputs of the deployed run, so it takes a look at every tensor.
        return has_suspects(part, feeds)

    if deployment is None:
        yield has_suspects
    else:
        with closing(deployment):
            yield fails
