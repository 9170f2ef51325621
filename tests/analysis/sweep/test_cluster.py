"""Workers die at chosen samples, by an op that sends its own process SIGKILL: nothing here depends on timing."""

import itertools
import logging
import os
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import opscope
from opscope_engine.analysis.sweep import cluster as dispatching
from tests.analysis.sweep.nets import clipper, sample, sweep

KILLS_ONCE, KILLS_ALWAYS = 7.25, 8.25
PEAKS = np.random.default_rng(0).uniform(1, 6, 30).tolist()


def register_trap(graves=None):
    """An identity op. On a worker, it notes its pid in `graves` and dies, if the sample says so."""

    @opscope.register_op("Trap")
    def trap(x):
        if graves and (x.max() == KILLS_ALWAYS or (x.max() == KILLS_ONCE and not Path(graves, "once").exists())):
            Path(graves, "once" if x.max() == KILLS_ONCE else "always").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return x.copy()


def trapped(ceiling):
    net = clipper(ceiling)
    net.output(net.add("Trap", "x", name="trap"), "z")
    return net


@pytest.fixture(scope="module")
def graves(tmp_path_factory):
    return tmp_path_factory.mktemp("graves")


def local_cluster(folder, **options):
    return LocalCluster(
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        memory_limit=0,
        local_directory=str(folder),
        silence_logs=logging.CRITICAL,
        **options,
    )


@pytest.fixture(scope="module")
def client(graves, tmp_path_factory):
    class Traps(WorkerPlugin):
        def setup(self, worker):
            register_trap(str(graves))

    register_trap()
    with (
        local_cluster(tmp_path_factory.mktemp("dask"), n_workers=2, threads_per_worker=1) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        client.register_plugin(Traps())
        yield client
    opscope.unregister("Trap")


def test_two_workers_give_exactly_the_local_result_and_keep_nothing(client):
    samples = [*map(sample, PEAKS[:9]), {"x": np.ones(2, np.float32)}, *map(sample, PEAKS[9:])]
    local, remote = (sweep(clipper(6), samples, clipper(), client=each) for each in (None, client))
    assert (local.mismatched, local.bad) == (sum(peak > 3 for peak in PEAKS), 1)
    assert remote == local
    assert remote.to_json() == local.to_json()
    assert "opscope-sweep" not in str(client.run(lambda dask_worker: list(dask_worker.plugins)))


def test_few_samples_are_in_flight_and_cancelling_keeps_the_first(client):
    peaks, cancel = itertools.count(), threading.Event()

    def listen(progress):
        if progress.done == 10:
            cancel.set()

    report = sweep(clipper(6), map(sample, peaks), clipper(), client=client, cancel=cancel, progress=listen)
    assert report.cancelled
    assert report.nodes == sweep(clipper(6), map(sample, range(10)), clipper()).nodes
    assert next(peaks) <= 10 + 2 * 3


def test_the_result_is_the_same_when_a_worker_dies_part_way(client, graves):
    pids = client.run(os.getpid).values()
    samples = list(map(sample, [*PEAKS[:12], KILLS_ONCE, *PEAKS[12:]]))
    report = sweep(trapped(6), samples, trapped(100), client=client)
    assert int((graves / "once").read_text()) in pids
    assert (report.compared, report.bad) == (31, 0)
    assert report == sweep(trapped(6), samples, trapped(100))


def test_a_sample_that_kills_every_worker_is_bad_and_its_neighbours_are_not(client):
    client.wait_for_workers(2)
    # Dask then gives up at the first death, and on all the tasks that the worker held.
    client.cluster.scheduler.allowed_failures = 0
    samples = list(map(sample, [*PEAKS[:4], KILLS_ALWAYS, *PEAKS[4:12]]))
    report = sweep(trapped(6), samples, trapped(100), client=client)
    assert [(each.index, each.reason) for each in report.bad_samples] == [(4, "each worker that ran it died")]
    assert report.node("clip").own_abs == sweep(clipper(6), map(sample, PEAKS[:12]), clipper()).node("clip").own_abs


def test_a_cluster_that_loses_all_its_workers_ends_the_sweep_with_what_it_has(tmp_path, monkeypatch):
    monkeypatch.setattr(dispatching, "_PATIENCE_SECONDS", 0.0)
    with (
        local_cluster(tmp_path, n_workers=1, threads_per_worker=2, processes=False) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):

        def listen(progress):
            if progress.done == 5:
                cluster.scale(0)

        report = sweep(clipper(), itertools.repeat(sample(1)), clipper(), client=client, progress=listen)
    assert report.compared >= 5
    assert (report.bad, report.ok) == (0, False)
    assert "lost all its workers" in report.problems[0]
