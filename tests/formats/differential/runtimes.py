"""Saves nets with the one output `y`, and compares each in the real runtime with the net as it was.

`python -m tests.formats.differential.runtimes FORMAT FIRST COUNT` tries further seeds.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import opscope
from tests.formats.armnn import real as armnn
from tests.formats.differential.random_nets import random_case
from tests.formats.paddle import real_runtime as paddle

AGREES, REFUSED, TOO_NEW = "agrees", "refused", "needs a newer release"
_ROOT = Path(__file__).resolve().parents[3]
_DIRTY_HEAP = {"MALLOC_PERTURB_": "165", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
"""With these, a runtime that reads memory which it never wrote fails every time, and not once in a while."""


def _forked(format, jobs):
    with tempfile.TemporaryDirectory() as root:
        folders = {name: Path(root, str(at)) for at, name in enumerate(jobs)}
        for name, (net, feeds) in jobs.items():
            folders[name].mkdir()
            opscope.save(net, folders[name] / f"model.{format}")
            np.savez(folders[name] / "feeds.npz", **feeds)
        command = [sys.executable, "-m", "tests.formats.differential.forked", format, *folders.values()]
        subprocess.run(command, check=True, cwd=_ROOT, env=os.environ | _DIRTY_HEAP)
        return {name: paddle.result_in(folder) for name, folder in folders.items()}


def _in_armnn(net, feeds):
    if armnn.is_too_new(net):
        return TOO_NEW
    try:
        return armnn.run_really(net, feeds)
    except armnn.RefusedError as error:
        return f"it failed: {error}"


def _real_outputs(format, jobs):
    if format == "armnn":
        return {name: _in_armnn(*job) for name, job in jobs.items()}
    return paddle.real_outputs(jobs) if format == "nb" else _forked(format, jobs)


def _ours(net, feeds):
    return opscope.Session(net, backend="reference").run(feeds)["y"]


def _difference(got, right, tolerance):
    if (got.shape, got.dtype) != (right.shape, right.dtype):
        return f"{got.dtype} {got.shape}, not {right.dtype} {right.shape}"
    bound = tolerance * np.abs(right[np.isfinite(right)]).max(initial=1) if right.dtype.kind == "f" else 0
    error = np.abs(got[got != right].astype(float) - right[got != right]).max(initial=0)
    return None if error <= bound else f"values that are off by {error:.3g}"


def _verdict(format, net, saved, feeds, real):
    if isinstance(real, str):
        return real
    right = _ours(net, feeds)
    # MNN approximates its activations.
    if fault := _difference(real["y"], right, 1e-3 if format == "mnn" else 1e-4):
        return f"the runtime gives {fault}"
    try:
        fault = _difference(_ours(saved, feeds), right, 1e-4)
    except opscope.OpscopeError as error:
        fault = repr(error)
    return f"opscope's run of the file gives {fault}" if fault else AGREES


def verdicts(format, cases):
    """For each name's net and feeds: `AGREES`, `REFUSED`, `TOO_NEW`, or what went wrong."""
    found, jobs = {}, {}
    for name, (net, feeds) in cases.items():
        try:
            jobs[name] = opscope.load(opscope.serialize(net, format)), feeds
        except opscope.OpscopeError as error:
            found[name] = REFUSED if error.node else f"the refusal names no node: {error}"
    for name, real in _real_outputs(format, jobs).items():
        found[name] = _verdict(format, cases[name][0], *jobs[name], real)
    return found


def described(net):
    def operand(name):
        array = net.constants.get(name)
        return str(array.tolist() if array is not None and array.size < 13 else net.tensors.get(name))

    return "; ".join(f"{node.op}({', '.join(map(operand, node.inputs))}, {dict(node.attrs)})" for node in net.nodes)


if __name__ == "__main__":
    first, count = map(int, sys.argv[2:])
    cases = {seed: random_case(seed) for seed in range(first, first + count)}
    found = verdicts(sys.argv[1], cases)
    for seed, verdict in found.items():
        if verdict not in (AGREES, REFUSED, TOO_NEW):
            print(f"seed {seed}: {' '.join(verdict.split())[-200:]}\n    {described(cases[seed][0])}")
    print({verdict: list(found.values()).count(verdict) for verdict in (AGREES, REFUSED, TOO_NEW)}, "of", count)
