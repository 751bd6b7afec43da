"""`netbrew predict` on a Dask cluster of local processes, which are killed midway."""

import os
import pickle
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest
from distributed import Client, LocalCluster

from netbrew.batch.classifier import Setup
from netbrew.batch.job import Job
from tests.support.colours import LABELS, colour_model
from tests.support.photos import photo, write_folder
from tests.support.versions import version


def classifiers(dask_worker):
    plugins = dask_worker.plugins
    return [id(plugins[name].classifier) for name in plugins if name.startswith("netbrew")]


def largest_task(dask_scheduler):
    return max(len(pickle.dumps(task.run_spec)) for task in dask_scheduler.tasks.values())


def test_a_lost_worker_loses_no_rows(tmp_path):
    images = {f"{LABELS[i % 3]}/{i}.png": photo(40, 40 + i, seed=i) for i in range(80)}
    folder = write_folder(tmp_path / "photos", images | {"red/broken.png": b""})
    setup = Setup(colour_model(), threads=1)
    local = Job(setup, folder, tmp_path / "local.csv", batch_size=2)
    local.run(local.open(), lambda tally, answers: None)

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        (_, victim), (survivor, _) = client.run(os.getpid).items()
        seen = []

        def watch(tally, answers):
            if tally.rows in (10, 70):
                seen.append(client.run(classifiers, workers=[survivor])[survivor])
            if tally.rows == 16:
                assert client.run_on_scheduler(largest_task) < 2000, "the files go as data"
            if tally.rows == 20:
                os.kill(victim, signal.SIGKILL)

        job = Job(setup, folder, tmp_path / "cluster.csv", batch_size=2)
        job.scheduler = cluster.scheduler_address
        tally = job.run(job.open(), watch)
        left_behind = client.run(classifiers, workers=[survivor])[survivor]

    assert job.output.read_text() == local.output.read_text()
    assert (tally.rows, tally.failed) == (81, 1)
    assert len(seen[0]) == 1
    assert seen[0] == seen[1], "the model is loaded once for each worker"
    assert not left_behind


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(("lost", "cause"), [("scheduler", "is gone"), ("worker", "no workers")])
def test_a_lost_cluster_is_told_in_a_line_and_the_job_resumes(tmp_path, lost, cause):
    version(1).save(tmp_path / "model")
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((3000, 400), np.float32))
    predict = ["netbrew", "predict", "model", "x.npy", "-o", "out.csv", "--batch-size", "2"]
    local = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    local += ["--scheduler-file", "scheduler.json"]
    environment = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3s"}
    with ExitStack() as stack:

        def start(*words):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            line = [sys.executable, "-m", *words]
            process = stack.enter_context(
                subprocess.Popen(line, cwd=tmp_path, env=environment, **pipes)
            )
            stack.callback(process.kill)
            return process

        processes = {
            "scheduler": start("dask", "scheduler", "--port", "0", *local),
            "worker": start("dask", "worker", "--no-nanny", "--nthreads", "1", *local),
        }
        wait_until((tmp_path / "scheduler.json").exists)
        with Client(scheduler_file=str(tmp_path / "scheduler.json")) as client:
            client.wait_for_workers(1, timeout=60)
            job = start(*predict, "--scheduler", client.scheduler.address)
        wait_until(lambda: any(p.stat().st_size > 1000 for p in tmp_path.glob("*.partial")))
        processes[lost].kill()
        *progress, message = job.communicate(timeout=60)[1].splitlines()
        assert cause in message and "run the same command again" in message
        assert (job.returncode, len(progress)) == (1, 1)
        assert "3,000 rows to out.csv, " in start(*predict).communicate(timeout=60)[0]
