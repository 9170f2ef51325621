import os
import subprocess
import sys

import pytest

FORK_BESIDE_A_THREAD = """
import os, signal, sys, threading
import numpy as np
from numba.core.compiler_lock import global_compiler_lock
import opscope
from opscope_engine.runtime import binding

net = opscope.Net()
net.output(net.add("Relu", net.input("x", ("N",))), "y")
session, inside, forked = opscope.Session(net), threading.Event(), threading.Event()
feeds = {"x": np.float32([-1, 2])}

def stall(size):
    binding.check_room = lambda size: None
    with global_compiler_lock:
        inside.set()
        forked.wait(0.5)
    forked.wait()

binding.check_room = stall
thread = threading.Thread(target=session.run, args=[feeds])
thread.start()
inside.wait()
if os.fork() == 0:
    signal.alarm(100)
    print(session.run(feeds)["y"].tolist(), flush=True)
    os._exit(0)
status = os.wait()[1]
forked.set()
thread.join()
print(status, session.run(feeds)["y"].tolist())
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_child_can_run_the_session_that_another_thread_was_compiling_for():
    done = subprocess.run([sys.executable, "-c", FORK_BESIDE_A_THREAD], capture_output=True, text=True, timeout=300)
    assert done.stdout.splitlines() == ["[0.0, 2.0]", "0 [0.0, 2.0]"], done.stderr
