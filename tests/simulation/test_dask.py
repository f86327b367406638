"""A real scheduler and two worker processes on this machine. One worker is killed while it holds a job."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import mbnma
from mbnma.datasets.simulated import SIMULATED

distributed = pytest.importorskip("distributed", reason="needs the dask extra")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def study(executor):
    record = SIMULATED["migraine"]
    scenario = mbnma.Scenario(record.formula, record.network(), record.truth)
    return mbnma.simulation_study(
        scenario, record.formula, replicates=6, chains=2, executor=executor
    ).estimates


def ladder(executor):
    steps = mbnma.ladder(SIMULATED["response"].network(), seed=1, chains=2, executor=executor)
    return steps.table.drop(columns="seconds")


def node_split(executor):
    return mbnma.node_split("y ~ treatment", SIMULATED["inconsistent"].network(), seed=1, executor=executor)


@pytest.mark.parametrize("work", [study, ladder, node_split])
def test_a_cluster_that_loses_a_worker_gives_the_same_answer(client, work):
    client.wait_for_workers(2)
    pids = client.run(os.getpid)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(work, client.get_executor())
        while not (busy := [worker for worker, jobs in client.processing().items() if jobs]):
            assert not running.done(), running.exception()
            time.sleep(0.01)
        os.kill(pids[busy[0]], signal.SIGKILL)
        answer = running.result()
    assert busy[0] not in client.nthreads()
    pd.testing.assert_frame_equal(answer, work(None))
