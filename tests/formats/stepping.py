"""What every format's real models must do on a backend."""

import opscope


def run_and_step(net, backend, feeds):
    """The outputs, and all that the steps gave. Stepping changes no bit, and nor does a schedule that is repeated."""
    session = opscope.Session(net, backend=backend)
    outputs = session.run(feeds)
    assert not session.fallbacks
    stepped = {name: array for step in session.steps(feeds) for name, array in step.outputs.items()}
    others = [stepped, session.run(feeds)] if backend == "cpu" else [stepped]
    for name, array in outputs.items():
        assert all(other[name].tobytes() == array.tobytes() for other in others), name
    return outputs, stepped
