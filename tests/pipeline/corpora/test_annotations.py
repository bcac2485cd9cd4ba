"""Annotations as other tools write them, and the ordinary files that the same rules must leave alone."""

import json

import numpy as np
import pytest
import soundfile
from factories import cli, write_sound

from aacpipe.pipeline.base.errors import AacpipeError
from aacpipe.pipeline.corpora.captions import read_references
from aacpipe.pipeline.corpora.columns import TableOptions
from aacpipe.pipeline.corpora.reading import read_corpus

RAVEN = "Selection\tBegin Time (s)\tEnd Time (s)\t"


@pytest.fixture
def read(here):
    """Write these files, with empty audio, and read their folder."""

    def corpus(audio, texts=None, given="", **options):
        for name, text in (dict.fromkeys(audio.split(), "") | (texts or {})).items():
            (here / name).parent.mkdir(parents=True, exist_ok=True)
            (here / name).write_text(text, encoding="utf-8")
        return read_corpus(here / given, TableOptions(**options))

    return corpus


def labels(corpus):
    """Return each clip's labels joined by "+", or None if it is known to hold none."""
    assert all(item.source for item in corpus.items)
    assert not any(item.labels for item in corpus.items if item.holds_none)
    return {item.name: None if item.holds_none else "+".join(item.labels) for item in corpus.items}


def texts(corpus):
    return {item.name: item.texts for item in corpus.items}


def notes(corpus):
    return " | ".join(f"{finding.kind}: {finding.detail}" for finding in corpus.findings)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("file,annotation,label\na.wav,4,chirp", "chirp"),
        ("file,annotation,label\na.wav,4,7", "7"),
        ("file,description,label\na.wav,,chirp", "chirp"),
        ("file,reference,description\na.wav,12,A bell rings", "A bell rings"),
        ("file,annotation,label\na.wav,A bell rings,bell", "A bell rings"),
        ("file,transcript,class\na.wav,4 1 1,digits", "4 1 1"),
        ("file,sentence\na.wav,411", "411"),
    ],
)
def test_a_column_that_only_counts_is_no_caption(read, table, expected):
    assert texts(read("a.wav", {"t.csv": table})) == {"a.wav": (expected,)}


def test_a_table_of_numbers_with_a_header_is_no_track(read):
    assert labels(read("10.wav 11.wav", {"t.csv": "fname,label\n10,30\n11,40"}, "t.csv")) == {"10": "30", "11": "40"}


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("Peak Time Relative\tCaller", "0.25\tToad", "Toad"),
        ("Peak Time Relative\tCaller", "NaN\tToad", "Toad"),
        ("Pulses\tCaller", "12\tToad", "Toad"),
        ("Peak Time Relative\tCaller", "2.5E-4\t3", "3"),
        ("Annotation\tCaller", "\tToad", "Toad"),
        ("Annotation", "3", "3"),
        ("Genus\tSpecies", "Bufo\tbufo", "Bufo bufo"),
    ],
)
def test_raven_s_measurements_are_no_labels(read, header, cells, expected):
    assert labels(read("a.wav", {"a.txt": f"{RAVEN}{header}\n1\t2\t3\t{cells}"})) == {"a@2-3": expected}


@pytest.mark.parametrize(
    "rows",
    [
        [f"{frame},11,0,35,-20,140" for frame in range(5)],
        [f"{frame},2,0" for frame in range(20)],
        [f"{frame / 100},220.5,0.87" for frame in range(5)],
    ],
)
def test_a_row_for_each_frame_is_no_track(read, rows):
    corpus = read("mic_dev/a.wav", {"meta/a.csv": "\n".join(rows)})
    assert (corpus.layout, "holds only numbers" in notes(corpus)) == ("audio folder", True)


@pytest.mark.parametrize("extra", ["", "\t0.9"])
def test_a_track_may_number_its_classes(read, extra):
    assert labels(read("a.wav", {"a.txt": f"1\t2\t7{extra}\n3\t5\t0{extra}"})) == {"a@1-2": "7", "a@3-5": "0"}


SOFT = [(0, 2, "tram", 0.8), (0, 2, "bell", 0.6), (0, 2, "wind", 0.04), (2, 4, "tram", 0.3)]


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("a.txt", "", "{}\t{}\t{}\t{}"),
        ("a.csv", "onset,offset,label,probability\n", "{},{},{},{}"),
        ("t.csv", "file,onset,offset,label,confidence\n", "a,{},{},{},{}"),
        ("a.txt", f"{RAVEN}Species\tScore\n", "1\t{}\t{}\t{}\t{}"),
    ],
)
def test_soft_labels_count_from_one_half(read, name, header, row):
    corpus = read("a.wav", {name: header + "\n".join(row.format(*cells) for cells in SOFT)})
    assert (labels(corpus), "absent, unsure or unlikely" in notes(corpus)) == ({"a@0-2": "tram+bell"}, True)


def test_soft_labels_show_in_other_tracks_or_in_a_full_grid(read):
    grid = "0\t1\ttram\t0.7\n0\t1\tbell\t0.2\n1\t2\ttram\t0.4\n1\t2\tbell\t0.9"
    assert set(labels(read("a.wav", {"a.txt": grid})).values()) == {"tram+bell"}  # so few may be a detector's
    grid += "\n2\t3\ttram\t0.2\n2\t3\tbell\t0.3"
    assert labels(read("a.wav b.wav", {"a.txt": grid, "b.txt": "0\t1\ttram\t0.3"})) == {
        "a@0-1": "tram",
        "a@1-2": "bell",
    }


@pytest.mark.parametrize("confidences", [(0.31, 0.12), (0.95, 0.12), (0.2, 0.03)])
def test_a_detector_s_unsure_rows_are_kept_and_mentioned(read, confidences):
    corpus = read("a.wav", {"a.txt": "0\t3\tWren\t{}\n0\t3\tRobin\t{}".format(*confidences)})
    assert (labels(corpus), "seem to be a detector's" in notes(corpus)) == ({"a@0-3": "Wren+Robin"}, True)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("file,label\na.wav,noise\nb.wav,nocall", {"a.wav": "noise", "b.wav": None}),
        ("file,label\na.wav,background\na.wav,No call\nb.wav,no_call;owl", {"a.wav": "background", "b.wav": "owl"}),
        ("file,start,end,label\na.wav,0,3,nocall\nb.wav,0,3,owl", {"b.wav@0-3": "owl"}),
        ("file,onset,offset,label\na.wav,,,\nb.wav,0,3,owl", {"a.wav": None, "b.wav@0-3": "owl"}),
        ("file,label,present\na.wav,owl,no\nb.wav,owl,yes\nb.wav,fox,no", {"a.wav": None, "b.wav": "owl"}),
        ("file,label,present\na.wav,owl,0\nb.wav,owl,1", {"a.wav": None, "b.wav": "owl"}),
        ("file,label,score\na.wav,owl,0.02\nb.wav,fox,0.9", {"a.wav": "owl", "b.wav": "fox"}),
        ("file,label,a,b\na.wav,0,1,1\nb.wav,1,0,1", {"a.wav": "0", "b.wav": "1"}),
        ('file,fold,owl,"fox, red"\na.wav,1,0,0\nb.wav,1,1,1', {"a.wav": None, "b.wav": "owl+fox, red"}),
        ("file,site,owl,fox\na.wav,pond,True,False\nb.wav,wood,,x", {"a.wav": "owl", "b.wav": "fox"}),
        ("file,owl\na.wav,POS\nb.wav,NEG", {"a.wav": "owl", "b.wav": None}),
        ("file,start,end,Q\na.wav,0,1,POS\na.wav,2,3,UNK\nb.wav,0,1,NEG", {"a.wav@0-1": "Q"}),
    ],
)
def test_a_sound_that_is_absent_is_no_label(read, table, expected):
    corpus = read("a.wav b.wav", {"t.csv": table})
    assert labels(corpus) == expected
    assert {finding.kind for finding in corpus.findings} <= {"passed over"}


def test_a_clip_that_is_only_unknown_does_not_hold_none(read):
    corpus = read("a.wav b.wav", {"t.csv": "file,owl,fox\na.wav,NEG,UNK\nb.wav,POS,UNK"})
    assert (labels(corpus), corpus.findings[0].kind) == ({"a.wav": "", "b.wav": "owl"}, "empty caption")


def test_a_slip_among_marks_is_named(read):
    with pytest.raises(AacpipeError, match="line 4: 'poss' does not say whether"):
        read("a.wav", {"t.csv": "file,owl,fox\na.wav,NEG,POS\nb.wav,POS,NEG\nc.wav,POSS,NEG"})


@pytest.mark.parametrize("columns", ["stereo:1", "verified,stereo:1,0", "rate,owner,stereo,clipped:8000,me,0,1"])
def test_flags_do_not_displace_class_folders(read, columns):
    header, cells = columns.split(":")
    assert read("owl/a.wav fox/b.wav", {"t.csv": f"file,{header}\nowl/a.wav,{cells}"}).layout == "class folders"


def test_tables_of_marks_keep_their_splits_and_groups(read):
    tables = {
        "Training_Set/pond/a.csv": "file,start,end,night,FROG\na.wav,1,2,1,POS",
        "Training_Set/pond/b.csv": "file,start,end,night,FROG\nb.wav,1,2,1,UNK",
        "Validation_Set/wood/c.csv": "file,start,end,night,OWL\nc.wav,3,4,0,POS",
    }
    corpus = read(" ".join(name.replace("csv", "wav") for name in tables), tables, group_column="night")
    assert [(item.split, item.labels, item.group) for item in corpus.items] == [
        ("training", ("FROG",), "1"),
        ("validation", ("OWL",), "0"),
    ]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("file,genus,species\na.wav,Parus,major\nb.wav,Dendrocopos,major", ["Parus major", "Dendrocopos major"]),
        ("file,Genus,Species\na.wav,Parus,Major\nb.wav,Tinamus,Major", ["Parus Major", "Tinamus Major"]),
        ("file,gen,sp\na.wav,Pica,pica\nb.wav,Parus,parus_major", ["Pica pica", "parus_major"]),
        ("file,genus,species\na.wav,Parus,Parus major\nb.wav,Turdus,Blackbird", ["Parus major", "Blackbird"]),
        ("file,species,name\na.wav,dog,Rex\nb.wav,dog,Bella", ["dog", "dog"]),
        ("IN FILE,OUT FILE,AUTO ID*,MANUAL ID\na.wav,x.wav,PIPPIP,\nb.wav,y.wav,PIPPIP,NYCNOC", ["PIPPIP", "NYCNOC"]),
        ('file,label\na.wav,"Dog, Bark"\nb.wav,"Chirp, tweet;Wind"', ["Dog+Bark", "Chirp, tweet+Wind"]),
        ('file,start,end,label\na.wav,0,1,"Chirp, tweet"\nb.wav,0,1,Dog; Wind', ["Chirp, tweet", "Dog+Wind"]),
        ('file,start,end,label\na.wav,0,1,"Dog,Wind"\nb.wav,0,1,Dog\nb.wav,0,1,Wind', ["Dog+Wind"] * 2),
        ('file,start,end,tags\na.wav,0,1,"dog, wind"', ["dog+wind"]),
    ],
)
def test_labels_are_neither_merged_nor_split(read, table, expected):
    assert list(labels(read("a.wav b.wav", {"t.csv": table})).values()) == expected


def test_a_second_number_that_cannot_be_an_end_is_a_duration(read):
    tracks = {
        "a.csv": "0.5,1,owl\n4,2,fox\n9,0.5,owl\n12,0,click\n15,1,owl",
        "b.csv": "0.5,1.5,owl",
        "c.csv": "7,8,fox",
    }
    corpus = read("a.wav b.wav c.wav", tracks)
    assert list(labels(corpus)) == ["a@0.5-1.5", "a@4-6", "a@9-9.5", "a@15-16", "b@0.5-2", "c@7-8"]
    assert notes(corpus) == "bad times: it ends at 12 s, where it starts"


@pytest.mark.parametrize("times", ["1,2 5,3", "2,1 3,4 5,6 8,7 9,10", "2,1 5,4 9,7"])
def test_a_few_reversed_or_swapped_times_are_no_durations(read, times):
    corpus = read("a.wav b.wav", {"a.csv": "".join(f"{pair},owl\n" for pair in times.split()), "b.csv": "1,2,fox"})
    assert (corpus.layout, labels(corpus)["b@1-2"]) == ("Audacity label tracks", "fox")
    assert "add the header start,duration,label" in notes(corpus)


@pytest.fixture
def sequence(here, read):
    """Read a Raven table without offsets, of the files 0.wav, 1.wav and so on."""

    def corpus(lengths, starts, **options):
        for number, seconds in enumerate(lengths):
            soundfile.write(here / f"{number}.wav", np.zeros(100 * seconds), 100)
        rows = (f"{start}\t{start}\t{start + 1}\t{number}.wav\towl\n" for number, start in starts)
        return list(labels(read("", {"s.txt": f"{RAVEN}Begin File\tSpecies\n" + "".join(rows)}, **options)))

    return corpus


@pytest.mark.parametrize(
    ("lengths", "starts", "expected"),
    [
        ([4, 9, 6], [(0, 1), (1, 4), (1, 7), (2, 15)], ["0.wav@1-2", "1.wav@0-1", "1.wav@3-4", "2.wav@2-3"]),
        ([6, 6, 6], [(0, 1), (2, 14)], ["0.wav@1-2", "2.wav@2-3"]),
        ([6, 6], [(1, 8)], ["1.wav@2-3"]),
        ([6, 6], [(1, 1), (0, 8)], ["1.wav@1-2", "0.wav@2-3"]),
        ([6, 6], [(0, 1), (1, 3)], ["0.wav@1-2", "1.wav@3-4"]),
        ([2, 6], [(1, 3)], ["1.wav@3-4"]),
    ],
)
def test_raven_s_times_are_placed_by_the_files_lengths(sequence, lengths, starts, expected):
    assert sequence(lengths, starts) == expected


@pytest.mark.parametrize(("lengths", "start"), [([6, 2, 6], 9), ([6, 6, 6], 40)])
def test_a_doubtful_sequence_is_refused_with_advice_that_works(sequence, lengths, start):
    with pytest.raises(AacpipeError, match=r"no 'File Offset \(s\)'.*--whole-files"):
        sequence(lengths, [(0, 1), (2, start)])
    assert sequence(lengths, [(0, 1), (2, start)], whole_files=True) == ["0.wav", "2.wav"]


def task(name, *values, **more):
    result = [{"type": "textarea" if "text" in value else "labels", "value": value} for value in values]
    audio = {"file_upload": f"0badf00d-{name}", "data": {"audio": f"/data/upload/2/0badf00d-{name}"}}
    return {**audio, "annotations": [{"result": result, **more}]}


def stretches(corpus):
    return [(str(item.source).rpartition("/")[2], *item.texts, *item.labels) for item in corpus.items]


EARLY, LATE = {"start": 0, "end": 1.5}, {"start": 4, "end": 6}
OWL, FOX = EARLY | {"labels": ["owl"]}, LATE | {"labels": ["fox"]}


@pytest.mark.parametrize(
    ("tasks", "expected"),
    [
        ([task("a.wav", OWL, FOX)], [("a.wav@0-1.5", "owl", "owl"), ("a.wav@4-6", "fox", "fox")]),
        ([task("a.wav", OWL, EARLY | {"text": ["It hoots"]})], [("a.wav@0-1.5", "It hoots", "owl")]),
        ([task("a.wav", OWL, {"text": ["A night"]})], [("a.wav", "A night")]),
        ([task("a.wav", OWL), task("b.wav", FOX, was_cancelled=True)], [("a.wav@0-1.5", "owl", "owl"), ("b.wav",)]),
        ([{"audio": "a.wav", "label": [OWL]}], [("a.wav@0-1.5", "owl", "owl")]),
        ([{"audio": "a.wav", "label": [OWL], "caption": "A night"}], [("a.wav", "A night")]),
        (
            [{"audio": "a.wav", "label": [OWL, FOX], "transcription": ["It hoots", "It barks"]}],
            [("a.wav@0-1.5", "It hoots", "owl"), ("a.wav@4-6", "It barks", "fox")],
        ),
        ([{"audio": "a.wav", "segments": [LATE | {"text": "It barks"}]}], [("a.wav@4-6", "It barks")]),
    ],
)
def test_regions_in_a_cell_are_stretches(read, tasks, expected):
    corpus = read("a.wav b.wav", {"export.json": json.dumps(tasks)})
    assert (stretches(corpus), any(item.holds_none for item in corpus.items)) == (expected, False)


def test_regions_are_references_and_may_be_named(read, here):
    export = json.dumps([{"audio": "a.wav", "said": [LATE | {"text": ["It barks"]}]}])
    assert stretches(read("a.wav", {"t.json": export}, caption_columns=("said",))) == [("a.wav@4-6", "It barks")]
    (here / "t.json").write_text(export.replace("said", "captions"))
    assert read_references(here / "t.json") == {"a.wav@4-6": ["It barks"]}


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("yard.csv", "Name\tStart\tDuration\tType\tDescription\nhen\t0:02.000\t0:01.000\tCue\tfar off"),
        ("Markers.csv", "Name\tStart\tDuration\tDescription\nMarker 01\t0:02.000\t0:01.000\then"),
        ("yard_regions_markers.csv", "#,Name,Start,End,Length\nR1,hen,0:02.000,0:03.000,0:01.000"),
        ("yard_annotations.csv", "name,start_seconds,stop_seconds,channel\nhen,2,3,-1\nunused,,,-1"),
        ("yard.csv", "id,start,end,label\n1,2,3,hen"),
    ],
)
@pytest.mark.parametrize("is_named", [False, True])
def test_a_marker_s_name_is_no_file(read, name, table, is_named):
    corpus = read("yard.wav", {name: table}, name * is_named)
    assert (labels(corpus), notes(corpus)) == ({"yard@2-3": "hen"}, "")


def test_a_tape_without_markers_does_not_hide_the_others(read):
    header = "Name,Start,Duration,Description\n"
    assert labels(read("a.wav b.wav", {"a.csv": header, "b.csv": header + "hen,2,1,"})) == {"b@2-3": "hen"}


def test_a_total_or_one_bad_probability_spoils_only_its_row(read):
    track = "a.wav\t0\t1\ttram\t0.9\na.wav\t0\t1\tbell\t0.01\na.wav\t1\t2\tbell\t#N/A\nTotal\t\t4"
    assert labels(read("a.wav", {"a.txt": track})) == {"a.wav@0-1": "tram", "a.wav@1-2": "bell"}


def test_a_marker_without_a_length_does_not_label_the_rest_of_the_tape(read):
    corpus = read("yard.wav", {"yard.csv": "Name,Start,Duration\nhen,2,1\ndoor,5,0"})
    assert (labels(corpus), corpus.findings[0].kind) == ({"yard@2-3": "hen"}, "bad times")


@pytest.mark.parametrize("name", ["t.csv", "yard.csv"])
def test_a_name_beside_times_may_still_be_a_file_s(read, name):
    assert labels(read("yard.wav", {name: "name,start,end,label\nyard,2,3,hen"})) == {"yard@2-3": "hen"}


def test_a_table_s_own_split_tells_where_its_audio_is(read, here):
    tables = {"truth/dev.csv": "fname,labels,split\n1,owl,train\n2,fox,val", "truth/eval.csv": "fname,labels\n1,hen"}
    corpus = read("x.dev_audio/1.wav x.dev_audio/2.wav x.eval_audio/1.wav", tables)
    assert [item.source.parent.name for item in corpus.items] == ["x.dev_audio", "x.dev_audio", "x.eval_audio"]


@pytest.mark.parametrize("sites", [["north", "south"], ["south"]])
def test_a_column_of_folders_tells_namesakes_apart(read, sites):
    table = "FOLDER,IN FILE,OFFSET,DURATION,common_name\n" + "".join(f"{site},a.wav,0,3,owl\n" for site in sites)
    corpus = read("north/a.wav south/a.wav", {"id.csv": table})
    assert [item.source.path.parent.name for item in corpus.items] == sites


def test_rows_without_a_header_may_start_with_their_file(read):
    events = "audio/home/a.wav\thome\t1\t2\tcutlery\tm\ta\n"
    tracks = {"meta/home/a.ann": events, "meta.txt": events + "audio/home/b.wav\thome\n", "c.csv": "c.wav,3,4,tap"}
    corpus = read("audio/home/a.wav audio/home/b.wav c.wav", tracks)
    assert labels(corpus) == {"c.wav@3-4": "tap", "audio/home/a.wav@1-2": "cutlery", "audio/home/b.wav": None}
    assert notes(corpus) == ""


@pytest.mark.parametrize(
    ("track", "cause"),
    [
        ("1.0\t2.0\t\n3.0\t4.0\t\n", "all their labels are empty"),
        ("1.0\t2.0\n", "all their labels are empty"),
        (f"{RAVEN}Annotation\n1\t1\t2\t\n", "all their labels are empty"),
        ("start\tend\tlabel\n1\t2\t\n", "all their labels are empty"),
        ("Name\tStart\tDuration\nMarker 01\t1\t2\n", "all their labels are empty"),
        ("start\tend\tTier\n1\t2\tHund\n", "no column of labels"),
    ],
)
def test_a_track_without_labels_says_so(read, track, cause):
    corpus = read("pond/a.wav", {"notes.txt": "Hello", "pond/a.txt": track})
    assert (corpus.layout, cause in notes(corpus)) == ("audio folder", True)
    with pytest.raises(AacpipeError, match=cause):
        read("", given="pond/a.txt")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("door_bell/a.wav door_bell/b.wav door_bell/b.pkf phrases.csv", {"door_bell"}),
        ("sounds/train_whistle/a.wav", {"train_whistle"}),
        ("train/noise/a.wav test/noise/b.wav", {"noise"}),
        *((f"{folder}/a.wav", {""}) for folder in ("recordings", "new", "my_samples", "site_b", "2024-05", "train")),
        ("a.wav b.wav", {""}),
        ("a.wav bell/b.wav", {""}),
        ("interviews/a.wav interviews/a.srt", {""}),
    ],
)
def test_one_folder_may_be_a_class(read, files, expected):
    assert set(labels(read(files, {"phrases.csv": "label,phrase\nbell,a bell rings"})).values()) == expected


def test_compose_takes_one_class_and_check_a_clip_of_none(here):
    for number in range(2):
        write_sound(here / f"sounds/bell/{number}.wav")
    assert "1 label" in cli("compose", "sounds", "scenes", "--scenes=2", "-j1").stdout
    (here / "sounds/t.csv").write_text("file,label\n0.wav,bell\n1.wav,nocall")
    assert "1 label (bell)" in cli("check", "sounds", "-j1").stdout


def test_a_model_s_labels_are_not_read_beside_its_captions(read):
    table = "file_name,caption_predicted,labels_predicted,score:car horn,score:dog\na.wav,A horn,car horn,1,0"
    corpus = read("a.wav", {"t.csv": table}, "t.csv")
    assert (texts(corpus), labels(corpus), notes(corpus)) == ({"a.wav": ("A horn",)}, {"a.wav": ""}, "")


@pytest.mark.parametrize(
    ("audio", "own", "expected"),
    [
        ("a.wav", {}, {"a.wav@1-2": "dog+rain"}),
        ("a.wav", {"a.txt": "3\t4\towl"}, {"a@3-4": "owl"}),
        ("a.wav", {"t.csv": "file,label\na.wav,owl"}, {"a.wav": "owl"}),
        ("fox/b.wav owl/a.wav", {}, {"fox/b.wav": "fox", "owl/a.wav": "owl"}),
    ],
)
def test_a_model_s_events_never_displace_a_folder_s_labels(read, audio, own, expected):
    events = "file_name,start,end,label,score\na.wav,1,2,dog,0.9\na.wav,1,2,rain,0.6"
    assert labels(read(audio, {"events.csv": events, **own})) == expected
    assert labels(read("", given="events.csv")) == {"a.wav@1-2": "dog+rain"}


@pytest.mark.parametrize("table", [{}, {"clips.csv": "file,label\ncall/a.wav,call\nnocall/b.wav,nocall"}])
def test_a_clip_without_a_call_is_still_learned_from(read, table):
    corpus = read("call/a.wav nocall/b.wav", table)
    assert (labels(corpus), corpus.findings) == ({"call/a.wav": "call", "nocall/b.wav": None}, ())
    assert texts(corpus)["nocall/b.wav"] == ("nocall",)


@pytest.mark.parametrize(
    "quiet",
    [{"test/b.txt": "\n"}, {"test/b.selections.txt": f"{RAVEN}Annotation\n"}, {"test/b.txt": "0\t30\tnocall"}],
)
def test_a_track_that_marks_no_sound_makes_a_quiet_tape(read, here, quiet):
    corpus = read("train/a.wav test/b.wav", {"train/a.txt": "1\t2\towl\n2\t3\tnocall"} | quiet)
    assert (labels(corpus), corpus.quiet_tapes) == ({"train/a@1-2": "owl"}, {here / "test/b.wav": "test"})
    assert "no layout" not in notes(corpus)
    assert "no label track" not in notes(corpus)


def test_labels_that_also_stand_alone_are_split_in_a_row_with_times(read):
    table = 'file,start,end,label\na.wav,0,1,"dog, rain"\na.wav,1,2,dog\na.wav,2,3,Rain\na.wav,3,4,"dog, big"'
    assert list(labels(read("a.wav", {"events.csv": table})).values()) == ["dog+rain", "dog", "Rain", "dog, big"]


def test_flags_give_way_to_class_folders(read):
    corpus = read("dog/a.wav cat/b.wav", {"meta.csv": "file,downloaded,keep\ndog/a.wav,1,0\ncat/b.wav,1,1"})
    assert labels(corpus) == {"cat/b.wav": "cat", "dog/a.wav": "dog"}
    assert "may be labels" in notes(corpus)


def test_ids_and_second_flags_are_neither_labels_nor_probabilities(read):
    table = "file,sensor_id,owl,fox\na.wav,1,1,0\nb.wav,0,0,1"
    assert labels(read("a.wav b.wav", {"a.csv": table}, "a.csv")) == {"a.wav": "owl", "b.wav": "fox"}
    track = "0.1\t0.6\t0\t0\n0.6\t2.5\t1\t0\n2.5\t3.8\t0\t1"
    assert list(labels(read("a.wav", {"a.txt": track}, "a.txt")).values()) == ["0", "1", "0"]


@pytest.mark.parametrize("folder", ["ZOOM0001", "SMM01234/Data", "Memos"])
def test_a_recorder_s_folder_is_no_class(read, folder):
    assert read(f"{folder}/a.wav {folder}/b.wav").layout == "audio folder"
