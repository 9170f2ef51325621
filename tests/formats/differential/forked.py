"""`python -m` this with a format and folders: it runs each `model.FORMAT` on `feeds.npz`, giving `outputs.npz`.

A runtime may abort, or spoil its memory, so each model gets a process of its own.
"""

import os
import signal
import sys
import traceback
from pathlib import Path

import numpy as np


def litert():
    from tests.formats.tflite.litert import OpResolverType, run_on_litert

    def run(folder, feeds):
        data = (folder / "model.tflite").read_bytes()
        return run_on_litert(data, feeds, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)["y"]

    return run


def mnn():
    import MNN  # noqa: F401 - once, for all the children

    from tests.formats.mnn.real_mnn import run_here

    def run(folder, feeds):
        run_here(str(folder / "model.mnn"), list(feeds), ["y"], folder / "feeds.npz", folder / "results.npz")
        return np.load(folder / "results.npz")["arr_0"]

    return run


if __name__ == "__main__":
    run = {"tflite": litert, "mnn": mnn}[sys.argv[1]]()
    for folder in map(Path, sys.argv[2:]):
        if os.fork() == 0:
            signal.alarm(60)
            for stream in (sys.stdout, sys.stderr):
                os.dup2(os.open(folder / "log.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream.fileno())
            try:
                np.savez(folder / "outputs.npz", y=run(folder, dict(np.load(folder / "feeds.npz"))))
            except Exception:
                traceback.print_exc(limit=0)
            os._exit(0)
        os.wait()
