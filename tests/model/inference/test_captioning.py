import shutil
import sys
import zipfile
from pathlib import Path

import pytest
import soundfile
import torch
from factories import TINY, cli, cli_json, read_rows, replace_text, states, write_rows, write_sound

import aacpipe
from aacpipe.model.commands.caption_formats import CaptionRequest, Captions
from aacpipe.model.inference.descriptions import Alternative, Segment
from aacpipe.pipeline.base.outputs import Output
from aacpipe.pipeline.corpora.columns import TableOptions
from aacpipe.pipeline.corpora.reading import read_corpus
from aacpipe.pipeline.tables.formats import write_table

MODEL = Path("artifacts/runs/tiny/model.pt")
CLIPS = [f"data/evaluation/e{index}.wav" for index in range(4)]


def make_sensitive(run):
    """After a few steps a model says the same of every clip. With large random weights it tells them apart."""
    path, generator = Path("artifacts/runs", run, "model.pt"), torch.Generator().manual_seed(0)
    content = torch.load(path)
    for name, weights in content["weights"].items():
        if weights.ndim > 1 and "feature_" not in name:
            weights.normal_(0, 3 / weights[0].numel() ** 0.5, generator=generator)
        elif "bias" in name:
            weights.zero_()
    torch.save(content, path)
    assert len(set(aacpipe.load(run).caption(CLIPS))) >= 3


def test_files_samples_lists_and_stored_features_all_get_the_same_captions(trained):
    make_sensitive("tiny")
    captioner = aacpipe.load("tiny")
    captions = captioner.caption(CLIPS)
    assert captions == [captioner.caption(Path(clip)) for clip in CLIPS]
    assert captions == captioner.caption([soundfile.read(clip) for clip in CLIPS])
    assert captions[0] == captioner.caption(soundfile.read(CLIPS[0])) == captioner.caption(*soundfile.read(CLIPS[0]))
    assert captioner.caption([]) == []
    cli("evaluate", "--run=tiny", "-o", "stored.csv")
    cli("caption", "data/evaluation", "--run=tiny", "-o", "fresh.csv")
    expected = [
        ["file_name", "caption_predicted"],
        *([Path(c).name, text] for c, text in zip(CLIPS, captions, strict=True)),
    ]
    assert read_rows(Path("stored.csv")) == read_rows(Path("fresh.csv")) == expected


def test_the_model_file_alone_is_enough(trained):
    expected = cli("caption", CLIPS[0], "--run=tiny").stdout
    shutil.copy(MODEL, "alone.pt")
    shutil.copy(CLIPS[0], "e0.wav")
    shutil.rmtree("artifacts")
    shutil.rmtree("data")
    assert cli("caption", "e0.wav", "--run=alone.pt").stdout == expected
    assert not Path("artifacts").exists()


def test_a_bad_file_fails_alone(trained):
    Path("data/evaluation/e1.wav").write_bytes(b"")
    result = cli_json("caption", "data/evaluation", "--run=tiny", code=1)
    assert list(result["captions"]) == ["e0.wav", "e2.wav", "e3.wav"]
    assert result["failed"] == {"e1.wav": "the file is empty"}


def test_files_of_the_same_name_go_by_path(trained):
    paths = [write_sound(Path(folder, "x.wav")) for folder in "ab"]
    assert list(cli_json("caption", *paths, "--run=tiny")["captions"]) == ["a/x.wav", "b/x.wav"]


def test_evaluate_agrees_with_score_and_shows_the_deaf_systems(trained):
    evaluated = cli_json("evaluate", "--run=tiny", "-o", "out.csv", "--per-clip", "each.csv")
    scored = cli_json("score", "out.csv", "data/clotho_captions_evaluation.csv")
    assert {"bleu_1", "bleu_4", "rouge_l", "cider_d"} < scored.keys()
    assert scored.items() <= evaluated.items()
    assert evaluated["baselines"].keys() == {"constant", "shuffled"}
    assert len(read_rows(Path("each.csv"))) == 5
    assert cli_json("compare", "out.csv", "out.csv", "data/clotho_captions_evaluation.csv")["cider_d"]["p_value"] == 1


ODD_NAMES = [
    "=SUM(1,2).wav",
    "'=SUM(1,2).wav",
    "'tis.wav",
    "-abc_30.wav",
    *(f"a{each}b.wav" for each in "\t\n\r\udce9"),
]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_odd_names_break_no_row_run_no_formula_and_are_found_again(trained):
    for name in ODD_NAMES:
        write_sound(Path("odd/new.wav")).rename(Path("odd", name))
    for command, tabs in ((["caption"], 1), (["predict"], 1), (["search", "dog"], 3)):
        lines = cli(*command, "odd", "--run=tiny", "-j1").stdout.splitlines()
        assert [line.count("\t") for line in lines] == [tabs] * len({line.split("\t")[0] for line in lines})
        assert len(lines) == len(ODD_NAMES)
    cli("caption", "odd", "--run=tiny", "-j1", "--format=text", "-o", "out.txt")
    assert [line.split("\t")[0] for line in Path("out.txt").read_text().splitlines()] == [
        *("''=SUM(1,2).wav", "'tis.wav", "-abc_30.wav", "'=SUM(1,2).wav"),
        *(r"a\x{09}b.wav", r"a\x{0a}b.wav", r"a\x{0d}b.wav", r"a\udce9b.wav"),
    ]
    for table in (Path("out.csv"), Path("out.tsv")):
        cli("caption", "odd", "--run=tiny", "-j1", "-o", table)
        items = read_corpus(table, TableOptions(audio_dir="odd")).items
        assert {item.name: item.source.name for item in items} == {name: name for name in ODD_NAMES}
        assert aacpipe.score(table, dict.fromkeys(ODD_NAMES, "a dog barks"))["clips"] == len(ODD_NAMES)


@pytest.mark.skipif(sys.platform == "win32", reason="it refuses such names")
def test_a_name_is_found_though_its_windows_line_end_is_read_as_a_line_feed(here):
    sound = write_sound(here / "a\r\nb.wav")
    write_table(here / "out.csv", ["file_name", "caption_predicted"], [[sound.name, "a dog"]])
    assert read_corpus(here / "out.csv").items[0].source == sound
    assert aacpipe.score("out.csv", {sound.name: "a dog"})["clips"] == 1


def test_saved_predictions_are_guarded_and_earlier_unguarded_ones_stay_fresh(trained):
    Path("data/evaluation/e0.wav").rename("data/evaluation/=e0.wav")
    for table in Path("data").glob("*_evaluation.csv"):
        replace_text(table, "e0.wav", "=e0.wav")
    cli("run", "data", "--name=tiny")
    saved = Path("artifacts/runs/tiny/evaluations/evaluation.csv")
    replace_text(saved, "'=e0.wav", "=e0.wav")
    assert set(states().values()) == {"fresh"}
    cli("evaluate", "--run=tiny")
    assert (read_rows(saved)[1][0], list(saved.parent.glob("*.old-*"))) == ("'=e0.wav", [])


def test_a_label_track_is_guarded_and_read_back(here):
    write_sound(here / "tapes/dawn.wav")
    request = CaptionRequest.of(Output(here / "tapes/dawn.txt", "captions"), "audacity", True, None, 0)
    segment = Segment([Alternative("=dog barks", 1)], {}, start=0, end=1)
    request.output.write(Captions({"dawn.wav": [segment]}, {}, request).as_bytes(request.output.path))
    assert request.output.path.read_text() == "0.000000\t1.000000\t'=dog barks\n"
    assert read_corpus(here / "tapes").items[0].labels == ("=dog barks",)


def test_a_split_without_captions_gives_a_submission_file(trained):
    write_sound(trained / "data/test/test_0001.wav")
    write_rows(trained / "data/clotho_metadata_test.csv", [["file_name"], ["test_0001.wav"]])
    cli("extract")
    assert "no captions to score" in cli("evaluate", "--run=tiny", "--split=test", "-o", "dcase.csv").stdout
    assert [row[0] for row in read_rows(Path("dcase.csv"))] == ["file_name", "test_0001.wav"]


def test_an_ensemble_may_mix_networks_features_and_orders_of_one_vocabulary(trained):
    replace_text(Path("data/clotho_captions_development.csv"), "A dog barks.", "A dog barks" + " rings" * 30)
    cli("run", "data", "--preset=model3-single", "--name=other", "--set=n_mels=16", *TINY, "--set=frames=8")
    ours, theirs = (torch.load(f"artifacts/runs/{run}/model.pt")["words"] for run in ("tiny", "other"))
    assert ours != theirs
    make_sensitive("tiny")
    ensemble = aacpipe.load(["tiny", "other"]).caption(CLIPS)
    assert aacpipe.load("tiny").caption(CLIPS) != ensemble != aacpipe.load("other").caption(CLIPS)
    assert ensemble == aacpipe.load(["other", "tiny"]).caption(CLIPS)
    assert aacpipe.load(["other", "other"]).caption(CLIPS) == aacpipe.load("other").caption(CLIPS)
    cli("evaluate", "--run=tiny", "--run=other", "-o", "both.csv")
    assert [row[1] for row in read_rows(Path("both.csv"))[1:]] == ensemble


def test_an_ensemble_of_different_vocabularies_is_refused(trained):
    cli("run", "data", "--name=fewer", "--set=min_word_count=30", *TINY)
    assert "vocabularies differ" in cli("caption", CLIPS[0], "--run=tiny", "--run=fewer", code=1).stderr


class Mischief:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_loading_a_checkpoint_cannot_run_code(here):
    torch.save({"format_version": 1, "config": Mischief()}, "foreign.pt")
    with pytest.raises(aacpipe.AacpipeError, match="could run code"):
        aacpipe.load("foreign.pt")
    assert not Path("ran").exists()


def test_a_checkpoint_whose_tensors_were_on_a_gpu_loads_on_the_cpu(trained):
    make_sensitive("tiny")
    with zipfile.ZipFile(MODEL) as original, zipfile.ZipFile("gpu.pt", "w") as relabelled:
        for name in original.namelist():
            content = original.read(name)
            if name.endswith("data.pkl"):
                assert b"X\x03\0\0\0cpu" in content
                content = content.replace(b"X\x03\0\0\0cpu", b"X\x06\0\0\0cuda:7")
            relabelled.writestr(name, content)
    assert aacpipe.load("gpu.pt", device="cpu").caption(CLIPS) == aacpipe.load("tiny", device="cpu").caption(CLIPS)


def test_one_flipped_bit_in_the_weights_is_noticed(trained):
    content = bytearray(MODEL.read_bytes())
    content[content.index(torch.load(MODEL)["weights"]["output.weight"].numpy().tobytes())] ^= 1
    MODEL.write_bytes(content)
    with pytest.raises(aacpipe.AacpipeError, match="damaged"):
        aacpipe.load("tiny")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"caption {CLIPS[0]} --run tinny", "Did you mean 'tiny'"),
        (f"caption {CLIPS[0]} --run artifacts/runs/tiny/run.json", "not an aacpipe checkpoint"),
        (f"caption {CLIPS[0]} --run tiny --set beem=1", "Did you mean 'beam'"),
        ("caption artifacts --run tiny", "holds no audio"),
        ("evaluate --run tiny --split evalution", "Did you mean 'evaluation'"),
    ],
)
def test_mistakes_are_explained(trained, command, message):
    assert message in cli(*command.split(), code=1).stderr


def test_evaluating_a_run_from_elsewhere_leaves_its_folder_alone(trained):
    theirs = shutil.copytree(MODEL.parent, trained / "theirs/tiny", ignore=shutil.ignore_patterns("evaluations"))
    assert cli_json("evaluate", "--run", theirs)["predictions"] is None
    assert not (theirs / "evaluations").exists()


def test_an_output_that_cannot_be_written_is_refused_at_once(trained):
    assert "not a folder" in cli("caption", CLIPS[0], "--run=tiny", "-o", f"{CLIPS[0]}/out.csv", code=2).stderr


@pytest.mark.parametrize(
    "command",
    [
        f"caption --run tiny -o {CLIPS[0]} {CLIPS[1]}",
        "evaluate --run tiny -o data/clotho_captions_evaluation.csv",
        "check data -o data/clotho_captions_evaluation.csv",
        "score earlier.csv data/clotho_captions_evaluation.csv --per-clip earlier.csv",
    ],
)
def test_an_output_replaces_only_an_earlier_one_of_its_kind(trained, command):
    for _ in range(2):
        cli("evaluate", "--run=tiny", "-o", "earlier.csv")
    assert "holds something else" in cli(*command.split(), code=2).stderr


def test_copies_of_training_audio_in_the_test_split_are_warned_of(trained):
    assert "too high" not in cli("evaluate", "--run=tiny").stderr
    shutil.copy("data/development/d0.wav", CLIPS[0])
    cli("extract")
    assert "trained on the audio of 1 clip" in cli("evaluate", "--run=tiny").stderr
