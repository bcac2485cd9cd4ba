import os
import signal
import time
import tracemalloc

import numpy as np
import pytest
import soundfile
from factories import TINY, cli, cli_json, counts, write_rows, write_sound

import aacpipe
from aacpipe.model.config.settings import Config
from aacpipe.model.training.data import TrainingData
from aacpipe.pipeline.audio import stretches
from aacpipe.pipeline.audio.decoding import open_audio
from aacpipe.pipeline.base.workers import CRASHES
from aacpipe.pipeline.corpora.corpus import Item
from aacpipe.pipeline.corpora.holding_out import for_validation
from aacpipe.pipeline.corpora.times import Span, Stretch
from aacpipe.pipeline.workspace.workspace import Workspace

HEADER = ["file_name", "start", "end", "caption"]


def describe(here, spans, name="tape.wav"):
    return write_rows(here / "data/rows.csv", [HEADER, *([name, *span, "A dog barks"] for span in spans)]).parent


@pytest.mark.parametrize(
    ("name", "rate", "channels"), [("tape.wav", 44_100, 2), ("tape.flac", 22_050, 1), ("tape.mp3", 48_000, 1)]
)
def test_a_stretch_has_the_features_of_the_file_cut_out_and_its_tape_is_decoded_once(
    here, monkeypatch, name, rate, channels
):
    tape = write_sound(here / "data" / name, seconds=30, rate=rate, channels=channels)
    spans = [(20, 30), (0, 29), (5.9, 6.1), (5.9, 13), (0.123, 1), (14, 14.01)]
    opened = []
    monkeypatch.setattr(stretches, "open_audio", lambda path: opened.append(path) or open_audio(path))
    monkeypatch.setattr(stretches, "_BLOCKS_IN_MEMORY", 2)
    assert (counts(describe(here, spans, name), "-j1"), opened) == ((6, 0, 0, 0), [tape])
    with open_audio(tape) as audio:
        samples = np.concatenate(list(audio.channel_blocks))
    for start, end in spans:
        soundfile.write("cut.wav", samples[round(start * rate) : round(end * rate)], rate, "FLOAT")
        stored = aacpipe.open_features()["train", f"{name}@{start}-{end}"]
        np.testing.assert_allclose(stored, aacpipe.audio_features("cut.wav"), atol=0.01)
    assert counts(describe(here, [*spans[:-1], (14, 15)], name), "-j1") == (1, 5, 0, 0)
    tape.unlink()
    assert counts() == (0, 6, 0, 0)


def test_memory_does_not_grow_with_a_long_overlap(here, monkeypatch):
    monkeypatch.setattr(stretches, "_BLOCKS_IN_MEMORY", 2)
    tape = write_sound(here / "tape.wav", seconds=600, rate=8000)
    sources = [Stretch(tape, Span(*span)) for span in ((0, 600), (1, 599))]
    tracemalloc.start()
    outcomes = list(stretches.for_each_recording(lambda audio: sum(map(len, audio.blocks)), sources, 1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [each.result for each in outcomes] == [600 * 8000, 598 * 8000]
    assert peak < 600 * 8000 * 4 / 5


def overlapping(tape, count):
    return [Stretch(tape, Span(number / count, 2)) for number in range(count)]


def test_memory_does_not_grow_with_the_number_of_stretches(here):
    sources = overlapping(write_sound(here / "tape.wav", seconds=2), 200)
    tracemalloc.start()
    total = sum(each.result.nbytes for each in stretches.for_each_recording(lambda _: np.ones(10**5), sources, 1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < total / 20


def test_an_interrupt_in_a_tape_keeps_its_finished_stretches(here, monkeypatch):
    write_sound(here / "data/tape.wav", seconds=4)
    data, cut = describe(here, [(number / 10, 4) for number in range(10)]), stretches._Reel.cut

    def interrupted(reel, stretch, next_start):
        if stretch.span.start == 0.7:
            raise KeyboardInterrupt
        return cut(reel, stretch, next_start)

    with monkeypatch.context() as patch:
        patch.setattr(stretches._Reel, "cut", interrupted)
        cli("extract", data, "-j1", code=130)
    assert counts(data, "-j1") == (3, 7, 0, 0)


def test_the_stretches_after_a_change_to_their_tape_fail(here):
    sources = overlapping(tape := write_sound(here / "tape.wav", seconds=2), 3)
    outcomes = stretches.for_each_recording(lambda _: 0, sources, 1)
    assert next(outcomes).result == 0
    write_sound(tape, seconds=3)
    assert [each.problem for each in outcomes] == ["it changed while it was being read"] * 2


@pytest.mark.slow
def test_a_worker_sends_stretches_ahead_so_that_its_death_costs_only_the_rest(here):
    sources, received = overlapping(write_sound(here / "tape.wav", seconds=2), 4), here / "received"

    def work(audio):
        if audio.origin.endswith("@0.25-2") and not received.exists():
            time.sleep(0.6)  # after which the worker sends what it has
        if audio.origin.endswith("@0.5-2"):
            for _ in range(6000):
                time.sleep(0 if received.exists() else 0.01)
            os.kill(os.getpid(), signal.SIGKILL)
        return sum(map(len, audio.blocks))

    outcomes = []
    for outcome in stretches.for_each_recording(work, sources, 2, wary=True):
        outcomes.append(outcome)
        if outcome.path == sources[1]:
            received.touch()
    assert [each.path for each in outcomes] == sources
    assert [each.result or each.problem for each in outcomes] == [44_100, 38_588, CRASHES, CRASHES]


def test_times_that_are_reversed_or_past_the_end_are_findings(here):
    write_sound(here / "data/tape.wav", seconds=4)
    data = describe(here, [(0, 4.02), (3, 1), (3, 6), (5, 6)])
    findings = cli_json("check", data, code=1)["findings"]
    assert [(each["kind"], each["detail"].split(",")[0]) for each in findings] == [
        ("bad times", "it ends past the end of the recording"),
        ("bad times", "it starts past the end of the recording"),
        ("bad times", "it ends at 1 s"),
    ]
    result = cli("extract", "data", code=1)
    assert "2 extracted, 0 reused, 0 missing, 1 failed" in result.stdout
    assert all(words in result.stderr for words in ("line 3: it ends at 1 s", "@3-6: it ends past", "--whole-files"))


def test_the_stretches_before_the_damage_in_a_tape_are_kept(here):
    tape = write_sound(here / "data/tape.flac", seconds=30)
    tape.write_bytes(tape.read_bytes()[: tape.stat().st_size // 2])
    assert counts(describe(here, [(0, 2), (20, 22), (25, 26)], "tape.flac"), code=1) == (1, 0, 0, 2)


def test_a_tape_in_two_splits_is_a_finding(here):
    write_sound(here / "data/tape.wav", seconds=4)
    write_rows(
        here / "data/rows.csv",
        [[*HEADER, "split"], ["tape.wav", 0, 1, "Rain", "train"], ["tape.wav", 2, 3, "Rain", "test"]],
    )
    assert [each["kind"] for each in cli_json("check", "data")["findings"]] == ["shared recording"]


@pytest.mark.parametrize(("sizes", "held_out"), [([20, 15, 8], 8), ([3] * 30, 9), ([30, 20], 20), ([40], 0)])
def test_a_tape_is_on_one_side_of_the_hold_out(sizes, held_out):
    clips = [("train", f"tape{tape}.wav@{n}-{n + 1}") for tape, size in enumerate(sizes) for n in range(size)]
    chosen = {clips[at] for at in for_validation([Item(*clip, None) for clip in clips], [""] * len(clips), 96)}
    sides = set(clips) - chosen, chosen
    assert list(map(len, sides)) == [len(clips) - held_out, held_out]
    assert not set.intersection(*({name.partition("@")[0] for _, name in side} for side in sides))


@pytest.mark.slow
def test_one_tape_trains_and_says_that_nothing_is_held_out(here):
    write_sound(here / "data/tape.wav", seconds=12)
    result = cli("run", describe(here, [(n, n + 1) for n in range(12)]), *TINY)
    assert "12 clips for training" in result.stderr
    assert "only one recording" in result.stderr
    assert "(best)" not in result.stderr
    assert cli_json("score", "artifacts/runs/model1/evaluations/train.csv", "data/rows.csv")["clips"] == 12


def test_so_it_is_when_two_datasets_label_the_same_tapes(here):
    for seed, tape in enumerate("abcde"):
        write_sound(here / f"{tape}.wav", seed, seconds=3)
    for table, start in (("birds.csv", 0), ("cars.csv", 1)):
        write_rows(here / table, [HEADER, *([f"{tape}.wav", start, 2, "A dog barks"] for tape in "abcde")])
    cli("extract", "birds.csv", "cars.csv", "-j1")
    cli("build-vocab")
    data = TrainingData.read(Workspace().dataset(), Config())
    taught, held_out = ({name.split("/")[1][0] for _, name in side} for side in (data.training, data.validation))
    assert (len(taught), len(held_out), len(taught | held_out)) == (4, 1, 5)
