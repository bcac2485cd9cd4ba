"""A model's labels through every command. The counts here are made from what `caption` writes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from factories import TINY, cli, cli_json, make_clotho, read_rows, replace_text, states, write_rows
from listener import RATE, SMALL, sound, tape, write

import aacpipe
from aacpipe.model.training import data as training_data
from aacpipe.pipeline.workspace.workspace import Workspace

RUN = "--run=listener"
FOLDERS = {"Bell": "bell", "dog": "dog", "rain": "rain", "siren": "siren"}


@pytest.fixture
def new(listener):
    """Class folders of new clips. One dog lies among the rain, and the model has never heard a siren."""
    for folder, kind in FOLDERS.items():
        for seed in range(100, 103):
            write(Path("new", folder, f"{seed}.wav"), sound(kind, seed))
    write(Path("new/rain/stray.wav"), sound("dog", 200))


@pytest.fixture
def tapes(listener):
    write(Path("tapes/a.wav"), tape(30, bell=3, dog=12, rain=22))
    Path("tapes/a.txt").write_text("3\t5\tbell\n12\t14\tDog\n17\t19\tbell\n26\t27\tcow\n")
    write(Path("tapes/b.wav"), tape(30, dog=5))
    Path("tapes/b.txt").write_text("")
    write(Path("tapes/unmarked.wav"), tape(5, dog=1))


def test_caption_gives_each_labels_score_in_every_format(listener):
    write(Path("a.wav"), sound("dog", 100))
    write(Path("quiet.wav"), np.zeros(RATE))
    scores = listener.describe("a.wav").labels
    assert next(iter(scores)) == "dog"
    assert sorted(scores) == listener.labels == ["bell", "dog", "rain"]
    assert scores["dog"] > 0.5 > max(scores["bell"], scores["rain"])

    as_json = cli_json("caption", "a.wav", "quiet.wav", RUN, "--labels", "-j1")["labels"]
    assert as_json == {"a.wav": scores, "quiet.wav": dict.fromkeys(scores, 0)}
    assert f"labels:    dog {scores['dog']:.2f}, " in cli("caption", "a.wav", RUN, "--labels").stdout
    cli("caption", "a.wav", RUN, "--labels", "-o", "a.csv")
    assert read_rows(Path("a.csv")) == [
        ["file_name", "caption_predicted", "labels_predicted", "score:bell", "score:dog", "score:rain"],
        ["a.wav", "a dog barks", "dog", *(str(scores[label]) for label in listener.labels)],
    ]
    assert "no place for the labels" in cli("caption", "a.wav", RUN, "--labels", "-o", "a.srt", code=1).output


def test_events_have_a_row_for_each_label(listener):
    write(Path("a.wav"), tape(20, bell=3, dog=12))
    events = listener.labelled_events("a.wav")
    assert [(event.label, round(event.start)) for event in events] == [("bell", 3), ("dog", 12)]
    cli("caption", "a.wav", RUN, "--events", "--labels", "-o", "a.csv")
    header, *rows = read_rows(Path("a.csv"))
    assert header == ["file_name", "start", "end", "label", "score"]
    assert rows == [list(map(str, ("a.wav", e.start, e.end, e.label, e.score))) for e in events]
    track = cli("caption", "a.wav", RUN, "--events", "--labels", "--format=audacity").stdout
    assert [line.split("\t")[2] for line in track.splitlines()] == ["bell", "dog"]


def test_evaluate_extracts_a_labelled_folder_and_agrees_with_a_count(new):
    result = cli_json("evaluate", "new", RUN, "-j1")
    scores = cli_json("caption", "new", RUN, "--labels", "-j1")["labels"]
    given = {name: {label for label, score in scores[name].items() if score >= 0.5} for name in scores}
    right = [given[name] == {FOLDERS[name.split("/")[0]]} - {"siren"} for name in given]
    labels = result["labels"]
    assert labels["accuracy"] == pytest.approx(np.mean(right))
    assert labels["accuracy"] >= 9 / 13
    assert (labels["unknown"], labels["confusions"]["rain"]) == (["siren"], {"dog": 1, "rain": 3})
    assert (labels["per_label"]["rain"]["recall"], labels["per_label"]["bell"]["clips"]) == (0.75, 3)
    assert not result["verdict"]
    assert cli_json("status")["dataset"].endswith("data")  # the test clips must not become what `train` takes

    cli("export", RUN, "-o", "shared")
    printed = [
        cli(*words).output
        for words in (["evaluate", "new", RUN], ["results", "new"], ["compare", "listener", "shared", "new"])
    ]
    for text in printed:
        assert "Label accuracy" in text
        assert "CIDEr" not in text
    assert f"Label accuracy {labels['accuracy']:.3f}" in cli("status").stdout
    card = Path("shared/README.md").read_text().split("On 13 clips of new:")[1]
    assert f"| Label accuracy | {labels['accuracy']:.3f} |" in card
    assert "| rain | 4 |" in card
    assert "CIDEr" not in card
    assert aacpipe.load("shared").describe("new/dog/100.wav").labels == pytest.approx(scores["dog/100.wav"], abs=2e-4)


def test_a_changed_label_makes_the_run_stale(listener):
    replace_text(Path("data/captions.csv"), "rings,bell", "rings,dog")
    stage = next(stage for stage in cli_json("status")["stages"] if stage["stage"] == "train")
    assert (stage["state"], stage["detail"]) == ("stale", "the labels of train or validation changed")


def test_evaluate_scores_events_against_label_tracks(tapes):
    result = cli("evaluate", "tapes", RUN, "--events", "--json", "-o", "found.csv")
    events = json.loads(result.stdout)["events"]
    assert "unmarked.wav: it has no label track" in result.stderr
    assert [(name, label) for name, *_, label, _ in read_rows(Path("found.csv"))[1:]] == [
        *(("a.wav", label) for label in ("bell", "dog", "rain")),
        ("b.wav", "dog"),
    ]
    assert [events[key] for key in ("tapes", "seconds", "events", "unknown")] == [2, 60, 3, ["cow"]]
    assert (events["found"], events["false_an_hour"], events["event_f1"]) == pytest.approx((2 / 3, 120, 4 / 7))
    assert events["per_label"]["dog"]["false_an_hour"] == 60

    cli("caption", "tapes", RUN, "--events", "--labels", "--confidence", "-o", "tapes/found.csv")
    assert cli_json("evaluate", "tapes", RUN, "--events")["events"] == events  # its own rows are not taken as true
    assert "120.0 false alarms an hour" in cli("status").stdout
    cli("export", RUN, "-o", "shared")
    assert "Event F1 takes a start within 0.2 s" in Path("shared/README.md").read_text()
    Path("tapes/unmarked.txt").touch()
    assert [state for name, state in states().items() if "--events" in name] == ["stale"]
    assert "no labels with times" in cli("evaluate", "data", RUN, "--events", code=1).output


def test_scoring_extracts_no_passages_and_warns_of_partial_marking(tapes):
    cli("evaluate", "tapes", RUN, "-j1")
    dataset = Workspace().dataset([Path("tapes")])
    assert dataset.listing.passages
    assert dataset.feature_set(aacpipe.load("listener").models[0].config.features.name).intact_index.passages is None
    assert "nobody marked count as false alarms" in cli("evaluate", "tapes", RUN, "--events", "--partial").stderr


def test_tapes_without_any_event_measure_false_alarms(tapes):
    shutil.copytree("tapes", "split/train", ignore=shutil.ignore_patterns("b.*", "unmarked.*"))
    shutil.copytree("tapes", "split/test", ignore=shutil.ignore_patterns("a.*", "unmarked.*"))
    for dataset in ("split", "split/test"):
        events = cli_json("evaluate", dataset, RUN, "--events")["events"]
        assert [events[key] for key in ("tapes", "events", "false_an_hour", "found")] == [1, 0, 120, None]


def test_every_scored_clip_is_listed(listener):
    for name, kind in (("a", "dog"), ("b", "bell")):
        write(Path("new", f"{name}.wav"), sound(kind, 100))
    write_rows(
        Path("new/events.csv"), [["file", "onset", "offset", "label"], ["a.wav", 0, 2, "dog"], ["b.wav", "", "", ""]]
    )
    assert cli_json("evaluate", "new", RUN, "--per-clip=clips.csv", "-j1")["labels"]["accuracy"] == 0.5
    assert [row[-2:] for row in read_rows(Path("clips.csv"))[1:]] == [["dog", "dog"], ["", "bell"]]


@pytest.mark.slow
def test_a_single_new_class_is_not_given_to_everything(listener):
    replace_text(Path("data/captions.csv"), "label", "remark")
    cli("run", "data", "--preset=compact", "--name=plain", *(f"--set={each}" for each in SMALL))
    cli("export", "--run=plain", "-o", "shared")
    for seed in range(12):
        write(Path("more/siren", f"{seed}.wav"), sound("siren", seed))
    for origin in ("plain", "shared"):
        cli("run", "more", f"--init={origin}", "--set=steps=100", "--set=learning_rate=0.01", "-j1")
        tuned = aacpipe.load(f"{origin}-tuned")
        described = tuned.describe([(sound(kind, 100), RATE) for kind in ("siren", "dog", "rain")])
        assert [each.labels["siren"] > 0.5 for each in described] == [True, False, False]
    cli("run", "more", "--init=shared", "--name=alone", "--set=steps=2", "--set=replay=0")
    assert not aacpipe.load("alone").labels


def test_a_correction_in_new_words_keeps_its_label(listener):
    paths = [write(Path("more", f"{seed}.wav"), sound("dog", 50 + seed)) for seed in range(8)]
    write_rows(Path("more/captions.csv"), [["file_name", "caption"], *([path.name, "terriers yap"] for path in paths)])
    cli("run", "more", "--init=listener", "--set=steps=80", "--set=learning_rate=0.01", "--set=replay=0.3", "-j1")
    described = [each for each in aacpipe.load("listener-tuned").describe(paths) if each.caption == "terriers yap"]
    assert described
    assert min(each.labels["dog"] for each in described) > 0.6


def test_a_model_without_labels_says_so(trained):
    for number, kind in enumerate(["dog", "bell"]):
        write(Path("new", kind, "a.wav"), sound(kind, number))
    assert "This model has no labels" in cli("caption", "new", "--run=tiny", "--labels", code=1).output
    result = cli_json("evaluate", "new", "--run=tiny", "-j1")
    assert "labels" not in result
    assert "keeps none" in result["verdict"]


@pytest.mark.parametrize("origin", ["listener", "shared"])
def test_a_fine_tuning_keeps_the_labels_and_shows_that_it_learned_a_new_one(listener, origin):
    for seed in range(12):
        write(Path("more/siren", f"{seed}.wav"), sound("siren", seed))
    write(Path("more/Dog/0.wav"), sound("dog", 300))
    cli("export", RUN, "-o", "shared")
    result = cli_json(
        "run", "more", "--init", origin, "--name=tuned", "--set=steps=120", "--set=learning_rate=0.01", "-j1"
    )
    effects = {effect["role"]: effect for effect in result["train"]["effects"]}
    assert {effect["metric"] for effect in effects.values()} == {"label_accuracy"}
    assert effects["new, training"]["before"] < 0.1
    assert effects["new, training"]["after"] > 0.9
    assert aacpipe.load("tuned").phrases == listener.phrases | {"siren": ["a siren sounds"]}
    if origin == "listener":
        assert effects["old, validation"]["after"] > 0.9


def test_a_fine_tuning_on_a_few_captions_is_not_judged_by_cider(listener):
    paths = [write(Path("more", f"{seed}.wav"), sound("siren", seed)) for seed in range(8)]
    write_rows(Path("more/captions.csv"), [["file_name", "caption"], *([path.name, "sirens wail"] for path in paths)])
    result = cli_json("run", "more", "--init=listener", "--set=steps=100", "--set=learning_rate=0.01", "-j1")
    first, *_, old = result["train"]["effects"]
    assert (first["metric"], first["before"], old["metric"]) == ("bleu_1", pytest.approx(0, abs=1e-6), "label_accuracy")
    assert first["after"] > 0.9
    assert old["after"] > 0.9


def labelled_table(folder):
    make_clotho(folder, development=30)
    rows = [
        [f"development/{row[0]}", row[1], row[1].split()[-2]]
        for row in read_rows(folder / "clotho_captions_development.csv")[1:]
    ]
    for table in folder.glob("*.csv"):
        table.unlink()
    return write_rows(folder / "captions.csv", [["file_name", "caption", "label"], *rows])


def test_a_run_keeps_its_hold_out_when_the_rules_change(here, monkeypatch):
    labelled_table(Path("data"))
    cli("run", "data", "--name=whole", "-j1", *TINY)
    cli("train", "--name=parts", "--max-steps=4", *TINY)
    monkeypatch.setattr(training_data, "divide", lambda clips, *_: (clips[:-2], clips[-2:]))
    cli("train", "--name=parts")
    whole, parts = (torch.load(f"artifacts/runs/{name}/model.pt")["weights"] for name in ("whole", "parts"))
    assert "labeller.of_sound.evidence.weight" in whole
    assert all(whole[name].equal(parts[name]) for name in whole)
    effects = cli_json("run", make_clotho(Path("more"), development=4), "--init=whole", "--set=steps=2", "-j1")[
        "train"
    ]["effects"]
    assert effects[-1]["clips"] == 3


def test_a_run_that_began_without_labels_goes_on_without(here):
    """As one of an earlier release does, whose record knows nothing of labels."""
    table = labelled_table(Path("data"))
    shutil.copy(table, "labelled.csv")
    replace_text(table, "label", "remark")
    cli("run", "data", "--name=old", "--max-steps=4", "-j1", *TINY)
    record = json.loads(Path("artifacts/runs/old/run.json").read_text())
    del record["inputs"]["labels"], record["checksum"]
    Path("artifacts/runs/old/run.json").write_text(json.dumps(record))
    shutil.copy("labelled.csv", table)
    assert cli_json("run", "data", "--name=old")["train"]["step"] == 12
    assert not aacpipe.load("old").labels
    assert not list(Path("artifacts/runs").glob("*.old-*"))


def test_a_model_of_scenes_keeps_their_phrases_and_knows_their_sounds(here):
    for kind in ("bell", "dog"):
        for seed in range(5):
            write(Path("sounds", kind, f"{1000 * seed + 1000 + len(kind)}.wav"), sound(kind, seed, 0.5))
    write_rows(Path("scenes/phrases.csv"), [["label", "phrase"], ["dog", "a dog barks"], ["dog", "a dog yaps"]])
    cli("compose", "sounds", "scenes", "--scenes=30", "-j1")
    result = cli_json("run", "scenes", "--name=yard", "-j1", *TINY)["evaluate"]
    assert (result["labels"]["clips"], result["has_captions"]) == (3, True)
    cli("export", "--run=yard", "-o", "shared")
    assert aacpipe.load("shared").phrases == {"bell": ["a bell rings"], "dog": ["a dog barks", "a dog yaps"]}
    warning = cli("evaluate", "sounds", "--run=yard", "-j1").stderr
    assert "was trained on scenes mixed from 6 clips here, so its scores are too high" in warning


def test_sentences_in_a_track_are_captions_and_no_classes(here):
    for number in range(3):
        write(Path("tapes", f"{number}.wav"), tape(8, dog=1, bell=4))
        Path("tapes", f"{number}.txt").write_text(f"1\t3\tdog {number} barks twice\n4\t6\tthe bell strikes {number}\n")
    cli("compose", "tapes", "scenes", "--scenes=12", "-j1")
    for dataset in ("tapes", "scenes"):
        result = cli_json("run", dataset, f"--name={dataset}", "-j1", "--set=min_word_count=1", *TINY)["evaluate"]
        assert "labels" not in result
        assert "keeps none" not in result["verdict"]


def test_a_run_says_when_its_hold_out_ignores_a_stated_group(here):
    labelled_table(Path("data"))
    cli("run", "data", "--name=first", "-j1", *TINY)
    assert "keeps its hold-out" in cli("run", "data", "--name=first", "--group-pattern", r"(\d)\.").stderr
