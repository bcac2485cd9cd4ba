"""A real Dask cluster and real torchrun processes, all on this machine's loopback address."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from factories import TINY, cli, config_of, counts, finish

import aacpipe
from aacpipe.model.commands.train_request import TrainRequest
from aacpipe.model.training.data import TrainingData
from aacpipe.model.training.group import Group
from aacpipe.model.training.learner import Learner, Start
from aacpipe.pipeline.base import workers
from aacpipe.pipeline.store.shards import ShardWriter
from aacpipe.pipeline.workspace.workspace import Workspace

pytestmark = pytest.mark.slow


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def cluster(here):
    distributed = pytest.importorskip("distributed", reason="needs the extra dask")
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(
        n_workers=0, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}, **options
    ) as local:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address, "--host=127.0.0.1"]
        command += ["--no-nanny", "--no-dashboard", "--nthreads=1"]
        processes = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            local.wait_for_workers(2, timeout=120)
            yield local.scheduler_address, processes
        finally:
            for process in processes:
                process.kill()
                process.wait()


def test_a_cluster_that_loses_a_worker_stores_what_a_local_run_does(dataset, cluster, monkeypatch):
    address, processes = cluster
    add, added = ShardWriter.add, []

    def add_and_kill(self, key, array):
        added.append(key)
        if len(added) == 5:
            processes[0].kill()
        add(self, key, array)

    with monkeypatch.context() as patch:
        own_process = os.getpid()  # the workers are sent this function, and so have another version
        patch.setattr("aacpipe.pipeline.base.workers.version", lambda _: "2" if os.getpid() == own_process else "1")
        assert "lacks aacpipe" in cli("extract", dataset, "--scheduler", address, code=1).stderr
    monkeypatch.setattr(workers, "_TASK_FILES", 1)
    monkeypatch.setattr(ShardWriter, "add", add_and_kill)
    (dataset / "development/d9.wav").write_bytes(b"")
    assert counts(dataset, "--scheduler", address, code=1) == (42, 0, 0, 1)
    assert processes[0].poll() is not None
    for (split, name), array in aacpipe.open_features().items():
        assert np.array_equal(array, aacpipe.audio_features(dataset / split / name))


def test_a_file_that_kills_dask_workers_fails_alone_and_a_lost_scheduler_is_named(here, monkeypatch):
    distributed = pytest.importorskip("distributed", reason="needs the extra dask")
    monkeypatch.setattr(workers, "_TASK_FILES", 2)
    paths = [here / name for name in ("a", "fatal", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k")]
    paths[0].touch()

    def work(path):
        return os._exit(1) if path.name == "fatal" else path.name

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=1, scheduler_kwargs={"allowed_failures": 0}, **options) as local:
        outcomes = list(workers.for_each_file(work, paths, None, scheduler=local.scheduler_address))
        assert sorted(outcome.path for outcome in outcomes) == sorted(paths)
        assert {outcome.path.name: outcome.problem for outcome in outcomes if not outcome.result} == {
            "fatal": workers.CRASHES
        }
        outcomes = workers.for_each_file(str, paths, None, scheduler=local.scheduler_address)
        next(outcomes)
    with pytest.raises(aacpipe.AacpipeError, match="The Dask cluster failed"):
        list(outcomes)


def test_without_dask_the_extra_is_named(dataset, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "add the extra dask" in cli("extract", dataset, "--scheduler", "unused", code=1).stderr


def test_a_scheduler_that_is_not_there_is_named(dataset, monkeypatch):
    pytest.importorskip("distributed", reason="needs the extra dask")
    monkeypatch.setattr("aacpipe.pipeline.base.workers._CONNECT_SECONDS", 0.5)
    address = f"tcp://127.0.0.1:{free_port()}"
    assert (
        f"Cannot reach a Dask scheduler at {address}" in cli("extract", dataset, "--scheduler", address, code=1).stderr
    )


def torchrun(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [*launcher, f"--master-port={free_port()}", "-m", "aacpipe", "train", "--device=cpu", "--json", *TINY]
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    stdout, stderr = finish(subprocess.Popen([*command, *arguments], env=loopback, **pipes))
    return json.loads(stdout), stderr


def test_two_processes_train_one_run_and_resume_it_exactly(trained, monkeypatch):
    result, messages = torchrun("--name=whole")
    assert result["finished"]
    assert messages.count("on 2 × cpu") == 1
    assert torchrun("--name=pieces", "--max-steps=1")[0]["step"] == 1

    # After one step, Adam's first moment is a tenth of the gradient, which must be the mean of both processes'.
    config = config_of(TrainRequest(name="pieces"))
    monkeypatch.setattr(Group, "synchronised", lambda self, network: network)
    alone = [
        Learner(
            Start.untrained(config, TrainingData.read(Workspace().dataset(), config)), torch.device("cpu"), Group(r, 2)
        )
        for r in (0, 1)
    ]
    for learner in alone:
        learner.learn_from(learner.batches.training_batch(learner.step, learner.group))
    states = [*(learner.state() for learner in alone), torch.load("artifacts/runs/pieces/resume.pt")]
    first, second, together = (
        torch.cat([s["exp_avg"].flatten() for s in each["optimizer"].values()]) for each in states
    )
    assert not torch.allclose(first, second, atol=1e-3)
    torch.testing.assert_close(together, (first + second) / 2)

    assert "Resuming from step 1" in torchrun("--name=pieces")[1]
    whole, pieces = (torch.load(Path("artifacts/runs", run, "resume.pt"))["weights"] for run in ("whole", "pieces"))
    torch.testing.assert_close(pieces, whole, rtol=0, atol=0)
    assert aacpipe.load("whole").caption("data/evaluation/e0.wav")
