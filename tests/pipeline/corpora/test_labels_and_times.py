from datetime import time, timedelta

import openpyxl
import pytest

from aacpipe.pipeline.base.errors import AacpipeError
from aacpipe.pipeline.corpora.audio_files import unlisted_audio
from aacpipe.pipeline.corpora.captions import read_predictions, read_references
from aacpipe.pipeline.corpora.columns import TableOptions
from aacpipe.pipeline.corpora.reading import read_corpus
from aacpipe.pipeline.corpora.times import seconds_in

ROWS = [("train", "dawn.wav@1.5-3", "A dog barks"), ("train", "dawn.wav@75-76.25", "A bell rings")]


@pytest.fixture
def read(here):
    """Write these files, with empty audio, and read their folder."""

    def corpus(*audio, given="", options=None, **texts):
        for name, text in (dict.fromkeys(audio, "") | texts).items():
            (here / name).parent.mkdir(parents=True, exist_ok=True)
            (here / name).write_bytes(text.encode())
        return read_corpus(here / given, TableOptions(**options or {}))

    return corpus


def rows(corpus):
    assert all(item.source for item in corpus.items)
    return [(item.split, item.name, *item.texts) for item in corpus.items]


def found(corpus):
    return [(each.kind, each.detail) for each in corpus.findings]


@pytest.mark.parametrize(
    "table",
    [
        "file_name,start,end,caption\ndawn.wav,1.5,3,A dog barks\ndawn.wav,75.0,76.250,A bell rings\n",
        "File;Onset (s);Offset (s);Caption\ndawn.wav;1,5;3;A dog barks\ndawn.wav;75;76,250;A bell rings\n",
        "file,start_time,end_time,text\ndawn.wav,0:01.5,0:03,A dog barks\ndawn.wav,1:15,00:01:16.25,A bell rings\n",
        'file,start_ms,end_ms,text\ndawn.wav,"1,500",3000,A dog barks\ndawn.wav,75000,76250,A bell rings\n',
        "file,start,duration,text\ndawn.wav,1.5,1.5,A dog barks\ndawn.wav,75,1.25,A bell rings\n",
        "file,start,end,duration,text\ndawn.wav,1.5,3,600,A dog barks\ndawn.wav,75,76.25,600,A bell rings\n",
        '{"audio_filepath": "dawn.wav", "offset": 1.5, "duration": 1.5, "text": "A dog barks"}\n'
        '{"audio_filepath": "dawn.wav", "offset": 75, "duration": 1.25, "text": "A bell rings"}\n',
    ],
)
def test_every_way_to_write_times_gives_the_same_stretches(read, here, table):
    corpus = read("dawn.wav", **{"rows.csv": table})
    assert (rows(corpus), found(corpus), unlisted_audio(corpus)) == (ROWS, [], [])
    assert corpus.items[1].source == (here / "dawn.wav", (75, 76.25))
    assert list(read_references(here / "rows.csv")) == [name for _, name, _ in ROWS]


@pytest.mark.parametrize(
    ("cell", "seconds"),
    [
        ("1,200", 1.2),
        ("1.234,5", 1234.5),
        ("1,234.5", 1234.5),
        ("90:00", 5400),
        ("24:10:00", 1450),
        ("1:00:01,5", 3601.5),
        ("1e-3", 0.001),
        ("1:75", None),
        ("nan", None),
        ("-1", None),
        ("1.2.3", None),
    ],
)
def test_seconds(cell, seconds):
    assert seconds_in(cell) == seconds


def test_minutes_and_seconds_that_excel_took_for_hours_and_minutes(read, here):
    book = openpyxl.Workbook()
    book.active.append(["file", "start", "end", "caption"])
    book.active.append(["dawn.wav", time(1, 15), timedelta(hours=24, minutes=10), "A bell rings"])
    book.active["B2"].number_format = "h:mm"
    book.save(here / "rows.xlsx")
    assert rows(read("dawn.wav")) == [("train", "dawn.wav@75-1450", "A bell rings")]


def test_a_row_with_bad_times_is_left_out_and_named(read):
    times = ["5,2", "2,2", "x,3", "1,", "-1,3", ",", "0,1"]
    corpus = read("a.wav", **{"t.csv": "file,start,end,caption\n" + "".join(f"a.wav,{each},Rain\n" for each in times)})
    assert [item.name for item in corpus.items] == ["a.wav", "a.wav@0-1"]
    assert [(each.kind, each.name[-6:]) for each in corpus.findings] == [
        ("bad times", f"line {n}") for n in range(2, 7)
    ]
    assert corpus.findings[0].detail == "it ends at 2 s, before its start at 5 s"


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("file,duration,caption\na.wav,3.2,Rain\n", {}),
        ("file_name,youtube_id,start_time,end_time,caption\na.wav,x,30,40,Rain\n", {}),
        ("slice_file_name,start,end,classID,class\na.wav,30,34,3,Rain\n", {}),
        ("file,start,end,caption\na.wav,2024-05-01 05:30,2024-05-01 06:00,Rain\n", {}),
        ("file,start,end,caption\na.wav,30,40,Rain\n", {"whole_files": True}),
    ],
)
def test_times_that_are_not_of_the_file(read, table, options):
    corpus = read("a.wav", options=options, **{"t.csv": table})
    assert (rows(corpus), found(corpus)) == ([("train", "a.wav", "Rain")], [])


@pytest.mark.parametrize("header", ["start,note", "start_sample,end_sample", "start (min),end (min)", "from,to"])
def test_starts_that_cannot_be_used_are_reported(read, header):
    [(kind, detail)] = found(read("a.wav", **{"t.csv": f"file,{header},caption\na.wav,0,8,Rain\na.wav,9,12,Wind\n"}))
    assert (kind, "each row is of a whole file" in detail) == ("passed over", True)


AUDACITY = "1,500000\t3,000000\tA dog barks\r\n\\\t300.0\t2000.0\r\n75.000000\t76.250000\tA bell rings\r\n"
RAVEN = (
    "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tWhat\n"
    "1\tWaveform 1\t1\t1.5\t3\t0\tA dog barks\n1\tSpectrogram 1\t1\t1.5\t3\t0\tA dog barks\n"
    "2\tWaveform 1\t1\t75\t76.25\t0\tA bell rings\n"
)


@pytest.mark.parametrize(
    ("name", "track"),
    [
        *(
            (name, AUDACITY)
            for name in ("dawn.txt", "dawn.wav.txt", "dawn_labels.txt", "dawn birds.txt", "Labels 1.txt")
        ),
        ("dawn.txt", AUDACITY.replace("barks", "barks\t0.93")),
        ("dawn.csv", '1.5e0,3,"A dog barks"\n75,76.25,A bell rings\n'),
        ("dawn.Table.1.selections.txt", RAVEN),
        ("dawn.csv", RAVEN.replace("\t", ",")),
        ("dawn.csv", "start,duration,label\n1.5,1.5,A dog barks\n75,1.25,A bell rings\n"),
    ],
)
@pytest.mark.parametrize("is_named", [False, True])
def test_a_track_beside_its_recording(read, name, track, is_named):
    corpus = read("dawn.wav", given=name * is_named, **{name: track})
    assert (rows(corpus), found(corpus)) == (
        [(split, clip.replace(".wav", ""), text) for split, clip, text in ROWS],
        [],
    )
    assert corpus.items[0].tags == corpus.items[0].labels == ("A dog barks",)


def test_a_workbook_beside_its_recording_is_a_track(read, here):
    book = openpyxl.Workbook()
    for row in (["start", "duration", "label"], [1.5, 1.5, "dog"], [75, None, "bell"]):
        book.active.append(row)
    book.save(here / "dawn.xlsx")
    assert rows(read("dawn.wav")) == [("train", "dawn@1.5-3", "dog"), ("train", "dawn@75-", "bell")]


def test_tracks_in_folders_of_their_own_and_of_splits(read, here):
    tracks = {
        "labels/a.txt": "0\t1\tdog, far off\n2\t2\tclick\n3\t4\t\n",
        "test/b.txt": "0\t1\tdog\n",
        "notes.txt": "Hello",
    }
    corpus = read("audio/a.flac", "test/b.wav", "b.wav", **tracks)
    assert [(item.split, item.source.path.relative_to(here).as_posix(), item.labels) for item in corpus.items] == [
        ("train", "audio/a.flac", ("dog, far off",)),
        ("train", "audio/a.flac", ()),
        ("test", "test/b.wav", ("dog",)),
    ]
    assert [kind for kind, _ in found(corpus)] == ["bad times", "empty caption", "passed over", "passed over"]


def test_raven_s_times_run_on_through_a_sequence_of_files(read):
    header = "Selection\tBegin Time (s)\tEnd Time (s)\tBegin Path\tFile Offset (s)\tSpecies\n"
    table = header + "1\t2\t3\tC:\\x\\a.wav\t2\twren\n2\t3604\t3606\tC:\\x\\b.wav\t4\towl\n"
    assert rows(read("a.wav", "b.wav", **{"s.txt": table})) == [
        ("train", "a.wav@2-3", "wren"),
        ("train", "b.wav@4-6", "owl"),
    ]


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["dog_bark", "train"], [("train", "dog bark"), ("train", "train")]),
        (["test/dog", "train/train"], [("test", "dog"), ("train", "train")]),
        (["cat/test", "dog/train"], [("test", "cat"), ("train", "dog")]),
        (["audio/animals/cat", "audio/animals/dog/wav"], [("train", "cat"), ("train", "dog")]),
        (["cat/indoors", "dog/indoors"], [("train", "cat"), ("train", "dog")]),
        (["001 - Dog", "雨"], [("train", "Dog"), ("train", "雨")]),
        (["site a/cat", "site a/dog", "site b/dog"], [("train", "cat"), ("train", "dog"), ("train", "dog")]),
        (["test/dog", "train/cat", "unlabeled", "."], [("test", "dog"), ("train", "cat"), ("unlabeled",), ("train",)]),
        (["2-note call", "2.5 kHz tone"], [("train", "2-note call"), ("train", "2.5 kHz tone")]),
        (["2024-05", "2024-06"], [("train",)] * 2),
        (["fold1", "fold2"], [("train",)] * 2),
        (["test", "train"], [("train",)] * 2),
    ],
)
def test_class_folders(read, folders, expected):
    corpus = read(*(f"{folder}/x.wav" for folder in folders))
    assert [(item.split, *item.texts) for item in corpus.items] == expected
    assert all(item.tags == item.labels and len(item.labels) == len(item.texts) for item in corpus.items)
    assert ("compose" in corpus.caveat) == (len(expected[0]) == 2)


def test_a_label_column(read):
    table = "filename,target,category,kind\na.wav,0,dog_bark,animal\nb.wav,1,rain;wind,weather\n"
    corpus = read("audio/a.wav", "audio/b.wav", **{"meta/esc.csv": table, "classes.csv": "name,label\ndog,0\n"})
    assert rows(corpus) == [("train", "a.wav", "dog bark"), ("train", "b.wav", "rain and wind")]
    assert corpus.items[1].tags == ("rain", "wind")
    assert read(options={"label_column": "kind"}).items[0].labels == ("animal",)
    with pytest.raises(AacpipeError, match="no column 'knid'"):
        read(options={"label_column": "knid"})


def test_beside_captions_labels_change_no_keyword(read):
    [item] = read("a.wav", **{"t.csv": "file,caption,label\na.wav,A dog barks,dog\n"}).items
    assert (item.texts, item.tags, item.labels) == (("A dog barks",), (), ("dog",))


@pytest.mark.parametrize("given", ["", "fixed.csv"])
def test_what_caption_wrote_is_a_dataset_once_it_is_corrected(read, here, given):
    table = "file_name,start,end,caption_predicted,correction\n"
    table += (
        "dawn.wav,1.5,3.0,A dog barks,\ndawn.wav,3.0,75.0,[silence],\ndawn.wav,75.0,76.25,a dog barks,A bell rings\n"
    )
    corpus = read("dawn.wav", given=given, **{"fixed.csv": table})
    assert (rows(corpus), "a model wrote" in corpus.caveat) == (ROWS, True)
    assert "1 row with a verdict" in corpus.findings[0].detail
    assert read_predictions(here / "fixed.csv")[0] == ROWS[0][1:]


@pytest.mark.parametrize("header", ["file_name,caption_predicted", "file_name,caption_predicted,correction"])
@pytest.mark.parametrize(
    ("layout", "folders", "labels"),
    [
        ("class folders", ["dog/", "cat/"], {}),
        ("table of labels", ["", ""], {"labels.csv": "file_name,label\na.wav,dog\nb.wav,cat\n"}),
        ("audio folder", ["", ""], {}),
    ],
)
def test_a_model_s_guesses_never_stand_for_a_folder(read, header, layout, folders, labels):
    names = [folder + name for folder, name in zip(folders, ["a.wav", "b.wav"], strict=True)]
    corpus = read(*names, **labels, **{"captions.csv": "\n".join([header, *(f"{name},a bell" for name in names)])})
    assert (corpus.layout, ("a bell",) in [item.texts for item in corpus.items]) == (layout, False)
    assert "a model wrote its captions" in corpus.findings[0].detail


def test_corrections_of_some_clips_do_not_displace_a_table_of_labels(read):
    labels, fixed = "file_name,label\na.wav,dog\nb.wav,cat\n", "file_name,caption_predicted,correction\na.wav,rain,Wind"
    assert read("a.wav", "b.wav", **{"labels.csv": labels, "fixed.csv": fixed}).layout == "table of labels"


def test_an_empty_object_is_no_caption(read):
    with pytest.raises(AacpipeError, match="holds an empty object"):
        read("a.wav", **{"t.jsonl": '{"file": "a.wav", "captions": [{}]}\n{"file": "a.wav", "captions": ["Rain"]}'})


def test_a_stray_track_does_not_displace_class_folders(read):
    corpus = read("dog/a.wav", "dog/b.wav", "cat/c.wav", **{"dog/a.txt": "0\t1\tbark\n"})
    assert (corpus.layout, "2 labels (cat, dog)" in corpus.caveat) == ("class folders", True)
    assert corpus.findings[0].name.endswith("a.txt")


def test_a_label_column_of_another_shape_does_not_stop_captions(read):
    record = '{"audio": "a.wav", "label": [{"start": 0, "labels": ["Dog"]}], "caption": "Rain"}'
    assert rows(read("a.wav", **{"t.json": f"[{record}]"})) == [("train", "a.wav", "Rain")]


def test_corrections_under_an_unknown_header_are_reported(read):
    corpus = read("a.wav", given="t.csv", **{"t.csv": "file_name,caption_predicted,mine\na.wav,a dog,A cat purrs\n"})
    assert "'mine' is not read" in corpus.findings[0].detail


def test_raven_s_namesakes_keep_their_folders(read):
    table = "Selection\tBegin Time (s)\tEnd Time (s)\tBegin Path\tCall Type\tSpecies\n"
    table += "1\t2\t3\tC:\\x\\s1\\a.wav\tsong\twren\n2\t4\t6\tC:\\x\\s2\\a.wav\tcall\towl\n"
    corpus = read("s1/a.wav", "s2/a.wav", **{"s.txt": table})
    assert rows(corpus) == [("train", "s1/a.wav@2-3", "wren"), ("train", "s2/a.wav@4-6", "owl")]


def test_thousands_show_in_the_other_cells(read):
    corpus = read("a.wav", **{"t.csv": "file;start;end;label\na.wav;1,075.25;1,076;dog\n"})
    assert rows(corpus) == [("train", "a.wav@1075.25-1076", "dog")]
