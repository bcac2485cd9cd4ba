"""Real processes under kill -9, Ctrl-C, a full disk and each other."""

import json
import multiprocessing
import os
import random
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
from factories import TINY, cli, cli_json, counts, finish, make_clotho, replace_text, spawn, states, write_sound

import aacpipe
from aacpipe.pipeline.base.atomic import sole_writer
from aacpipe.pipeline.base.workers import for_each_file
from aacpipe.pipeline.store.hdf5 import read_columns

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")]

ON_CPU = [*TINY, "--device=cpu"]
SMALL_SHARDS = "from aacpipe.pipeline.store import shards; shards.SHARD_BYTES = 50_000\n"
EAGER_CHECKPOINTS = "from aacpipe.model.training import loop; loop.CHECKPOINT_SECONDS = 0\n"
TINY_TASKS = "from aacpipe.pipeline.base import workers; workers._TASK_FILES = 1\n"


def at_sync(number, action):
    """Statements that make a process do `action` at its n-th fsync: just before or just after a file appears.

    Caches don't count, since they are only written once their files are two seconds old.
    """
    return f"""
import itertools, os, signal, time
calls, sync = itertools.count(1), os.fsync
def fsync(descriptor):
    if "/cache" not in os.path.realpath(f"/dev/fd/{{descriptor}}") and next(calls) == {number}:
        {action}
    sync(descriptor)
os.fsync = fsync
"""


KILL = "os.kill(os.getpid(), signal.SIGKILL)"
PAUSE = "print('paused', flush=True); os.kill(os.getpid(), signal.SIGSTOP)"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def paused(*arguments, before, **options):
    process = spawn(*arguments, before=before, **options)
    assert process.stdout.readline() == "paused\n"
    wait_until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
    return process


def exit_code(*arguments, before):
    """Run a command in a real process, forked from one that has loaded the slow libraries already."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch._dynamo", "aacpipe.pipeline.features.hpss"])
    program = f"{before}\nfrom aacpipe.cli import main\nmain({list(map(str, arguments))!r})"
    process = context.Process(target=exec, args=(program, {}))
    process.start()
    process.join(240)
    return process.exitcode


def features_in(artifacts):
    return {clip: array.tobytes() for clip, array in aacpipe.open_features(artifacts).items()}


def results_in(artifacts):
    run = Path(artifacts, "runs/tiny")
    tables = {name: list(column) for name, column in read_columns(Path(artifacts, "text/tables.h5"))[0].items()}
    weights = [torch.load(run / file)["weights"] for file in ("model.pt", "resume.pt")]
    return {
        "features": features_in(artifacts),
        "tables": repr(tables),
        "weights": [{name: value.numpy().tobytes() for name, value in each.items()} for each in weights],
        "files": [(run / name).read_text() for name in ("metrics.jsonl", "evaluations/evaluation.csv")],
        "record": json.loads((run / "run.json").read_text())
        | dict.fromkeys(["model_key", "seconds", "dataset_id", "checksum"]),  # by the pickle, the clock and the place
    }


def test_kills_all_through_every_stage_end_as_an_undisturbed_run(dataset, trained_once):
    moments = random.Random(0)
    stages = [
        (["extract", dataset, "--jobs=1"], SMALL_SHARDS, moments.sample(range(3, 13), 4)),
        (["build-vocab"], "", [1]),
        (["train", "--name=tiny", *ON_CPU], EAGER_CHECKPOINTS, [moments.randrange(n, n + 8) for n in (5, 16, 16)]),
        (["evaluate", "--run=tiny", "--device=cpu"], "", [3]),
    ]
    for arguments, tuning, syncs in stages:
        for number in syncs:
            assert exit_code(*arguments, before=tuning + at_sync(number, KILL)) == -signal.SIGKILL
            cli("status")
        result = cli(*arguments)
        if arguments[0] == "extract":
            assert " 0 reused" not in result.stdout
        if arguments[0] == "train":
            assert "Resuming from step" in result.stderr
    assert set(states().values()) == {"fresh"}
    assert results_in("artifacts") == results_in(trained_once / "artifacts")


def test_ctrl_c_and_sigterm_save_the_step_that_was_running(trained, trained_once):
    Path("artifacts/runs/tiny").rename("undisturbed")
    for name, step in [("SIGINT", 2), ("SIGTERM", 12)]:
        signal_in_step = f"""
import os, signal
from aacpipe.model.training.learner import Learner
learn_from = Learner.learn_from
def signalled(self, batch):
    if self.step == {step - 1}:
        os.kill(os.getpid(), signal.{name})
    return learn_from(self, batch)
Learner.learn_from = signalled
"""
        assert f"Saved step {step}." in finish(spawn("train", "--name=tiny", *ON_CPU, before=signal_in_step), 130)[1]
    cli("run", "data", "--name=tiny", "--device=cpu")
    assert results_in("artifacts") == results_in(trained_once / "artifacts")


def test_ctrl_c_during_parallel_extraction_keeps_what_is_done(dataset, trained_once):
    # A shell's background job inherits an ignored SIGINT, so this restores what a terminal gives.
    interrupt_group = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    interrupt_group += at_sync(12, "os.killpg(0, signal.SIGINT)")
    process = spawn(
        "extract", dataset, "-j2", before=SMALL_SHARDS + TINY_TASKS + interrupt_group, start_new_session=True
    )
    assert finish(process, code=130)[1].endswith("Interrupted. Finished work is kept.\n")
    extracted, reused, *_ = counts(dataset)
    assert extracted > 0 < reused
    assert features_in("artifacts") == features_in(trained_once / "artifacts")


def test_workers_end_with_a_parent_that_is_killed(dataset):
    process = paused("extract", dataset, "-j2", before=SMALL_SHARDS + TINY_TASKS + at_sync(9, PAUSE))
    assert len(psutil.Process(process.pid).children()) >= 2
    process.kill()
    process.communicate(timeout=60)  # the pipes stay open while any worker lives


def crash_on_bad(path):
    once = path.with_suffix(".crashed")
    if path.name == "always" or (path.name == "once" and not once.exists()):
        once.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return path.name


def test_a_dead_worker_costs_nothing_and_a_file_that_always_kills_fails_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("aacpipe.pipeline.base.workers._TASK_FILES", 2)
    monkeypatch.setattr(crash_on_bad, "__module__", "__main__")  # sent by value, so workers need not import torch
    names = ["a", "once", "b", "c", "always", "d", "e", "f", "g"]
    outcomes = list(for_each_file(crash_on_bad, [tmp_path / name for name in names], jobs=2))
    assert sorted(outcome.path.name for outcome in outcomes) == sorted(names)
    assert [outcome.path.name for outcome in outcomes if outcome.result != outcome.path.name] == ["always"]


def test_a_file_that_takes_a_small_extraction_down_fails_alone_from_then_on(trained):
    write_sound(Path("data/development/d0.wav"), seed=999)
    crashing_decoder = f"""
import os, signal
from aacpipe.pipeline.features import extractors, kind
class Crashing(kind.Extractor):
    def from_file(self, path):
        {KILL}
extractors.extractor_for = lambda settings, device: Crashing()
"""
    finish(spawn("extract", before=crashing_decoder), code=-signal.SIGKILL)
    assert "d0.wav: it crashes the decoder" in finish(spawn("extract", before=crashing_decoder), code=1)[1]
    assert counts() == (1, 42, 0, 0)


def test_a_full_disk_gets_a_message_and_loses_nothing(trained):
    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))"
    before = results_in("artifacts")
    cli("train", "--name=half", "--max-steps=4", *ON_CPU)
    assert "Cannot write" in finish(spawn("train", "--name=half", before=full_disk), code=1)[1]
    assert "Resuming from step 4" in cli("train", "--name=half", "--device=cpu").stderr
    write_sound(Path("data/development/d0.wav"), seed=999)
    replace_text(Path("data/clotho_captions_development.csv"), "A dog", "One dog")
    for stage in ("extract", "build-vocab"):
        assert "Cannot write" in finish(spawn(stage, before=full_disk), code=1)[1]
    assert results_in("artifacts") == before
    assert not list(Path("artifacts").rglob("*.partial"))
    assert counts() == (1, 42, 0, 0)


def test_a_second_extract_waits_and_then_has_nothing_to_do(dataset):
    first = paused("extract", dataset, "-j1", before=SMALL_SHARDS + at_sync(9, PAUSE))
    second = spawn("extract", dataset, "--json")
    assert "Waiting for another process" in second.stderr.readline()
    first.send_signal(signal.SIGCONT)
    finish(first)
    assert json.loads(finish(second)[0])["reused"] == 43


def test_a_second_trainer_of_one_run_is_told(trained):
    with sole_writer(Path("artifacts/.locks/runs/busy")):
        assert "Another process is writing" in finish(spawn("train", "--name=busy", *TINY), code=1)[1]


def test_training_works_beside_a_running_extract(trained):
    other_features = paused("extract", "-j1", "--set=n_mels=16", before=SMALL_SHARDS + at_sync(3, PAUSE))
    assert cli_json("train", "--name=beside", *TINY)["finished"]
    other_features.send_signal(signal.SIGCONT)
    finish(other_features)

    make_clotho(Path("data"), development=40)
    cli("build-vocab")
    new_clips = paused("extract", before=at_sync(3, PAUSE))
    training = spawn("train", "--name=after", *TINY)
    assert "Waiting for another process" in training.stderr.readline()
    new_clips.send_signal(signal.SIGCONT)
    finish(new_clips)
    assert "40 clips for training" in training.stderr.read()
    finish(training)


def with_caches(home, of_numba):
    places = {"XDG_CACHE_HOME": str(Path(home).absolute()), "NUMBA_CACHE_DIR": str(Path(of_numba).absolute())}
    return os.environ | places | {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}


def test_a_parallel_first_run_fills_numbas_cache_and_needs_no_other(dataset, trained_once):
    Path("unwritable").touch()  # a file in the folder's place stops root too
    refused = spawn("extract", dataset, env=with_caches("unwritable", "unwritable"))
    assert "Set NUMBA_CACHE_DIR" in finish(refused, code=1)[1]
    finish(spawn("extract", dataset, "-j2", env=with_caches("unwritable", "cold")))
    assert list(Path("cold").rglob("*.nbi"))
    assert features_in("artifacts") == features_in(trained_once / "artifacts")
