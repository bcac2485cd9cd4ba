"""A model that has learned times: its events, what it withholds, and what becomes of it in exports and fine-tunings."""

import contextlib
import shutil
import signal
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from factories import TINY, cli, cli_json, read_rows, write_rows
from listener import CAPTIONS, RATE, sound, tape, train_detector, write

import aacpipe
from aacpipe.model.adapting.thresholds import best_threshold
from aacpipe.model.adapting.timed_batches import Example, TimedBatches
from aacpipe.model.inference.captioner import Captioner
from aacpipe.model.inference.detections import Candidate, candidates_in
from aacpipe.model.inference.detector import _less_usual
from aacpipe.model.listening import events as events_module
from aacpipe.model.listening.lasting import Window, _is_timed_by
from aacpipe.model.nets.detector import CAPTIONED, FIRST_LABEL
from aacpipe.pipeline.corpora.times import Span

pytestmark = [pytest.mark.slow, pytest.mark.trained]


@pytest.fixture(scope="module")
def detector_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    with contextlib.chdir(folder):
        train_detector(folder / "sounds")
    return folder


@pytest.fixture
def model(detector_once, here):
    shutil.copytree(detector_once / "artifacts", here / "artifacts")
    return aacpipe.load("detector")


def spans(events, within=0.5):
    return [(event.caption, pytest.approx((event.start, event.end), abs=within)) for event in events]


def test_events_have_their_own_times_at_any_level_and_when_they_overlap(model):
    samples = tape(70, bell=5, dog=40)
    samples[41 * RATE : 45 * RATE] += sound("bell", 77, seconds=4)
    for gain in (1, 0.02):
        found = model.events((gain * samples, RATE))
        assert spans(found) == [("a bell rings", (5, 7)), ("a dog barks", (40, 42)), ("a bell rings", (41, 45))]
    assert [event.label for event in model.labelled_events((samples, RATE))] == ["bell", "dog", "bell"]


def test_an_unknown_sound_is_unsure_unless_the_guess_is_asked_for(model):
    siren, bell = (sound("siren"), RATE), (sound("bell", 77), RATE)
    assert model.caption([siren, bell]) == ["[unsure]", "a bell rings"]
    assert max(model.describe(siren).labels.values()) < 0.5 <= model.describe(bell).labels["bell"]
    assert model.caption(siren, min_confidence=0) != "[unsure]"
    night = tape(70, siren=5, dog=40), RATE
    assert spans(model.events(night)) == [("[unsure]", (5, 7)), ("a dog barks", (40, 42))]
    assert "[unsure]" not in [event.caption for event in model.events(night, min_confidence=0)]
    assert [event.label for event in model.labelled_events(night, min_confidence=0)] == ["dog"]


def test_a_clip_names_what_stands_out_from_an_unknown_background_and_no_more(model):
    samples = 0.2 * sound("siren", seconds=20)
    assert model.caption((samples, RATE)) == "[unsure]"
    samples[4 * RATE : 6 * RATE] += sound("dog", 77)
    samples[14 * RATE : 16 * RATE] += sound("bell", 77)
    result = model.describe((samples, RATE))
    assert set(CAPTIONS).intersection(result.caption.split()) == {"dog", "bell"}
    assert {label for label, score in result.labels.items() if score >= 0.5} == {"dog", "bell"}


@pytest.mark.parametrize("seconds", [10, 25, 200])
def test_a_background_that_resembles_a_label_lowers_that_label_alone(seconds):
    logits = np.full((seconds * 5, 2), [1.0, -6])
    logits[20:25] = 3
    lowered = _less_usual(logits, np.ones(len(logits), bool), 0.2)
    assert lowered.max(axis=0).tolist() == [-2, 3]


def test_a_loud_sound_that_fills_most_of_a_short_recording_is_not_its_background(model):
    samples = tape(20, dog=1)
    samples[6 * RATE : 19 * RATE] += sound("bell", 77, seconds=13)
    assert spans(model.events((samples, RATE))) == [("a dog barks", (1, 3)), ("a bell rings", (6, 19))]


def test_evaluate_writes_the_guess_but_scores_the_labels_that_caption_gives(model):
    files = [write(Path(f"new/{kind}/a.wav"), sound(kind, 77)) for kind in ("bell", "siren")]
    assert cli_json("evaluate", "new", "--run=detector", "-o", "said.csv")["labels"]["accuracy"] == 1
    assert [row[1] for row in read_rows(Path("said.csv"))[1:]] == model.caption(files, min_confidence=0)


@pytest.mark.parametrize("seconds", [20, 70])
def test_a_lasting_sound_is_an_event_unless_others_stand_out_from_it(model, caplog, seconds):
    rain = 0.2 * sound("rain", 77, seconds=seconds)
    assert spans(model.events((rain, RATE))) == [("rain falls", (0, seconds))]
    rain[10 * RATE : 12 * RATE] += sound("bell", 77)
    with caplog.at_level("INFO", "aacpipe"):
        assert spans(model.events((rain, RATE))) == [("a bell rings", (10, 12))]
    assert "a background of: rain falls" in caplog.text
    assert model.events((np.zeros(RATE), RATE)) == []


@pytest.mark.parametrize(("seconds", "is_timed"), [(2, False), (3, True)])
def test_events_time_a_short_recordings_sound_only_if_they_cover_half_of_it(seconds, is_timed):
    heard_for_5_s = Window(Span(0, 10), np.array([0, 0, 0.5]), None)
    event = SimpleNamespace(start=1, end=1 + seconds, given_labels={"waves"})
    assert _is_timed_by([event], heard_for_5_s) is is_timed


def test_lasting_sounds_keep_their_times_across_parts(model, monkeypatch):
    monkeypatch.setattr(events_module, "_PART_SECONDS", 100)
    samples = np.concatenate([0.3 * sound("rain", 77, seconds=130), tape(70)])
    [event] = model.events((samples, RATE))
    assert (event.caption, event.start, event.end) == ("rain falls", 0, pytest.approx(130, abs=model.usual_seconds))
    assert [event.caption for event in model.events((samples, RATE), min_confidence=1)] == ["[unsure]"]
    assert model.labelled_events((samples, RATE), thresholds=1) == []


def test_an_event_across_two_parts_stays_one(model, monkeypatch):
    monkeypatch.setattr(events_module, "_PART_SECONDS", 40)
    found = model.events((tape(120, bell=39, dog=100), RATE))
    assert spans(found) == [("a bell rings", (39, 41)), ("a dog barks", (100, 102))]


def test_thresholds_and_the_shortest_duration_can_be_changed(model):
    def labels(*options, **expected):
        result = cli("caption", "night.wav", "--run=detector", "--events", "--labels", *options, **expected)
        return result.stderr if expected else [line.split("\t")[3] for line in result.stdout.splitlines() if line]

    samples = tape(70, dog=40)
    samples[5 * RATE : 10 * RATE] += sound("bell", 77, seconds=5)
    write(Path("night.wav"), samples)
    assert labels() == ["bell", "dog"]
    assert labels("--threshold=Bell=1") == labels("--threshold=1", "--threshold=dog=0.5") == ["dog"]
    assert labels("--min-duration=3") == ["bell"]
    assert "Did you mean 'bell'" in labels("--threshold=bel=0.5", code=1)
    assert "above 0 and up to 1" in labels("--threshold=90", code=1)
    assert "as in 0.9 or dog=0.9" in labels("--threshold=dog", code=1)
    assert "Add --events" in cli("caption", "night.wav", "--run=detector", "--threshold=0.5", code=1).stderr


def test_an_export_and_an_ensemble_of_copies_give_the_same_events(model):
    cli("export", "--run=detector", "-o", "shared")
    night = tape(70, bell=5, dog=40), RATE
    expected = [(event.start, event.end, event.labels) for event in model.events(night)]
    for other in (aacpipe.load("shared"), aacpipe.load(["detector", "shared"])):
        assert [(event.start, event.end, event.labels) for event in other.events(night)] == expected
        assert other.thresholds == model.thresholds


def test_an_ensemble_with_a_member_that_has_no_detector_uses_none(model, caplog):
    [member] = model.models
    plain = replace(member, detector=None)
    mixed, clips = Captioner([member, plain]), [model.features_of((sound(kind, 77), RATE)) for kind in ("dog", "siren")]
    assert (mixed.judge, mixed.thresholds) == (None, {})
    assert "Not every member" in caplog.text
    assert list(mixed.caption_features(clips)) == list(Captioner([plain, plain]).caption_features(clips))


def test_corrected_captions_replace_a_label_only_where_they_are_as_likely_and_cover_it():
    def is_corrected(end, captioned_logit):
        labelled = Candidate(0, 4, FIRST_LABEL, np.array([0, captioned_logit, 1.5]))
        return events_module._is_corrected(labelled, Candidate(0, end, CAPTIONED, labelled.peaks))

    assert [is_corrected(3, 2), is_corrected(1, 2), is_corrected(3, 1)] == [True, False, False]


@pytest.mark.parametrize("origin", ["detector", "shared"])
def test_corrected_captions_teach_a_new_sound_and_the_others_stay(model, origin):
    cli("export", "--run=detector", "-o", "shared")
    rows = [[write(Path(f"new/{chr(97 + seed) * 3}.wav"), sound("siren", seed)), "a siren wails"] for seed in range(8)]
    write_rows(Path("corrected.csv"), [["file_name", "caption"], *rows])
    cli(
        "run",
        "corrected.csv",
        f"--init={origin}",
        "--name=tuned",
        "--set=steps=150",
        "--set=detector_steps=100",
        "--set=learning_rate=0.01",
        "-j1",
    )
    tuned = aacpipe.load("tuned")
    assert tuned.caption((sound("siren", 77), RATE)) == "a siren wails"
    bell, siren = tuned.events((tape(70, bell=5, siren=40), RATE))
    assert spans([bell]) == [("a bell rings", (5, 7))]
    within = 0.75 if origin == "shared" else 0.5  # from an export only the last layer learns, and its times are coarser
    assert spans([siren], within) == [("a siren wails", (40, 42))]


def test_examples_name_events_and_lasting_sounds_that_the_detector_never_learned(model):
    for seed in range(5):
        write(Path(f"more/siren/{seed}.wav"), sound("siren", seed))
    cli("run", "more", "--init=detector", "-j1")
    tuned, night = aacpipe.load("detector-tuned"), (tape(70, bell=5, siren=40), RATE)
    bell, siren = tuned.labelled_events(night)
    assert (spans([bell]), siren.label) == ([("a bell rings", (5, 7))], "siren")
    assert spans([siren], 0.75) == [("a siren sounds", (40, 42))]
    assert [event.label for event in tuned.labelled_events(night, thresholds={"siren": 1})] == ["bell"]
    [lasting] = tuned.events((sound("siren", 77, seconds=60), RATE))
    assert spans([lasting]) == [("a siren sounds", (0, 60))]


@pytest.mark.parametrize("origin", ["detector", "shared"])
def test_the_phrases_in_a_corrected_label_track_stand_for_their_labels(model, origin):
    cli("export", "--run=detector", "-o", "shared")
    cli(
        "caption",
        write(Path("night/a.wav"), tape(30, bell=5, dog=20)),
        "--run=detector",
        "--events",
        "--format=audacity",
        "-o",
        "night/",
    )
    assert "a dog barks" in Path("night/a.txt").read_text()
    cli("run", "night", f"--init={origin}", "--name=tuned", "-j1", *["--set=steps=5"] * (origin == "detector"))
    tuned = aacpipe.load("tuned")
    assert (tuned.labels, [event.label for event in tuned.labelled_events("night/a.wav")]) == (
        model.labels,
        ["bell", "dog"],
    )


def test_times_are_learned_from_label_tracks_even_after_an_interrupt(here, monkeypatch):
    for number in range(4):
        bell, dog = 3 + 4 * number, 30 - 2 * number
        write(here / f"tapes/{chr(97 + number) * 3}.wav", tape(40, bell=bell, dog=dog, siren=35)).with_suffix(
            ".txt"
        ).write_text(f"{bell}\t{bell + 2}\tbell\n{dog}\t{dog + 2}\tdog\n")
    settings = [*TINY, "--set=steps=40", "--set=detector_steps=80", "--set=min_word_count=1", "--set=n_mels=32"]
    with monkeypatch.context() as patch:
        batch = TimedBatches.batch
        patch.setattr(TimedBatches, "batch", lambda *given: signal.raise_signal(signal.SIGINT) or batch(*given))
        cli("run", "tapes", "--preset=compact", "-j1", *settings, code=130)
    cli("run", "tapes", "--preset=compact", "-j1", *settings)
    found = aacpipe.load("compact").labelled_events((tape(70, dog=9, siren=30, bell=50), RATE))
    assert spans(found) == [("dog", (9, 11)), ("bell", (50, 52))]


def test_a_background_is_a_target_only_where_it_is_not_taken_out(model):
    [(kind, frames)] = model.features_of((0.2 * sound("rain", seconds=8), RATE)).items()
    bell, rain = FIRST_LABEL, FIRST_LABEL + 1
    example = Example.of(frames, [(0, 8, rain), (3, 5, bell)], rain + 1, kind.seconds_a_frame)
    *_, has_background, targets = TimedBatches([example], np.ones(1), kind).batch(np.random.default_rng(0))
    assert 0 < has_background.sum() < len(targets)
    assert targets[..., rain].mean(dim=1).tolist() == (~has_background).tolist()
    assert targets[..., bell].any(dim=1).all()


def test_a_pause_within_an_event_is_bridged_and_a_longer_one_is_not():
    logits = np.full((60, 3), -8.0)
    logits[[10, 11, 13, 14, 30], 2] = 4
    assert [one[:2] for one in candidates_in(logits, 0.5) if one.output == 2] == [(5.125, 7.375), (15.125, 15.375)]


def test_a_threshold_rises_with_false_alarms_and_falls_with_faint_hits():
    assert best_threshold(np.zeros(0), np.zeros(0, bool), 0.7) == 0.7
    assert best_threshold(np.full(30, 1.2), np.zeros(30, bool), 0.7) > 0.85
    assert best_threshold(np.full(30, 0.5), np.ones(30, bool), 0.7) < 0.5
