"""`netbrew predict` on a Dask cluster of local processes, one of which is killed midway."""

import os
import signal

from distributed import Client, LocalCluster

from netbrew.batch.classifier import Setup
from netbrew.batch.job import Job
from tests.support.colours import LABELS, colour_model, plain
from tests.support.photos import write_folder


def classifiers(dask_worker):
    plugins = dask_worker.plugins
    return [id(plugins[name].classifier) for name in plugins if name.startswith("netbrew")]


def test_a_lost_worker_loses_no_rows(tmp_path):
    images = {f"{LABELS[i % 3]}/{i}.png": plain(LABELS[i % 2], 12 + i) for i in range(80)}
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
