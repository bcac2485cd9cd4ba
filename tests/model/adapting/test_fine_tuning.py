import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from factories import TINY, cli, cli_json, make_clotho, read_rows, replace_text, states, write_rows, write_sound

from aacpipe.model.training.learner import Learner
from aacpipe.pipeline.store.text import read_tables, write_tables
from aacpipe.pipeline.text.vocabulary import UNK

pytestmark = pytest.mark.slow

CAPTIONS = ["A kettle whistles", "A dog growls", "A kettle boils"]


@pytest.fixture
def mine(trained):
    """A small dataset with some of the run's words. Of its own, one occurs once, and one only in the test split."""
    rows = [[f"{index}.wav", CAPTIONS[index % 3], "train"] for index in range(18)]
    rows += [["rare.wav", "A xylophone barks", "train"], ["unseen.wav", "A zebra growls", "test"]]
    for seed, (name, _, _) in enumerate(rows):
        write_sound(trained / "mine" / name, seed)
    write_rows(trained / "mine/captions.csv", [["file_name", "caption", "split"], *rows])
    cli("extract", "mine", "--artifacts=own")
    cli("build-vocab", "--artifacts=own", "--set=min_keyword_count=5")
    return ["--artifacts=own", "--device=cpu"]


@pytest.mark.parametrize("preset", ["model1", "compact"])
def test_known_words_and_keywords_keep_their_weights_and_new_ones_join(mine, preset):
    cli("train", f"--preset={preset}", "--name=base", *TINY)
    assert (
        "5 new words"
        in cli("train", "--init=artifacts/runs/base", "--set=learning_rate=0", "--max-steps=1", *mine).stderr
    )
    old, new = torch.load("artifacts/runs/base/model.pt"), torch.load("own/runs/base-tuned/model.pt")
    assert set(new["words"]) == {*old["words"], "kettle", "whistles", "growls", "boils", "xylophone"}
    assert set(new["keywords"]) == {*old["keywords"], "kettle", "whistle", "growl", "boil"}
    names_by_count = {len(old[names]): names for names in ("words", "keywords")}
    for name, before in old["weights"].items():
        after = new["weights"][name]
        if before.shape != after.shape:
            names = names_by_count[len(before)]
            after = after[[new[names].index(each) for each in old[names]]]
        if not name.endswith(("running_mean", "running_var", "num_batches_tracked")):
            assert after.equal(before), name


def test_rare_words_are_spelled_out_but_those_of_other_splits_stay_unknown(mine):
    tables = read_tables(Path("own/text/tables.h5"))
    grown = tables.with_more_words(["barks", "rain"], ["train"])

    def spelled(text, clip):
        return [text.words[token] for token in text.caption_tokens[text.clip_captions[text.rows[clip]][0]]]

    assert spelled(tables, ("train", "rare.wav")) == ["a", "<unk>", "<unk>"]
    assert spelled(grown, ("train", "rare.wav")) == ["a", "xylophone", "barks"]
    assert spelled(grown, ("test", "unseen.wav")) == ["a", tables.words[UNK], "growls"]


def test_it_resumes_exactly_even_when_its_origin_is_gone(mine):
    start = ["train", "--init=artifacts/runs/tiny", "--set=steps=6", *mine]
    cli(*start, "--name=whole")
    cli(*start, "--name=pieces", "--max-steps=2")
    shutil.rmtree("artifacts")
    assert "Resuming" in cli(*start, "--name=pieces", "--max-steps=3").stderr
    cli("train", "--name=pieces", *mine)
    whole, pieces = (torch.load(f"own/runs/{name}/resume.pt")["weights"] for name in ("whole", "pieces"))
    torch.testing.assert_close(pieces, whole, rtol=0, atol=0)
    assert "There is no run" in cli("train", "--name=pieces", "--restart", *mine, code=1).stderr


def test_run_tunes_again_after_a_change_even_a_dataset_too_small_for_any_word_or_keyword(trained):
    few = make_clotho(trained / "few", development=2)
    first = cli_json("run", few, "--init=tiny", "--set=steps=2")
    assert (first["build-vocab"]["vocabulary_size"], first["build-vocab"]["keyword_count"]) == (4, 0)
    replace_text(few / "clotho_captions_development.csv", "A bell", "A gong")
    assert "Starting from 'tiny', with 1 new word" in cli("run", few, "--name=tiny-tuned").stderr


def test_an_origin_of_another_shape_matters_only_to_a_restart(trained):
    cli("train", "--init=tiny", "--max-steps=1")
    cli("train", "--name=tiny", "--restart", "--set=hidden=12")
    assert "Resuming" in cli("train", "--name=tiny-tuned", "--max-steps=2").stderr
    assert "hidden was 12, now 8. Pass --init tiny" in cli("train", "--name=tiny-tuned", "--restart", code=1).stderr
    assert "Starting from 'tiny'" in cli("train", "--init=tiny", "--restart", "--max-steps=1").stderr
    shutil.rmtree("artifacts/runs/tiny")
    assert "Resuming" in cli("train", "--init=tiny", "--max-steps=2").stderr


@pytest.mark.parametrize("origin", ["tiny", "out"])
def test_a_fine_tuning_is_redone_once_its_origin_has_changed(trained, origin):
    cli("export", "--run=tiny", "-o", "out")
    tune = make_clotho(trained / "new", development=4), f"--init={origin}", "--name=tuned", "--set=steps=1"
    cli("run", *tune)
    first = Path("artifacts/runs/tuned/model.pt").read_bytes()
    cli("train", "data", "--name=tiny", "--restart", "--seed=1")
    cli("export", "--run=tiny", "-o", "out")
    assert states()["train tuned"] == "stale"
    assert "the model that it started from has changed" in cli("train", *tune, code=1).stderr
    assert "already" not in cli("run", *tune).stdout
    assert (states()["train tuned"], Path("artifacts/runs/tuned.old-1/model.pt").read_bytes()) == ("fresh", first)
    assert Path("artifacts/runs/tuned/model.pt").read_bytes() != first
    assert "already finished" in cli("run", *tune).stdout


def test_an_origin_that_was_moved_is_known_by_its_weights(trained):
    cli("export", "--run=tiny", "-o", "out")
    cli("train", "--init=out", "--set=steps=2", "--max-steps=1")
    os.renames("out", "moved/out")
    assert "Resuming" in cli("train", "--init=moved/out").stderr
    cli("train", "--name=tiny", "--restart", "--seed=1")
    cli("export", "--run=tiny", "-o", "moved/out")
    assert "the model that it started from has changed" in cli("train", "--init=moved/out", code=1).stderr


def test_tables_from_before_rare_words_were_kept_are_built_again(mine):
    [path] = Path("own").glob("datasets/*/text/tables.h5")
    write_tables(path, replace(read_tables(path, with_cooccurrence=True), unknown_words=[]))
    assert "aacpipe build-vocab" in cli("train", "--init=artifacts/runs/tiny", *mine, code=1).stderr
    cli("build-vocab", "--artifacts=own", "--set=min_keyword_count=5")
    assert "5 new words" in cli("train", "--init=artifacts/runs/tiny", "--max-steps=1", *mine).stderr


def test_a_lone_model_file_can_be_the_origin_and_a_preset_gives_the_schedule(mine):
    shutil.copy("artifacts/runs/tiny/model.pt", "old.pt")
    result = cli_json("train", "--init=old.pt", "--preset=model1-short", "--max-steps=1", *mine)
    assert (result["run"], result["total_steps"]) == ("old-tuned", 1000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--init=tinny"], "Did you mean 'tiny'"),
        (["--init=tiny", "--name=tiny"], "can't start from itself"),
        (["--init=tiny", "--set=hidden=16"], "network.hidden was 8, now 16"),
        (["--init=tiny", "--set=n_mels=32"], "keeps the features"),
    ],
)
def test_what_cannot_be_fine_tuned_is_refused(trained, options, message):
    assert message in cli("train", *options, code=1).stderr


def drawn_captions(monkeypatch):
    """What the trainer is taught from now on, as text."""
    seen, learn_from = [], Learner.learn_from

    def noting(learner, batches):
        rows = batches[0].targets.reshape(len(batches[0].frames), -1)
        seen.extend(" ".join(learner.model.words[token] for token in row[:3]) for row in rows)
        return learn_from(learner, batches)

    monkeypatch.setattr(Learner, "learn_from", noting)
    return seen


@pytest.mark.parametrize("preset", ["model1", "compact"])
def test_the_origin_s_data_is_mixed_in_and_so_is_that_of_its_origin(mine, monkeypatch, preset):
    cli("train", f"--preset={preset}", "--name=base", *TINY)
    seen = drawn_captions(monkeypatch)
    shutil.rmtree("data")
    result = cli("run", "mine", "--init=base", "--set=steps=13")
    is_old = [text in ("a dog barks", "a bell rings", "rain is falling") for text in seen]
    assert np.mean(is_old) == pytest.approx(0.75, abs=0.07)
    assert {text for text, old in zip(seen, is_old, strict=True) if not old} <= {
        *map(str.lower, CAPTIONS),
        "a xylophone barks",
    }
    assert re.search(r"before +after\n.*\n.*\ndata \(old, validation\) +3 +\d.\d+ +\d.\d+", result.stdout)
    assert "(best)" not in result.stderr
    assert cli_json("run", "mine", "--name=base-tuned")["train"]["best"]["step"] == 13

    seen.clear()
    write_sound(Path("third/gong/a.wav"), 50), write_sound(Path("third/drum/a.wav"), 51)
    cli("run", "third", "--init=base-tuned", "--set=steps=3")
    assert {"a bell rings", "a kettle boils"} <= set(seen)


def test_replay_can_be_turned_off_and_an_export_has_nothing_to_replay(mine, monkeypatch):
    seen = drawn_captions(monkeypatch)
    result = cli("run", "mine", "--init=tiny", "--set=steps=2", "--set=replay=0")
    assert "(old, validation)" in result.stdout
    assert "may forget" not in result.stderr
    cli("export", "--run=tiny", "-o", "exported")
    assert "may forget" in cli("run", "mine", "--init=exported", "--set=steps=2").stderr
    assert len(seen) == 64
    assert "a bell rings" not in seen


def test_a_corrected_clip_is_not_replayed_with_its_old_caption(trained, monkeypatch):
    cli("caption", "data/development", "--run=tiny", "-o", "fixed.csv")
    header, *rows = read_rows(Path("fixed.csv"))
    write_rows(Path("fixed.csv"), [header, *([name, "A gong sounds"] for name, _ in rows if int(name[1:-4]) % 3 == 1)])
    seen = drawn_captions(monkeypatch)
    assert "a model wrote" in cli("run", "fixed.csv", "--init=tiny", "--set=steps=4").stderr
    assert set(seen) == {"a gong sounds", "a dog barks", "rain is falling"}
    write_sound(Path("third/drum/a.wav"), 50), write_sound(Path("third/drum/b.wav"), 51)
    write_rows(Path("third/rows.csv"), [["file", "caption"], *([f"drum/{name}.wav", "A drum rolls"] for name in "ab")])
    cli("run", "third", "--init=tiny-tuned", "--set=steps=4")
    assert set(seen) == {"a gong sounds", "a dog barks", "rain is falling", "a drum rolls"}


def test_with_replay_it_resumes_exactly_and_never_on_other_data(mine):
    start = ["run", "mine", "--init=tiny", "--set=steps=6"]
    whole = cli_json(*start, "--name=whole")["train"]["effects"]
    for name in ("pieces", "late"):
        cli(*start, f"--name={name}", "--max-steps=2")
    shutil.rmtree("artifacts/runs/tiny")
    assert cli_json("train", "--name=pieces")["effects"] == whole
    weights = (torch.load(f"artifacts/runs/{name}/resume.pt")["weights"] for name in ("whole", "pieces"))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    replace_text(Path("data/clotho_captions_development.csv"), "A dog", "One dog")
    cli("build-vocab", "data")
    assert "mixes in has changed" in cli("train", "--name=late", code=1).stderr


def test_without_the_origin_s_data_the_weights_go_part_of_the_way_back_even_after_a_pause(mine):
    cli("train", "--preset=compact", "--name=base", *TINY)
    start = ["train", "--init=artifacts/runs/base", "--set=steps=6", *mine]
    share = int(re.search(r"(\d+)% of the change", cli(*start, "--name=whole").stderr)[1]) / 100
    cli(*start, "--name=pieces", "--max-steps=2")
    cli(*start, "--name=pieces")
    cli(*start, "--name=plain", "--set=replay=0")
    base = torch.load("artifacts/runs/base/model.pt")["weights"]
    whole, pieces, plain = (torch.load(f"own/runs/{name}/model.pt")["weights"] for name in ("whole", "pieces", "plain"))
    torch.testing.assert_close(pieces, whole, rtol=0, atol=0)
    front = [name for name in base if name.startswith("front.") and base[name].is_floating_point()]
    assert all(whole[name].equal(base[name]) for name in front)
    assert not all(plain[name].equal(base[name]) for name in front)
    name = "encoder.norm.weight"
    assert 0 < share < 1
    assert 0 < (whole[name] - base[name]).norm() < (plain[name] - base[name]).norm()


def test_on_the_origin_s_own_data_there_is_nothing_to_forget(trained):
    result = cli("train", "--init=tiny", "--set=steps=2")
    assert "forget" not in result.stderr
    assert "(old," not in result.stdout
