"""Captioning a folder that grows: a file for each recording, one table for all, Raven's tables and clock times."""

import json
import shutil
from pathlib import Path

import pytest
from factories import cli, cli_json, read_rows, replace_text
from listener import sound, tape, write

from aacpipe.model.commands import caption_folder
from aacpipe.model.listening import events
from aacpipe.pipeline.corpora.columns import TableOptions
from aacpipe.pipeline.corpora.reading import read_corpus
from aacpipe.pipeline.corpora.times import clock_time

MONDAY, TUESDAY = "20240517_235955.WAV", "20240518_053000.WAV"


@pytest.fixture
def night(listener):
    write(Path("night", MONDAY), tape(16, dog=8))
    write(Path("night", TUESDAY), tape(12, bell=3))


def caption(*arguments, code=0):
    return cli_json("caption", *arguments, "--run=listener", "-j1", code=code)


def written(*options, code=0):
    return [Path(file).name for file in caption("night", "--events", "-o", "out/", *options, code=code)["written"]]


def test_only_what_has_changed_is_done_again(night):
    both = ["20240517_235955.csv", "20240518_053000.csv"]
    assert (written(), written()) == (both, [])
    write(Path("night/later/a.wav"), tape(9, rain=2))
    assert written() == ["a.csv"]
    assert read_rows(Path("out/later/a.csv"))[1][::3] == ["later/a.wav", "rain falls"]
    shutil.rmtree("night/later")
    write(Path("night", MONDAY), tape(16, bell=8))
    assert written() == both[:1]
    assert "a dog barks" in Path(f"out/.aacpipe/replaced/{both[0]}.old-1").read_text()
    Path("out", both[1]).unlink()
    assert written() == both[1:]
    assert written("--min-duration=1") == written("--min-duration=1", "--set=beam=1") == both
    cli("train", "--name=listener", "--restart", "--max-steps=1")
    assert written("--min-duration=1", "--set=beam=1") == both
    Path("night").rename("moved")
    assert caption("moved", "--events", "-o", "out", "--min-duration=1", "--set=beam=1")["unchanged"] == 2


@pytest.mark.parametrize("format", ["text", "json", "csv", "srt", "vtt", "audacity", "raven"])
def test_a_file_of_the_folder_is_what_one_recording_gives(night, format):
    first, _ = written(f"--format={format}")
    caption(Path("night", MONDAY), "--events", f"--format={format}", "-o", "alone")
    assert Path("out", first).read_text() == Path("alone").read_text()
    assert "dog" in Path("alone").read_text()


@pytest.mark.parametrize(("module", "name"), [(events, "find_events"), (caption_folder, "publish")])
def test_an_interruption_costs_only_the_recording_in_hand(night, monkeypatch, module, name):
    written("--min-duration=9")
    real, calls = getattr(module, name), []

    def interrupted(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(module, name, interrupted)
    cli("caption", "night", "--events", "-o", "out/", "--run=listener", code=130)
    assert written() == ["20240518_053000.csv"]


def test_no_file_that_was_edited_or_is_of_something_else_is_replaced(night):
    written()
    replace_text(edited := Path("out/20240517_235955.csv"), "a dog barks", "a fox barks")
    assert written() == []
    assert written("--min-duration=1", code=1) == ["20240518_053000.csv"]
    write(Path("night/notes.wav"), tape(3))
    Path("out/notes.csv").write_text("mine")
    assert "no record" in caption("night", "--events", "-o", "out/", code=1)["failed"]["notes.wav"]
    write(Path("pond", TUESDAY), tape(12, rain=3))
    assert "another recording" in caption("pond", "--events", "-o", "out/", code=1)["failed"][TUESDAY]
    assert ("fox" in edited.read_text(), Path("out/notes.csv").read_text()) == (True, "mine")
    assert written("--force") == [edited.name, "notes.csv"]
    Path("out/notes.csv").write_text("mine")  # as from a backup
    assert (written(), Path("out/notes.csv").read_text()) == ([], "mine")


def test_each_recording_gets_its_own_file_within_the_folder(listener, here):
    for name in ("a/x.wav", "a/x.flac", "b/x.wav"):
        write(here / name, sound("dog"))
    assert caption("a", "-o", "one/")["written"] == ["one/x.flac.csv", "one/x.wav.csv"]
    files = caption(here / "a/x.wav", f"../{here.name}/b/x.wav", "-o", "two/")["written"]
    assert len({file for file in files if Path(file).resolve().is_relative_to(here / "two")}) == 2
    write(here / "b/x.flac", sound("dog"))
    assert caption("b/x.wav", "-o", "three/")["written"] == ["three/x.csv"]
    assert caption("b", "-o", "three/")["written"] == ["three/x.flac.csv"]
    assert caption(".", "-o", "four/")["failed"] == {}
    assert caption("b", "-o", "four/")["unchanged"] == 2
    assert "A pipe" in caption("-", "-o", "two/", code=1)["error"]


@pytest.mark.parametrize("options", [["--events"], ["--events", "--labels"], ["--labels", "--least-sure-first"]])
def test_a_table_that_is_added_to_is_the_table_of_all(night, options):
    write(Path("night/undated.wav"), sound("rain"))
    caption("night", *options, "-o", "whole.csv")
    for name in ("undated.wav", TUESDAY, MONDAY, TUESDAY):
        caption(Path("night", name), *options, "-o", "all.csv")
    assert Path("all.csv").read_text() == Path("whole.csv").read_text()
    Path("night", MONDAY).write_text("")
    caption("night", *options, "-o", "all.csv", code=1)
    assert Path("all.csv").read_text() == Path("whole.csv").read_text()
    caption(Path("night", TUESDAY), *options, "-o", "all.csv", "--force")
    assert {row[0] for row in read_rows(Path("all.csv"))[1:]} == {TUESDAY}


def test_a_recording_under_another_name_is_not_listed_twice(night):
    caption("night", "-o", "all.csv")
    write(Path("night/new/a.wav"), sound("dog"))
    for place in ("night/new", "night", "night/new"):
        caption(place, "-o", "all.csv")
    assert [row[0] for row in read_rows(Path("all.csv"))[1:]] == [MONDAY, TUESDAY, "new/a.wav"]
    write(Path("night/new/a.wav"), sound("rain"))
    caption("night", "-o", "all.csv")
    assert [read_rows(Path(name))[-1][1] for name in ("all.csv.old-1", "all.csv")] == ["a dog barks", "rain falls"]


def test_a_folder_of_results_is_no_dataset_of_its_audios_folders(listener):
    for place in ("pond", "wood"):
        write(Path("night", place, "a.wav"), sound("dog"))
    caption("night", "-o", "out/")
    assert "such as" in cli_json("run", "out", "--audio-dir=night", "--init=listener", code=1)["error"]


@pytest.mark.parametrize(
    ("file", "later", "message"),
    [
        ("all.json", [Path("night", MONDAY)], "holds 1 other recording"),
        ("all.txt", [Path("night", MONDAY)], "holds 1 other recording"),
        ("all.csv", [Path("night", MONDAY), "--confidence"], "with the same columns"),
        ("all.csv", ["pond"], f"is of another {TUESDAY}"),
    ],
)
def test_a_file_that_would_lose_rows_is_refused(night, file, later, message):
    write(Path("pond", TUESDAY), tape(12, rain=3))
    caption("night", "-o", file)
    before = Path(file).read_text()
    assert message in caption(*later, "-o", file, code=1)["error"]
    assert Path(file).read_text() == before


@pytest.mark.parametrize("output", ["out/", "out/all.txt"])
def test_a_selection_table_reads_back(night, output):
    found = caption("night", "--events", "--labels")["segments"]
    caption("night", "--format=raven", "-o", output)
    items = read_corpus(Path("out"), TableOptions(audio_dir=str(Path("night").absolute()))).items
    times = [(item.source.path.name, *item.source.span, *item.labels) for item in items]
    assert times == [
        (name, event["start"], pytest.approx(event["end"], abs=0.002), event["label"])
        for name in (MONDAY, TUESDAY)
        for event in found[name]
    ]


def test_a_corrected_selection_counts_however_low_its_confidence(night):
    caption("night", "--format=raven", "-o", "night/all.txt")
    header, dog, bell = (line.split("\t") for line in Path("night/all.txt").read_text().splitlines())
    dog[header.index("Label") : -1] = "fox", "0.02"
    Path("night/all.txt").write_text("".join("\t".join(row) + "\n" for row in (header, dog, bell)))
    assert [item.labels for item in read_corpus(Path("night")).items] == [("fox",), ("bell",)]


def test_a_selection_table_counts_on_through_its_files_and_gives_no_confidence_for_unsure(night):
    text = cli("caption", "night", "--format=raven", "--run=listener").stdout
    header, *rows = (line.split("\t") for line in text.splitlines())
    dog, bell = (dict(zip(header, row, strict=True)) for row in rows)
    assert (dog["Label"], bell["Selection"], bell["Begin File"]) == ("dog", "2", TUESDAY)
    assert float(bell["Begin Time (s)"]) == pytest.approx(16 + float(bell["File Offset (s)"]))
    assert 0.5 < float(bell["Confidence"]) <= 1
    assert dog["Begin Date Time"].startswith("2024-05-18 00:00:0")
    assert "\t[unsure]\t\t" in cli("caption", "night", "--format=raven", "--min-confidence=1", "--run=listener").stdout


def test_tables_have_the_clock_time_which_is_no_correction(night):
    caption("night", "--events", "-o", "all.csv")
    header, monday, _ = read_rows(Path("all.csv"))
    assert (header[-1], monday[-1]) == ("clock_time", clock_time(MONDAY, float(monday[1])))
    assert "clock_time" not in cli("check", "all.csv", "--audio-dir=night", "-j1").output
    for name in ("hits.csv", "hits.json"):
        cli("search", "dog", "night", "--top=1", "-o", name, "--run=listener", "-j1")
    header, hit = read_rows(Path("hits.csv"))
    assert (header, hit[0], hit[-1][:18]) == (
        ["file_name", "start", "end", "score", "clock_time"],
        MONDAY,
        monday[-1][:18],
    )
    assert json.loads(Path("hits.json").read_text())["hits"][0]["score"] == float(hit[3])


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("20240517_235959.WAV", "2024-05-18 00:00:00.500"),
        ("site/S4A01234_20240517_053000.wav", "2024-05-17 05:30:01.500"),
        ("2024-05-17 05.30.00.m4a", "2024-05-17 05:30:01.500"),
        ("20240517_053000T.WAV", ""),
        ("20241317_053000.WAV", ""),
        ("120240517_053000.WAV", ""),
        ("20240517_053000/ZOOM0001.WAV", ""),
        ("20110212_mercado.02.wav", ""),
    ],
)
def test_a_name_tells_the_time_only_if_it_holds_one(name, time):
    assert clock_time(name, 1.5) == time
