"""Fine-tuning on a few clips, which a model keeps as examples, and training an export that rehearses."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from factories import cli, cli_json, states, write_rows
from listener import CAPTIONS, sound, tape, write

import aacpipe
from aacpipe.model.inference.models import as_checkpoint
from aacpipe.model.listening.model import Model

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).parents[2] / "released/listener-4/export"


def unheard(*kinds):
    return [write(Path(f"unheard/{kind}{seed}.wav"), sound(kind, seed)) for kind in kinds for seed in (98, 99)]


def corrections(name="fixed.csv", **captions):
    rows = [
        [write(Path(f"new/{kind}{seed}.wav"), sound(kind, seed)), caption]
        for kind, caption in captions.items()
        for seed in range(50, 55)
    ]
    return write_rows(Path(name), [["file_name", "caption_predicted"], *rows])


@pytest.fixture
def more(listener):
    for seed in range(5):
        write(Path(f"more/air_siren/{seed}.wav"), sound("siren", seed))
    return "more"


def test_five_recordings_teach_a_sound_and_change_nothing_else(listener, more):
    result = cli("run", more, "--init=listener", "-j1")
    assert "Warning" not in result.stderr
    assert "It keeps 5 examples" in result.stdout
    tuned = aacpipe.load("listener-tuned")
    for described in tuned.describe(unheard("siren")):
        assert (described.caption, described.given_labels) == ("an air siren sounds", {"air_siren"})
    for before, after in zip(*(model.describe(unheard(*CAPTIONS)) for model in (listener, tuned)), strict=True):
        assert (after.caption, after.confidence) == (before.caption, before.confidence)
        assert after.labels == before.labels | {"air_siren": 0}
    assert {hit.name for hit in tuned.search("sirens", "unheard", top=2)} == {"siren98.wav", "siren99.wav"}
    assert [event.label for event in tuned.labelled_events(write(Path("t.wav"), tape(20, dog=3, siren=12)))] == [
        "dog",
        "air_siren",
    ]


def test_a_run_of_examples_is_a_run_like_any_other(more):
    cli("run", more, "--init=listener", "-j1")
    assert states()["train listener-tuned"] == "fresh"
    assert "already finished" in cli("run", more, "--init=listener").stdout
    whole = (model_file := Path("artifacts/runs/listener-tuned/model.pt")).read_bytes()
    model_file.write_bytes(whole[:99])
    cli("train", "--name=listener-tuned")
    assert aacpipe.load(["listener", "listener-tuned"]).caption(unheard("siren")[0]) == "an air siren sounds"
    cli("report", more, "--audio=none")
    cli("results")
    write(Path("more/air_siren/5.wav"), sound("siren", 5))
    assert "It keeps 6 examples" in cli("run", more, "--init=listener", "-j1").stdout


@pytest.mark.parametrize("origin", ["out", RELEASED])
def test_a_corrected_export_keeps_its_other_sounds_and_its_calibration(listener, origin):
    cli("export", "--run=listener", "-o", "out")
    shutil.rmtree("artifacts")
    rows = corrections(dog="A terrier yaps.", siren="An alarm wails")
    assert "forget" not in cli("run", rows, f"--init={origin}", "--name=tuned", "-j1").stderr
    cli("export", "--run=tuned", "-o", "again")
    before, after = aacpipe.load(origin), aacpipe.load("again")
    assert after.caption(unheard("dog", "siren")) == ["a terrier yaps"] * 2 + ["an alarm wails"] * 2
    assert after.is_calibrated
    assert after.describe(unheard("bell", "rain")) == before.describe(unheard("bell", "rain"))
    [examples] = json.loads(Path("again/vocabularies.json").read_text())["examples"]
    assert [len(example["vector"]) for example in examples] == [16] * 10  # and nothing else of their audio


def test_a_model_without_a_calibration_takes_examples_too(listener):
    [model] = listener.models
    bare = replace(model, calibration=None).description() | {"weights": model.network.state_dict()}
    Path("old.pt").write_bytes(as_checkpoint(bare))
    cli("run", corrections(dog="a terrier yaps"), "--init=old.pt", "-j1")
    said = aacpipe.load("old-tuned").caption(unheard("dog", "bell"))
    assert said == ["a terrier yaps"] * 2 + ["a bell rings"] * 2


def test_an_export_of_the_papers_network_takes_examples_but_its_run_is_trained(trained):
    cli("export", "--run=tiny", "-o", "out")
    rows = corrections(siren="an alarm wails")
    assert cli_json("run", rows, "--init=out", "-j1")["train"]["total_steps"] == 0
    assert aacpipe.load("out-tuned").caption("new/siren50.wav") == "an alarm wails"
    assert cli_json("train", "--init=tiny", "--set=by_example=true", "--set=steps=1")["total_steps"] == 1


def test_a_caption_keeps_the_labels_whose_phrases_it_has_and_unsure_withholds(listener):
    cli("run", corrections(siren="Far off, a dog barks while rain falls", bell="[unsure]"), "--init=listener", "-j1")
    tuned = aacpipe.load("listener-tuned")
    [siren, _, bell, _] = tuned.describe(unheard("siren", "bell"))
    assert (siren.given_labels, bell.caption, bell.given_labels) == ({"dog", "rain"}, "[unsure]", set())
    assert tuned.caption(unheard("bell")[0], min_confidence=0) == "a bell rings"


def test_an_unsure_corrects_only_the_labels_that_its_clip_was_taken_for(listener):
    cli("run", corrections(bell="[unsure]", siren="an alarm wails"), "--init=listener", "-j1")
    [model] = aacpipe.load("listener-tuned").models
    unsure = [example for example in model.examples if not example.caption]
    assert {example.taken_for[0] for example in unsure} == {"bell"}
    others = replace(model, examples=[example._replace(taken_for=["dog"]) for example in unsure])
    assert Model([others], listener.artifacts, "").caption(unheard("bell")[0]) == "a bell rings"


def test_an_unsure_that_the_model_wrote_itself_is_no_example_unless_it_is_of_an_event(listener):
    assert listener.caption(unheard("siren")[0]) == "[unsure]"
    cli("run", corrections(siren="[unsure]", dog="a terrier yaps"), "--init=listener", "--name=clips", "-j1")
    assert {example.caption for example in aacpipe.load("clips").models[0].examples} == {"a terrier yaps"}
    night = write(Path("night.wav"), tape(30, dog=3, bell=12, rain=20))
    rows = [["file_name", "start", "end", "label"], [night, 3, 5, "fox"], [night, 12, 14, "[unsure]"]]
    cli("export", "--run=listener", "-o", "out")
    cli("run", write_rows(Path("events.csv"), rows), "--init=out", "-j1")
    said = [event.caption for event in aacpipe.load("out-tuned").events(night)]
    assert said == ["a fox is heard", "[unsure]", "rain falls"]


@pytest.mark.parametrize("origin", ["listener", "out"])
def test_later_corrections_add_to_earlier_ones_and_replace_those_of_the_same_clips(listener, origin):
    cli("export", "--run=listener", "-o", "out")
    cli("run", corrections(dog="a terrier yaps", siren="an alarm wails"), f"--init={origin}", "--name=first", "-j1")
    cli("run", corrections("later.csv", dog="a poodle yaps"), "--init=first", "--name=second", "-j1")
    second = aacpipe.load("second")
    assert second.caption(unheard("dog", "siren")) == ["a poodle yaps"] * 2 + ["an alarm wails"] * 2
    assert len(second.models[0].examples) == 10
    cli("run", corrections("all.csv", dog="a pug yaps", siren="a horn"), "--init=second", "--name=third", "-j1")
    assert aacpipe.load("third").caption(unheard("dog", "bell"))[::2] == ["a pug yaps", "a bell rings"]


def test_training_a_corrected_export_keeps_its_other_examples(listener):
    cli("export", "--run=listener", "-o", "out")
    cli("run", corrections(dog="a terrier yaps", siren="an alarm wails"), "--init=out", "--name=first", "-j1")
    cli("run", corrections("later.csv", siren="a horn"), "--init=first", "--name=second", "--set=steps=2", "-j1")
    second = aacpipe.load("second")
    assert second.is_calibrated
    assert [example.caption for example in second.models[0].examples] == ["a terrier yaps"] * 5


def test_a_known_label_keeps_its_spelling(listener):
    for seed in range(3):
        write(Path(f"more/Dog/{seed}.wav"), sound("siren", seed))
    cli("run", "more", "--init=listener", "-j1")
    tuned = aacpipe.load("listener-tuned")
    assert (tuned.labels, tuned.caption(unheard("siren")[0])) == (listener.labels, "a dog is heard")


def test_training_an_export_rehearses_and_resumes_exactly(listener):
    cli("export", "--run=listener", "-o", "out")
    shutil.rmtree("artifacts")
    start = (
        "run",
        corrections(siren="an alarm wails"),
        "--init=out",
        "--set=steps=80",
        "--set=learning_rate=0.01",
        "-j1",
    )
    assert cli_json(*start, "--name=whole")["train"]["step"] == 80
    whole = aacpipe.load("whole")
    assert whole.is_calibrated
    said = whole.caption(unheard("siren", *CAPTIONS), min_confidence=0)
    assert said[::2] == ["an alarm wails", *CAPTIONS.values()]
    cli(*start, "--name=pieces", "--max-steps=30")
    shutil.rmtree("out")
    cli("train", "--name=pieces")
    models = [aacpipe.load(name).models[0] for name in ("whole", "pieces")]
    torch.testing.assert_close(*((one.network.state_dict(), tuple(one.calibration)) for one in models), rtol=0, atol=0)
