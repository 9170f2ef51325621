"""Runs in the Python that has `paddlelite`: for each FOLDER, `model.nb` on `feeds.npz`, giving `outputs.npz`.

The runtime aborts on what it dislikes, so each model gets a process of its own.
"""

import os
import signal
import sys
from pathlib import Path

import numpy as np
from paddlelite import lite


def copied(tensor):
    """The binding gives one-byte dtypes the strides of floats."""
    array = tensor.numpy()
    return np.lib.stride_tricks.as_strided(array, strides=np.empty(array.shape, array.dtype).strides).copy()


def run(folder):
    config = lite.MobileConfig()
    config.set_model_from_file(str(folder / "model.nb"))
    predictor = lite.create_paddle_predictor(config)
    with np.load(folder / "feeds.npz") as feeds:
        for column, name in enumerate(predictor.get_input_names()):
            predictor.get_input(column).from_numpy(feeds[name])
    predictor.run()
    names = predictor.get_output_names()
    np.savez(folder / "outputs.npz", **{name: copied(predictor.get_output(at)) for at, name in enumerate(names)})


for argument in sys.argv[1:]:
    if os.fork() == 0:
        signal.alarm(15)
        os.dup2(os.open(Path(argument) / "log.txt", os.O_WRONLY | os.O_CREAT), sys.stderr.fileno())
        run(Path(argument))
        os._exit(0)
    os.wait()
