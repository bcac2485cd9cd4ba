import shutil
from pathlib import Path

import numpy as np
import pytest
from factories import cli, cli_json, read_rows
from listener import RATE, sound, write

import aacpipe
from aacpipe.model.adapting.calibration import platt_scaling

CAPTION = ["caption", "new", "--run=listener"]


@pytest.fixture
def new(listener):
    for kind in ("bell", "dog", "siren"):
        write(Path(f"new/{kind}.wav"), sound(kind, 99))


def test_known_sounds_are_surer_than_an_unknown_one(listener):
    known = listener.describe([(sound(kind, seed), RATE) for kind in ("bell", "dog", "rain") for seed in (98, 99)])
    unknown = listener.describe([(sound("siren", seed), RATE) for seed in range(3)])
    assert 0 <= max(each.confidence for each in unknown) < min(each.confidence for each in known) <= 1
    assert np.mean([each.confidence for each in known]) > 0.8  # all of validation is right


def test_the_fitted_chances_are_the_shares_that_are_right():
    random = np.random.default_rng(0)
    scores = random.normal(size=5000)
    right = random.random(5000) < 1 / (1 + np.exp(0.5 - 2 * scores))
    assert platt_scaling(scores, right) == pytest.approx((2, -0.5), abs=0.15)


def test_it_goes_into_each_format_and_only_when_asked_for(new):
    result = cli_json(*CAPTION, "--confidence")
    assert result["calibrated"]
    assert cli_json(*CAPTION) == {"captions": result["captions"], "failed": {}}
    bell = result["confidence"]["bell.wav"]
    assert cli(*CAPTION, "--confidence").stdout.startswith(f"bell.wav\ta bell rings\t{bell:.2f}\n")
    cli(*CAPTION, "--least-sure-first", "-o", "sorted.csv")
    header, *rows = read_rows(Path("sorted.csv"))
    assert header == ["file_name", "caption_predicted", "confidence"]
    assert [row[0] for row in rows] == sorted(result["confidence"], key=result["confidence"].get)


def test_a_threshold_writes_unsure(new):
    threshold = cli_json(*CAPTION, "--confidence")["confidence"]["siren.wav"] + 0.001
    said = cli_json(*CAPTION, f"--min-confidence={threshold}")["captions"]
    assert said == {"bell.wav": "a bell rings", "dog.wav": "a dog barks", "siren.wav": "[unsure]"}
    assert "0 to 1" in cli(*CAPTION, "--min-confidence=nan", code=1).stderr


def test_it_travels_in_an_export(new):
    before = cli_json(*CAPTION, "--confidence")
    cli("export", "--run=listener", "-o", "exported")
    shutil.rmtree("artifacts")
    assert cli_json("caption", "new", "--run=exported", "--confidence") == before


def test_it_does_not_depend_on_the_other_clips(listener):
    clips = [(sound("dog", seconds=1), RATE), (sound("siren", seconds=5), RATE)]
    together = [each.confidence for each in listener.describe(clips)]
    assert together == pytest.approx([listener.describe(clip).confidence for clip in clips], abs=1e-4)


@pytest.mark.parametrize("run", ["released", "compact"])
def test_a_model_of_an_earlier_release_gets_an_uncalibrated_value_and_says_so(here, run):
    shutil.copytree(Path(__file__).parents[2] / "released/format-3", "artifacts")
    arguments = "caption", write(Path("a.wav"), sound("dog")), f"--run={run}", "--confidence"
    assert "not calibrated" in cli(*arguments).stderr
    result = cli_json(*arguments)
    assert not result["calibrated"]
    assert 0 < result["confidence"]["a.wav"] < 1
    assert aacpipe.load(run).events((sound("dog"), RATE))[0].confidence < 1
