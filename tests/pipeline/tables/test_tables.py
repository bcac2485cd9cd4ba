import csv
import io
import json
import sys
import zipfile

import openpyxl
import pytest
from factories import read_rows, write_sound
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from aacpipe.pipeline.base.errors import AacpipeError
from aacpipe.pipeline.corpora.captions import match_names, read_predictions, read_references
from aacpipe.pipeline.corpora.names import name_key
from aacpipe.pipeline.corpora.reading import read_corpus
from aacpipe.pipeline.tables import text_files
from aacpipe.pipeline.tables.formats import as_csv, read_table, write_table
from aacpipe.pipeline.tables.table import from_cell
from aacpipe.pipeline.tables.text_files import MAX_CAPTION_CHARACTERS

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))

ROWS = [[" a, b.wav", "“Olé”, says a man; it’s loud"], ["NA", 'A "dog"\nbarks'], ["007", "pää yötä öö"]]
REFERENCES = {name: [caption] for name, caption in ROWS}


def as_text(rows, separator=",", line_end="\n", quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n", quoting=quoting).writerows(rows)
    return text.getvalue().replace("\n", line_end)


def as_workbook(**sheets):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    content = io.BytesIO()
    workbook.save(content)
    return content.getvalue()


@pytest.fixture
def save(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


HEADER = ["file_name", "caption"]
CLEAN = as_text([HEADER, *ROWS])
FORMS = {
    "semicolons": as_text([HEADER, *ROWS], ";"),
    "tabs": as_text([HEADER, *ROWS], "\t"),
    "sep line": "sep=;\n" + as_text([HEADER, *ROWS], ";"),
    "old Mac line ends": as_text([HEADER, *ROWS], line_end="\r"),
    "doubled line ends": CLEAN.replace('loud"\n', 'loud"\r\r\n'),
    "titles": 'Captions\n"Birds, 2024; draft\nName:,field trip\n,\n' + CLEAN,
    "header spelling": as_text([[" File Name ", "CAPTION"], *ROWS]),
    "empty rows and columns": as_text([["", *HEADER, ""], [], ["", "", " "], *(["", *row] for row in ROWS), []]),
    "repeated header": as_text([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "spaces after commas": 'file_name, caption\n" a, b.wav", "“Olé”, says a man; it’s loud"\n'
    'NA, "A ""dog""\nbarks"\n007, pää yötä öö',
    "workbook": as_workbook(notes=[["by", "me"]], data=[["Captions"], [], HEADER, *ROWS]),
    "JSON Lines": "\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS),
    "JSON list": json.dumps([{"audio": {"path": name}, "captions": [text]} for name, text in ROWS], indent=1),
    **{code: CLEAN.encode(code) for code in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_like_the_clean_one(save, form):
    assert read_references(save(FORMS[form])) == REFERENCES
    if form != "JSON list":
        assert read_predictions(save(FORMS[form])) == list(map(tuple, ROWS))


cells = st.text(st.sampled_from(list("ab 0,;\t|\"'\n\\=é’€")) | st.characters(categories=["L", "N", "S"]), max_size=8)
tables = st.lists(st.lists(cells, min_size=3, max_size=3).filter(lambda row: "".join(row).strip()), max_size=5)
TITLES = ["file_name", "caption", "notes"]


def read_cells(path):
    table = read_table(path, {"filename", "caption"}.__contains__)
    assert list(table.header) == TITLES
    return [cells for _, cells in table.rows]


@settings(seeded, max_examples=200)
@given(
    rows=tables,
    separator=st.sampled_from(",;\t"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    preamble=st.sampled_from(["", "sep={}\n", "My sounds, 2024\n\n", "Caption{0}{0}\n"]),
)
def test_any_cells_survive_any_dialect(save, rows, separator, line_end, quoting, encoding, preamble):
    text = preamble.format(separator) + as_text([TITLES, *rows], separator, line_end, quoting)
    assert read_cells(save(text.encode(encoding))) == [list(map(from_cell, row)) for row in rows]


pieces = st.sampled_from([*"a ,;\t\r\n\"'=-@\\é\x1a\x85\u2028\udce9", r"\x{09}", r"\x{5c}", r"\udce9", r"\t"])
awkward = st.lists(pieces, max_size=4).map("".join)


@settings(seeded, max_examples=200)
@given(rows=st.lists(st.tuples(awkward, awkward, st.just("x")).map(list), max_size=3), name=st.sampled_from("ct"))
def test_what_is_written_reads_back(tmp_path, rows, name):
    path = tmp_path / f"out.{name}sv"
    path.write_bytes(as_csv(TITLES, rows, name=path))
    if name == "t":
        assert read_cells(path) == rows
        assert [line.count("\t") for line in path.read_text(encoding="utf-8").splitlines()] == [2] * (len(rows) + 1)
    else:
        assert read_cells(path) == [[cell.replace("\r\n", "\n") for cell in row] for row in rows]
        assert list(map(len, read_rows(path))) == [3] * (len(rows) + 1)


@settings(seeded, max_examples=300)
@given(
    form=st.sampled_from(sorted(FORMS)), start=st.floats(0, 1), length=st.integers(0, 40), junk=st.binary(max_size=4)
)
def test_damage_gives_a_table_or_a_message_naming_the_file(save, form, start, length, junk):
    content = FORMS[form] if isinstance(FORMS[form], bytes) else FORMS[form].encode()
    cut = int(start * len(content))
    path = save(content[:cut] + junk + content[cut + length :])
    message = str(path)
    try:
        read_references(path)
    except AacpipeError as error:
        message = str(error)
    assert str(path) in message


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('file_name,caption\na.wav,"two\nlines"\nb.wav,Rain, then wind\n', "line 4 has 3 cells.*double quotes"),
        ('file_name,caption\na.wav,ok\nb.wav,"Rain\nc.wav,Wind\n', "line 3: a double quote is not closed"),
        ("file_name,caption\na.wav,Rain\n,Wind\n", "line 3 has a caption but no file name"),
        (f"file_name,caption\na.wav,{'x' * (MAX_CAPTION_CHARACTERS + 1)}", "line 2: a caption is longer"),
        (f"file_name,caption\na.wav,{'x' * 200_000}", "line 2: a cell is longer"),
        ("file_name,label\na.wav,dog\n", "no column of captions.*'label'"),
        ("file_name,caption,split\na.wav,Rain,train\na.wav,Wind,test\n", "line 3: 'a.wav' is in two splits"),
        ('{"file_name": "a", "caption": "b"}\n\n{"file_name": oops}\n', "line 3, column 15: not valid JSON"),
        ('{"a":' * 100_000, "nested too deeply"),
        (b"\xef\xbb\xbffile_name,caption\na.wav,caf\xe9\n", "line 2: the byte 0xE9 is not UTF-8"),
        ("file_name,caption\na.wav,süß\nb.wav,caf".encode() + b"\xe9\n", "line 3: the byte 0xE9 is not UTF-8"),
        (b"file_name,caption\na.wav,x\x81y\n", "line 2: not text"),
        (b"file_name,caption\na.wav,Rain\nb.wav,Wi\0nd\n", "line 3 holds a NUL"),
        (b"file_name,caption\na.wav,Rain\nb.wav,Wi\0nds\n", "line 3 holds a NUL"),
        (b"file_name,caption\na.wav,caf\xe9\nb.wav,Wi\0nd\n", "line 3 holds a NUL"),
        ('file_name,caption\na.wav,"Come in\nb.wav,Rain\nc.wav,Go"\n', "line 2: a double quote.*'b.wav'"),
        (
            '{"file_name": "a", "captions": [{"words": "Rain"}]}',
            "line 1: 'captions' holds an object with the keys words",
        ),
        ('{"file_name": "a", "captions": [["a", "dog"]]}', "line 1: 'captions' holds a list of lists"),
        (b"\xd0\xcf\x11\xe0 and so on", "an .xls"),
        (b"PK\x03\x04 cut short", "not a readable .xlsx"),
        (as_workbook(train=[HEADER, ROWS[0]], test=[HEADER, ROWS[1]]), r"several sheets \(train, test\)"),
        ("\n,,\n", "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 45 else "",
)
def test_faults_name_the_line_and_the_cause(save, content, message):
    with pytest.raises(AacpipeError, match=f"table.csv.*{message}"):
        read_references(save(content))


def test_oversized_tables_are_refused_unread(save, monkeypatch):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 2**21)
    monkeypatch.setattr(text_files, "MAX_TABLE_BYTES", 2**20)
    for content in (packed.getvalue(), b" " * 2**21):
        with pytest.raises(AacpipeError, match="more than 1 MiB"):
            read_table(save(content))


def test_a_caption_that_rests_on_the_assumed_encoding_is_shown(save, caplog):
    read_references(save("file_name,caption,author\na.wav,Rain,Álvaro\n".encode("cp1252")))
    assert not caplog.text
    read_references(save("file_name,caption\na.wav,Rain\nb.wav,дождь\n".encode("cp1251")))
    assert "line 3 reads 'äîæäü'" in caplog.text


def test_numbers_stay_as_they_are_shown(save):
    workbook = openpyxl.Workbook()
    for row in (HEADER, [7, "Rain"], [12.0, "Wind"]):
        workbook.active.append(row)
    workbook.active["A2"].number_format = "000"
    workbook.save(save(b"", "t.xlsx"))
    assert read_references(save(b"").with_name("t.xlsx")) == {"007": ["Rain"], "12": ["Wind"]}
    assert read_references(save('{"id": 1.50, "caption": "Rain"}')) == {"1.50": ["Rain"]}


def test_wide_long_and_listed_references_agree(save):
    expected = {"a.wav": ["Rain", "Rain", "Wind"], "b.wav": ["[music] plays"]}
    for content in (
        "file_name,caption_10,caption_1,caption_2\na.wav,Wind,Rain,Rain\nb.wav,,[music] plays\nc.wav,,,\n",
        "file_name,caption\na.wav,Rain\nb.wav,[music] plays\n./a.wav, Rain \na.wav ,Wind\n",
        "file_name,captions\na.wav,\"['Rain', 'Rain', 'Wind']\"\nb.wav,['[music] plays']\n",
    ):
        assert read_references(save(content)) == expected


def test_predictions_keep_repeats_and_empty_captions(save):
    path = save("file_name,caption,caption_predicted\na.wav,true,x\na.wav,true,y\nb.wav,true,\n")
    assert read_predictions(path) == [("a.wav", "x"), ("a.wav", "y"), ("b.wav", "")]


def test_name_key_joins_spellings_but_not_different_names():
    assert name_key(".\\sub\\cafe\u0301.wav") == name_key("sub//café.wav") == "sub/café.wav"
    assert len({name_key(name) for name in ("a.wav", " a.wav", "a .wav", "A.wav", "../a.wav", "/a.wav")}) == 6


def test_predictions_meet_their_references_or_none():
    pairs = {
        "a.flac": "a.wav",
        "test\\b.wav": "b.wav",
        "c.wav": "c.wav",
        " D.wav": "d.wav",
        "Y-abcdefghij.wav": "-abcdefghij_30",
        "wav/s1/e.flac": "s1/e",
        "f.flac@1-2": "f.wav@1-2",
        "g.wav": "g.wav@3-4",
        "h.wav@3-4": "h.wav",
        "i.npy": "i.wav",
        "Park/j.wav": "park/j.wav",
    }
    predicted = [*pairs, "c.flac", "cats/1.wav", "x/2.wav", "y/2.wav", "3.wav@0-1", "4.ogg"]
    references = [*pairs.values(), "dogs/1.wav", "2.wav", "3.wav@1-2", "4.wav", "4.flac"]
    assert match_names(predicted, references) == pairs


def test_formulas_are_guarded_and_read_back_also_from_a_workbook(tmp_path, save):
    formulas = ["=1+1", "+A1", "-a b.wav", "@SUM(A1)", " =1", "\t1", "-1+1", "＝1", "'=x.wav", "''-x", " '=x"]
    others = ["-abc_30.wav", "--é.wav", "-3", "+1e-5", "-1e+20", "a=b", "'tis", "a\tb\nc", r"audio\test\new\u0009.wav"]
    write_table(tmp_path / "out.csv", ["=title", "n"], [[text, -0.5] for text in formulas + others])
    written = read_rows(tmp_path / "out.csv")
    assert [row[0] for row in written] == ["'=title", *(f"'{text}" for text in formulas), *others]
    for table in (read_table(tmp_path / "out.csv"), read_table(save(as_workbook(data=written)))):
        assert table.header == ("=title", "n")
        assert [cells for _, cells in table.rows] == [[text, "-0.5"] for text in formulas + others]


def test_a_user_s_own_table_finds_a_file_whose_name_only_looks_guarded(tmp_path, save):
    sound = write_sound(tmp_path / "'=a.wav")
    assert read_corpus(save("file_name,caption\n'=a.wav,Rain\n")).items[0].source == sound


def test_a_guard_on_a_plain_name_is_removed_too_but_json_has_no_guards(save):
    assert read_references(save("file_name,caption\n'-a.wav, '-dog \n")) == {"-a.wav": ["-dog"]}
    assert read_references(save("""{"file_name": "'=a.wav", "caption": "'-dog"}""")) == {"'=a.wav": ["'-dog"]}


@pytest.mark.parametrize(
    "document",
    [
        {"audios": [{"audio_id": "a.wav", "captions": [{"caption": "Rain", "cap_id": 1}, {"caption": "Wind"}]}]},
        {"images": [{"filename": "a.wav", "sentences": [{"raw": "Rain", "tokens": ["rain"]}, {"raw": "Wind"}]}]},
        {
            "info": {},
            "licenses": [{"id": 1}],
            "images": [{"id": 7, "file_name": "a.wav"}, {"id": 8, "file_name": "b.wav"}],
            "annotations": [{"image_id": 7, "id": 8, "caption": "Rain"}, {"image_id": 7, "id": 7, "caption": "Wind"}],
        },
        {"annotations": [{"audio_id": "a.wav", "id": 1, "caption": text} for text in ("Rain", "Wind")]},
        [
            {
                "data": {"audio": "a.wav"},
                "annotations": [
                    {"result": [{"type": "choices", "value": {"choices": ["x"]}}, {"value": {"text": ["Rain"]}}]},
                    {"was_cancelled": True, "result": [{"value": {"text": ["Skipped"]}}]},
                    {"result": [{"type": "textarea", "value": {"text": ["Wind"]}}]},
                ],
            }
        ],
    ],
)
def test_captions_as_objects_or_joined_by_id_give_their_text(save, document):
    assert read_references(save(json.dumps(document), "t.json")) == {"a.wav": ["Rain", "Wind"]}


def test_objects_in_a_csv_cell_or_a_prediction_give_their_text(save):
    assert read_references(save("file_name,caption\na.wav,\"[{'text': 'Rain'}]\"\n")) == {"a.wav": ["Rain"]}
    assert read_predictions(save('{"file_name": "a", "prediction": [{"text": "Rain"}]}')) == [("a", "Rain")]
    with pytest.raises(AacpipeError, match="2 predictions"):
        read_predictions(save('{"file_name": "a", "prediction": ["Rain", "Wind"]}'))


@pytest.mark.parametrize("first", ["client_id", "speaker"])
@pytest.mark.parametrize("texts", [['"Go on', "Rain", 'he said."'], ['"Go," he said.', "Rain"], ['A 5" nail']])
def test_quotes_in_unquoted_tsv_are_text(save, first, texts):
    lines = [f"{first}\tpath\tsentence", *(f"x\t{number}\t{text}" for number, text in enumerate(texts))]
    assert list(read_references(save("\n".join(lines))).values()) == [[text] for text in texts]


@pytest.mark.parametrize("text", ["≤ α ^\n", "a } ^\n_ x\n", "€ rain\n", "año\n", "♪\n"])
def test_short_utf8_is_never_taken_for_anything_else(save, text):
    assert text_files.read_lines(save(text)) == text.splitlines()


def test_parquet_without_its_extra_gets_advice(save, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(AacpipeError, match=r"table\.csv is Parquet, which needs pyarrow.*extra parquet"):
        read_table(save(b"PAR1"))


def test_parquet_reads_like_csv_but_for_the_files_inside_it(tmp_path, caplog):
    pyarrow = pytest.importorskip("pyarrow", reason="needs the extra parquet")
    audio = [{"path": name, "bytes": b"RIFF"} for name in REFERENCES]
    columns = {"audio": audio, "captions": list(REFERENCES.values()), "seconds": [1.5, None, 2]}
    pytest.importorskip("pyarrow.parquet").write_table(pyarrow.table(columns), tmp_path / "t.parquet")
    assert read_references(tmp_path / "t.parquet") == REFERENCES
    assert "carries files inside it" in caplog.text


def test_a_youtube_file_finds_a_reference_that_is_its_bare_id():
    assert match_names(["Y7fmOlUlwoNg.wav"], ["7fmOlUlwoNg"]) == {"Y7fmOlUlwoNg.wav": "7fmOlUlwoNg"}
