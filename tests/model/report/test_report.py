import base64
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from factories import (
    TINY,
    cli,
    cli_json,
    finish,
    make_clotho,
    read_rows,
    replace_text,
    report_of,
    spawn,
    write_rows,
    write_sound,
)

from aacpipe import AacpipeError
from aacpipe.model.commands import evaluate
from aacpipe.model.report import pictures, sound
from aacpipe.model.report.content import MAX_POINTS, read_curves, thinned
from aacpipe.pipeline.audio.decoding import open_audio
from aacpipe.pipeline.base.content_keys import key_of_file
from aacpipe.pipeline.features.logmel import LogMel
from aacpipe.pipeline.workspace.workspace import Workspace

RUNS = Path("artifacts/runs")


def report(*runs, **options):
    """The result, the page's content, and its media by id."""
    result = report_of(*runs, **options)
    page = Path(result["path"]).read_text(encoding="utf-8")
    content = json.loads(re.search(r'id="content">(.*?)</script>', page)[1])
    media = {key: base64.b64decode(text) for key, text in re.findall(r'id="(\w{3}-\d+)">(.*?)</script>', page)}
    return result, content, media


@pytest.fixture
def evaluated(monkeypatch):
    """The runs that the report had to decode."""
    calls, decode = [], evaluate.evaluate
    monkeypatch.setattr(evaluate, "evaluate", lambda *arguments: calls.extend(arguments[1]) or decode(*arguments))
    return calls


def test_the_page_has_the_scores_of_evaluate(trained):
    expected = cli_json("evaluate", "--run=tiny", "--per-clip=clips.csv")
    result, content, media = report(audio="auto")
    assert result.as_json() | {"bytes": 0, "notes": []} == {
        "task": "captioning",
        **{"path": str(Path("artifacts/report.html")), "runs": ["tiny"], "split": "evaluation"},
        **{"clips": 4, "embedded": 4, "linked": 0, "bytes": 0, "notes": []},
    }
    assert "1 run on 4 clips of 'evaluation'" in result.describe()
    low, high = expected["intervals"]["bleu_1"]
    assert content["runs"][0]["scores"]["bleu_1"] == {"value": expected["bleu_1"], "low": low, "high": high}
    header, *rows = read_rows(trained / "clips.csv")
    assert [(clip["name"], *clip["captions"], *clip["scores"]) for clip in content["clips"]] == [
        (row[0], row[1], pytest.approx(float(row[header.index("cider_d")]), abs=1e-4)) for row in rows
    ]
    assert content["clips"][1]["references"] == ["A bell rings.", "A bell rings in the distance."]
    assert content["runs"][0]["caveats"] == [expected["verdict"]]
    for row, clip in enumerate(content["clips"]):
        assert clip["seconds"] == pytest.approx(1 + row / 2, abs=0.05)
        assert soundfile.info(io.BytesIO(media[f"mp3-{row}"])).duration == pytest.approx(1 + row / 2, abs=0.1)
    assert str(trained) not in Path(result["path"]).read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_fresh_evaluation_needs_no_torch(trained):
    without = "import sys; sys.modules.update(dict.fromkeys(['torch', 'numba', 'librosa']))"
    assert "Wrote" in finish(spawn("report", "-j1", before=without))[0]


def test_what_is_stale_or_damaged_is_evaluated_again(trained, evaluated):
    captions = [clip["captions"] for clip in report()[1]["clips"]]
    assert evaluated == []
    replace_text(trained / "data/clotho_captions_evaluation.csv", "A dog barks.", "A hound howls.")
    assert report()[1]["clips"][0]["references"][0] == "A hound howls."
    assert evaluated == ["tiny"]

    saved = RUNS / "tiny/evaluations/evaluation.csv"
    edited = [["file_name", "caption_predicted"], *([f"e{index}.wav", "a hound howls"] for index in range(4))]
    for damage in (saved.unlink, lambda: write_rows(saved, edited)):
        damage()
        assert [clip["captions"] for clip in report()[1]["clips"]] == captions
    assert evaluated == ["tiny"] * 3


def test_which_runs_are_shown(trained):
    for name in ("other", "tiny.old-1", "no-model", "broken"):
        shutil.copytree(RUNS / "tiny", RUNS / name)
    (RUNS / "no-model/model.pt").unlink()
    (RUNS / "broken/model.pt").write_text("not a model")
    result, content, _ = report()
    assert result["runs"] == ["other", "tiny"]
    assert "'broken' is left out" in result.describe()
    assert "'broken' is left out" in content["caveats"][-1]
    with pytest.raises(AacpipeError, match="damaged"):
        report("tiny", "broken")

    shutil.copytree(RUNS / "tiny", "elsewhere/tiny")
    assert report("tiny", "elsewhere/tiny", "artifacts/runs/tiny")[0]["runs"] == ["tiny", "elsewhere/tiny"]


def test_neither_a_report_nor_an_export_holds_an_absolute_path(trained):
    rows = [["file_name", "caption", "split"]]
    for number in range(8):
        rows.append([trained / f"data/development/d{number}.wav", "a dog barks", "test" if number < 2 else "train"])
    write_rows(Path("listed/captions.csv"), rows)
    for place in ("a b", "c"):
        shutil.copytree(RUNS / "tiny", f"{place}/origin")
    cli("run", "listed", f"--init={trained}/c/origin", "--name=tuned", "--set=steps=2", "-j1")
    (RUNS / "tiny/model.pt").write_text("not a model")
    _, content, _ = report(root=trained / "artifacts", audio="none")
    assert [clip["name"] for clip in content["clips"]] == ["d0.wav", "d1.wav"]
    assert content["runs"][0]["training"]["settings"]["training.init"] == "origin"
    assert content["caveats"][-1] == "The run 'tiny' is left out."
    _, twins, _ = report(f"{trained}/a b/origin", f"{trained}/c/origin", audio="none")
    assert [run["name"] for run in twins["runs"]] == ["a b/origin", "c/origin"]
    cli("export", f"--run={trained / RUNS}/tuned", "-o", trained / "out")
    shared = [json.dumps([content, twins]).encode(), *(path.read_bytes() for path in Path("out").iterdir())]
    assert not any(trained.name.encode() in text for text in shared)


def test_a_model_without_a_record_has_scores_but_no_curves(trained):
    Path("exported").mkdir()
    shutil.copy(RUNS / "tiny/model.pt", "exported")
    _, content, _ = report("exported", "tiny")
    exported, tiny = content["runs"]
    assert (exported["name"], exported["curves"], exported["training"]) == ("exported", {}, None)
    assert exported["scores"] == tiny["scores"]
    assert [point["last"] for point in tiny["curves"]["validation_cider_d"]] == [4, 8, 12]
    assert [path.name for path in Path("exported").iterdir()] == ["model.pt"]


def test_held_out_clips_of_a_run_that_stopped_early(here):
    make_clotho(here / "data", development=20)
    cli("run", "data", "--name=early", "--device=cpu", "--max-steps=4", "--jobs=1", *TINY)
    result, content, _ = report()
    assert (result["split"], result["clips"]) == ("held-out", 2)
    *_, stopped, chosen = content["runs"][0]["caveats"]
    assert "step 4 of 12" in stopped
    assert "chose its model" in chosen
    assert "trained on the audio of 18 clips" in report(split="development")[1]["runs"][0]["caveats"][-1]


def test_mistakes_are_refused_before_the_work(trained, evaluated):
    Path("notes.html").write_text("<!doctype html>\n<p>mine")
    for output, cause in [("notes.html", "holds something else"), ("data", "is a folder"), ("notes.html/x", "write")]:
        assert cause in cli("report", "-o", output, "--split=validation", code=2).stderr
    assert Path("notes.html").read_text().endswith("mine")
    assert evaluated == []
    with pytest.raises(AacpipeError, match="Did you mean 'evaluation'"):
        report(split="evaluatoin")
    shutil.rmtree(RUNS)
    with pytest.raises(AacpipeError, match=r"No run .* has a model"):
        report()


def test_without_the_dataset_there_are_pictures_but_no_players(trained):
    shutil.rmtree("data")
    result, content, media = report(audio="auto")
    assert sorted(media) == [f"png-{row}" for row in range(4)]
    assert not any(clip["link"] for clip in content["clips"])
    assert "audio files are gone" in result.describe()


def test_spectrograms_come_from_the_audio_where_none_are_stored(trained):
    stored = report()[2]
    shutil.rmtree("artifacts/features")
    assert report()[2] == stored


def test_spectrograms_of_earlier_audio_are_not_shown(trained):
    before = report()[2]
    write_sound(trained / "data/evaluation/e0.wav", seed=99)
    clips = [("evaluation", "e0.wav"), ("evaluation", "e1.wav")]
    drawn = pictures.draw_spectrograms(Workspace().dataset(), clips, prefer=[], jobs=1)
    assert [drawn[clip].png == before[f"png-{row}"] for row, clip in enumerate(clips)] == [False, True]


def test_pictures_of_long_clips_and_large_splits_stay_small():
    frames = np.random.default_rng(0).uniform(-80, 0, (20_000, 3, 64)).astype(np.float32)
    usual, tiny = (pictures.draw(frames, LogMel(), pictures.picture_size(n)) for n in (1045, 50_000))
    assert np.frombuffer(usual.png[16:24], ">u4").tolist() == [324, 192]
    assert np.frombuffer(tiny.png[16:24], ">u4").tolist() == [81, 48]
    assert usual.seconds == pytest.approx(1857.5, abs=0.1)


def test_too_much_audio_is_linked_unless_browsers_cannot_play_it(here, monkeypatch):
    monkeypatch.setattr(sound, "EMBEDDED_MINUTES", 1.5 / 60)
    names = "a #1 50%?.wav", "b.aiff", "c.aiff"
    for seed, name in enumerate(names):
        write_sound(here / "data" / name, seed)
    write_rows(here / "data/captions.csv", [["file_name", "split", "caption"], *([n, "test", "A tone"] for n in names)])
    wav, first, second = clips = [("test", name) for name in names]

    def gather(choice):
        dataset, seconds = Workspace().dataset([here / "data"]), dict.fromkeys(clips, 1.0)
        return sound.gather_sound(dataset, seconds, choice, page=here / "out/page.html", jobs=1)

    auto = gather("auto")
    assert list(auto.mp3) == [first]
    assert auto.links == {wav: "./../data/a%20%231%2050%25%3F.wav", second: "./../data/c.aiff"}
    assert "--audio embed" in auto.notes[-1]
    assert list(gather("link").links) == clips
    assert (gather("none").links, gather("none").mp3) == ({}, {})
    (here / "data/c.aiff").write_bytes(b"")
    assert list(gather("embed").mp3) == [wav, first]
    assert gather("embed").silences == {second: "the file is empty"}


@pytest.mark.parametrize(("seconds", "rate", "channels"), [(20, 8000, 1), (2, 96_000, 6), (1 / 48_000, 48_000, 1)])
def test_any_recording_makes_a_small_mp3(tmp_path, monkeypatch, seconds, rate, channels):
    monkeypatch.setattr(sound, "LONGEST_SECONDS", 2)
    with open_audio(write_sound(tmp_path / "a.wav", seconds=seconds, rate=rate, channels=channels)) as audio:
        encoded = sound.encode_mp3(audio)
    assert soundfile.info(io.BytesIO(encoded)).duration == pytest.approx(min(seconds, 2), abs=0.15)
    assert 0 < len(encoded) < 9000


def test_a_recording_is_encoded_once(tmp_path, monkeypatch):
    def mp3(cache):
        return sound.cached_mp3s(cache, {path: key_of_file(path)}, 1)[path].result

    monkeypatch.setattr(sound, "LONGEST_SECONDS", 1)
    path, cache = tmp_path / "a.wav", tmp_path / "cache"
    first, second = (write_sound(path, seed, seconds=2) and mp3(cache) for seed in (0, 1))
    assert first != second == mp3(path / "not a folder")
    monkeypatch.setattr(sound, "encode_mp3", None)
    assert mp3(cache) == second


def test_curves_take_any_metric_and_stay_short(tmp_path):
    lines = [json.dumps({"step": step, "novel_loss": step / 2, "note": "text"}) for step in range(1, 1001)]
    lines += ['{"step": 1000, "validation_x": NaN, "validation_y": 0.5}', "7", '{"step": 10']
    (tmp_path / "metrics.jsonl").write_text("\n".join(lines))
    curves = read_curves(tmp_path / "metrics.jsonl")
    assert curves.keys() == {"novel_loss", "validation_y"}
    points = thinned(curves["novel_loss"])
    assert len(points) == MAX_POINTS
    assert (points[0], points[-1]) == (
        {"first": 1, "last": 5, "value": 1.5},
        {"first": 996, "last": 1000, "value": 499},
    )
