"""Random search: its space, its budget, and resuming it."""

import itertools
import json
from types import SimpleNamespace

import pytest
from factories import TINY, cli, cli_json, replace_text
from task_data import SMALL, make_parallel, write_lines

from aacpipe.model.training import learner, loop

SPACE = [
    "dropout = [0.0, 0.2]",
    "[training]",
    "learning_rate = { low = 1e-3, high = 1e-1, log = true }",
    "batch_size = { low = 4, high = 8, step = 2 }",
]
TUNE = ["tune", "--preset=cfe-translation", "--space=space.toml", *SMALL]


@pytest.fixture
def ready(learned):
    here = learned("translation")
    write_lines(here / "space.toml", SPACE)
    return here


@pytest.mark.slow
def test_an_interrupted_search_ends_as_an_unbroken_one_and_its_config_trains_the_best(ready, monkeypatch):
    whole = cli_json(*TUNE, "--trials=3", "--name=whole")
    assert len({trial["values"]["training.learning_rate"] for trial in whole["trials"]}) == 3
    assert whole["best"] == max(whole["trials"], key=lambda trial: (trial["score"], -trial["word_loss"]))

    steps, learn = itertools.count(1), learner.Learner.learn_from

    def interrupted(self, batch):
        if next(steps) == 7:
            raise KeyboardInterrupt
        return learn(self, batch)

    monkeypatch.setattr(learner.Learner, "learn_from", interrupted)
    cli(*TUNE, "--trials=2", "-o", "best.toml", code=130)
    assert cli_json(*TUNE, "--trials=3", "-o", "best.toml")["trials"] == whole["trials"]
    assert next(steps) == 14  # twelve steps, and the one that was broken off

    assert cli_json("train", "--config=best.toml")["best"]["word_loss"] == whole["best"]["word_loss"]
    assert cli_json("evaluate", "--run=best", "--split=val")["bleu"] == whole["best"]["score"]
    assert "minutes was 10.0, now 1.0" in cli(*TUNE, "--minutes=1", code=1).stderr
    assert "holds something else" in cli(*TUNE, "-o", "space.toml", code=2).stderr
    replace_text(ready / "data" / "val.de", "!", "?")
    assert "the translations of train or val changed" in cli(*TUNE, "data", code=1).stderr


def test_a_trial_ends_when_its_time_is_up(ready, monkeypatch):
    clock, learn = SimpleNamespace(now=0), learner.Learner.learn_from

    def slow(self, batch):
        clock.now += 25
        return learn(self, batch)

    monkeypatch.setattr(learner.Learner, "learn_from", slow)
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: clock.now))
    found = cli_json(*TUNE, "--trials=1", "--minutes=1")
    assert found["best"]["steps"] == 3

    path = ready / "artifacts/tunings/cfe-translation/trials.json"  # as if it was killed before noting the result
    path.write_text(json.dumps(json.loads(path.read_text()) | {"trials": []}))
    assert cli_json(*TUNE, "--trials=1", "--minutes=1") == found


def test_a_trial_that_diverges_fails_alone(ready):
    write_lines(ready / "space.toml", ["learning_rate = [0.01, 1e30]"])
    trials = cli_json(*TUNE, "--trials=4")["trials"]
    assert len(trials) == 2  # none is repeated
    assert {(*trial["values"].values(), "diverged" in trial["failure"]) for trial in trials} == {
        (0.01, False),
        (1e30, True),
    }
    assert "failed" in cli(*TUNE, "--trials=4").stdout


def test_a_search_keeps_its_dataset_and_calls_no_useless_model_the_best(ready):
    write_lines(ready / "space.toml", ["learning_rate = [50.0, 60.0]"])
    cli(*TUNE, "--trials=1")
    cli("extract", make_parallel(ready / "other", train=9))
    told = cli(*TUNE, "--trials=2").stdout
    assert ("(best)" in told, "no better than chance" in told) == (False, True)


def test_a_captioner_is_tuned_by_cider_d(trained):
    write_lines(trained / "space.toml", SPACE)
    assert "CIDEr-D" in cli("tune", "--space=space.toml", "--trials=1", *TINY, "--set=steps=2").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "names no setting"),
        ("hiden = [8]", "Did you mean 'network.hidden'"),
        ("hidden = 8", "can't be searched"),
        ("hidden = []", "can't be searched"),
        ("hidden = { low = 9, high = 8 }", "can't be searched"),
        ("hidden = { low = 8 }", "can't be searched"),
        ("dropout = { low = 0, high = 2 }", "must be between"),
        ('attention = ["dot", "cross"]', "cannot be 'cross'"),
        ("subwords = [10, 20]", "can't vary"),
    ],
)
def test_a_wrong_space_is_refused_before_any_work(here, line, message):
    write_lines(here / "space.toml", [line])
    assert message in cli(*TUNE, code=1).stderr


def test_a_search_ignores_the_run_of_its_name_and_keeps_its_preset_and_a_begun_trial(ready, monkeypatch):
    cli("train", "--preset=cfe-translation", *SMALL, "--seed=7")
    [first] = cli_json(*TUNE, "--trials=1")["trials"]
    folder = ready / "artifacts/tunings/cfe-translation"
    assert "seed" not in (folder / "best.toml").read_text()
    other_preset = "--preset=cfe-translation-short", "--name=cfe-translation"
    assert "The search 'cfe-translation' has other settings" in cli(*TUNE, *other_preset, code=1).stderr

    path = folder / "trials.json"  # as if it was killed in the trial, by a release that drew other values
    path.write_text(json.dumps(json.loads(path.read_text()) | {"trials": []}))
    monkeypatch.setattr("aacpipe.model.commands.tune.draw", None)
    assert cli_json(*TUNE, "--trials=1")["trials"] == [first]
