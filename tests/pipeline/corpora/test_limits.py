"""Input that is too long, too deep or out of range gets a message, or is simply read."""

import sys

import openpyxl
import pytest
from factories import write_rows

from aacpipe import AacpipeError
from aacpipe.pipeline.corpora.columns import TableOptions
from aacpipe.pipeline.corpora.reading import read_corpus
from aacpipe.pipeline.tables.formats import read_table

RAVEN = "Selection\tBegin Time (s)\tEnd Time (s)\tAnnotation\n1\t0\t1\t{}\n"


@pytest.fixture
def data(tmp_path):
    (tmp_path / "a.wav").touch()
    return tmp_path


def workbook(folder, text):
    book = openpyxl.Workbook()
    book.active.append(["file_name", "label"])
    book.active.append(["a.wav", text])
    book.save(folder / "t.xlsx")


def clotho(folder, text):
    write_rows(folder / "clotho_captions_development.csv", [["file_name", "caption_1"], ["a.wav", "Rain"]])
    write_rows(folder / "clotho_metadata_development.csv", [["file_name", "keywords"], ["a.wav", text]])


def writing(name, form):
    return lambda folder, text: (folder / name).write_text(form.replace("{}", text))


SOURCES = {
    "table": writing("t.tsv", "file_name\tlabel\na.wav\t{}\n"),
    "keywords": writing("t.tsv", "file_name\tcaption\tkeywords\na.wav\tRain\t{}\n"),
    "json": writing("t.json", '[{"file_name": "a.wav", "labels": ["{}"]}]'),
    "macs": writing("MACS.yaml", "files: [{filename: a.wav, annotations: [{sentence: Rain, tags: ['{}']}]}]"),
    "audacity": writing("a.txt", "0\t1\t{}\n"),
    "raven": writing("a.Table.1.selections.txt", RAVEN),
    "beside the audio": writing("a.tsv", "start\tend\tlabel\n0\t1\t{}\n"),
    "workbook": workbook,
    "clotho": clotho,
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_label_or_keyword_has_the_limit_of_a_caption(data, source):
    SOURCES[source](data, "x" * 10_000)
    assert read_corpus(data).items[0].tags == ("x" * 10_000,)
    for text in ("x" * 10_001, "x" * 200_000, ";".join(f"label{number}" for number in range(2000))):
        SOURCES[source](data, text)
        with pytest.raises(AacpipeError, match=r"(line|row|record) \d: .* longer than .*(10,000|131,072) characters"):
            read_corpus(data)


def test_so_have_the_labels_of_one_clip_together(data):
    write_rows(data / "t.csv", [["file_name", "label"], *(["a.wav", letter * 4000] for letter in "abc")])
    with pytest.raises(AacpipeError, match="line 4: the list of this clip's labels is longer than the limit"):
        read_corpus(data)


@pytest.mark.parametrize("depth", [3, 100_000])
@pytest.mark.parametrize(("opening", "closing"), ["[]", ('{"a":', "}")])
def test_a_nested_blacklist_is_refused_if_asked_for_and_else_passed_over(data, depth, opening, closing):
    write_rows(data / "t.csv", [["file_name", "caption"], ["a.wav", "Rain"]])
    (blacklist := data / "blacklist.json").write_text(f"[{opening * depth}0{closing * depth}]")
    assert ["no list of names" in finding.detail for finding in read_corpus(data).findings] == [True]
    with pytest.raises(AacpipeError, match="no list of names"):
        read_corpus(data, TableOptions(blacklists=(str(blacklist),)))


def test_json_of_any_depth_is_read_or_refused(data):
    for depth in (*range(sys.getrecursionlimit() - 150, sys.getrecursionlimit()), 100_000):
        (data / "t.json").write_text(f'[{{"file_name": "a.wav", "notes": {"[" * depth}{"]" * depth}}}]')
        try:
            said = read_table(data / "t.json").header
        except AacpipeError as error:
            said = str(error)
        assert said == ("file_name", "notes") or "nested too deeply" in said


def write_parquet(folder, **columns):
    table = pytest.importorskip("pyarrow").table({"file_name": ["a.wav"], **columns})
    pytest.importorskip("pyarrow.parquet").write_table(table, folder / "t.parquet")


def test_no_column_of_times_stops_a_parquet_table(data):
    pa = pytest.importorskip("pyarrow", reason="needs the extra parquet")
    ns, odd = pa.timestamp("ns"), 1_700_000_000_123_456_789
    note = pa.struct([("text", pa.string()), ("at", ns), ("took", pa.duration("ns"))])
    columns = {
        "recorded": pa.array([odd], ns),
        "far": pa.array([2**62], pa.timestamp("ms")),
        "zoned": pa.array([odd], pa.timestamp("ns", "Nowhere/Town")),
        "day": pa.array([2**31 - 1], pa.int32()).cast(pa.date32()),
        "clock": pa.array([1], pa.time64("ns")),
        "took": pa.array([2**62 + 1], pa.duration("s")),
        "never": pa.array([None], ns),
        "listed": pa.array([[[odd]]], pa.large_list(pa.list_(ns, 1))),
        "mapped": pa.array([[("a", odd)]], pa.map_(pa.string(), ns)),
        "coded": pa.array([odd], ns).dictionary_encode(),
        "captions": pa.array([[{"text": "Rain", "at": odd, "took": 1}]], pa.list_(note)),
    }
    write_parquet(data, **columns)
    assert [(item.name, item.texts) for item in read_corpus(data).items] == [("a.wav", ("Rain",))]
    assert read_table(data / "t.parquet").rows[0][1][1] == "2023-11-14 22:13:20.123456789"


@pytest.mark.parametrize("kind", ["duration", "time64"])
def test_parquets_durations_and_times_mark_stretches(data, kind):
    pa = pytest.importorskip("pyarrow", reason="needs the extra parquet")
    start, end = (pa.array([at], getattr(pa, kind)("ns")) for at in (1_500_000_001, 75_000_000_000))
    write_parquet(data, caption=["Rain"], start=start, end=end)
    assert [item.name for item in read_corpus(data).items] == ["a.wav@1.5-75"]


def test_parquet_text_that_is_not_utf_8_gets_a_message(data):
    pa = pytest.importorskip("pyarrow", reason="needs the extra parquet")
    write_parquet(data, caption=pa.array([b"caf\xe9"]).view(pa.string()))
    with pytest.raises(AacpipeError, match="not a readable Parquet file"):
        read_corpus(data)
