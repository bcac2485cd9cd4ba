import json
import subprocess
import sys
from collections import Counter

import pytest
from click.testing import CliRunner
from factories import cli, write_sound

from aacpipe.cli import main
from aacpipe.pipeline.base.errors import AacpipeError
from aacpipe.pipeline.corpora import reading
from aacpipe.pipeline.corpora.audio_files import find_audio, unlisted_audio, with_audio
from aacpipe.pipeline.corpora.captions import read_references
from aacpipe.pipeline.corpora.clips import ClipList, Home
from aacpipe.pipeline.corpora.columns import TableOptions
from aacpipe.pipeline.corpora.reading import read_corpus
from aacpipe.pipeline.tables.text_files import read_lines


@pytest.fixture
def make(tmp_path):
    """Make a dataset folder from the names of audio files and the texts of tables."""

    def make(*audio, tables=None):
        for name, text in {**dict.fromkeys(audio, ""), **(tables or {})}.items():
            (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "set" / name).write_text(text, encoding="utf-8")
        return tmp_path / "set"

    return make


def listing(*names):
    return "file_name,caption\n" + "".join(f"{name},About {name}\n" for name in names)


def sources(path, **options):
    """Return {"split name": file}, with files relative to the dataset's folder."""
    root = path if path.is_dir() else path.parent
    items = read_corpus(path, TableOptions(**options)).items
    return {f"{item.split} {item.name}": item.source and item.source.relative_to(root).as_posix() for item in items}


def test_clotho_as_published(shared_data):
    dataset = read_corpus(shared_data / "clotho-v2.1")
    assert Counter(item.split for item in dataset.items) == {
        "development": 3839,
        "validation": 1045,
        "evaluation": 1045,
    }
    present = [item for item in dataset.items if item.source]
    assert len(present) == 40
    assert all(item.source.parts[-2:] == (item.split, item.name[:-3] + "flac") for item in present)
    assert all(len(item.texts) == 5 and item.tags for item in dataset.items)
    assert dataset.items[0].tags == ("noise", "radio")
    assert (dataset.layout, dataset.findings, unlisted_audio(dataset)) == ("Clotho", (), [])
    assert len(read_corpus(shared_data / "clotho-v1").items) == 2893 + 1045


@pytest.mark.parametrize(
    ("tables", "audio"), [("", ""), ("CLOTHO_v2.1/clotho_csv_files/", "CLOTHO_v2.1/clotho_audio_files/")]
)
def test_clotho_layouts(make, tables, audio):
    root = make(
        f"{audio}development/ a.flac",
        f"{audio}development/b.wav",
        tables={
            f"{tables}clotho_captions_development.csv": listing(" a.wav", "b.wav"),
            f"{tables}clotho_captions_evaluation.csv": listing("b.wav"),
            f"{tables}clotho_metadata_development.csv": "file_name,keywords\nb.wav,rain; wet\n a.wav,dog\n",
            f"{tables}clotho_metadata_test.csv": "file_name;license\nt.wav;CC0\n",
        },
    )
    expected = {
        "development  a.wav": f"{audio}development/ a.flac",
        "development b.wav": f"{audio}development/b.wav",
        "evaluation b.wav": None,
    }
    assert sources(root) == expected
    assert [item.tags for item in read_corpus(root).items] == [("dog",), ("rain", "wet"), ()]
    assert sources(root / f"{tables}clotho_captions_evaluation.csv") == {"evaluation b.wav": None}
    assert sources(make(f"{audio}test/t.wav")) == {**expected, "test t.wav": f"{audio}test/t.wav"}


def test_clotho_in_one_folder_leaves_namesakes_unpaired(make):
    tables = {
        "clotho_captions_development.csv": listing("a.wav", "b.wav"),
        "clotho_captions_evaluation.csv": listing("b.wav"),
    }
    root = make("a.wav", "b.wav", tables=tables)
    assert sources(root) == {"development a.wav": "a.wav", "development b.wav": None, "evaluation b.wav": None}


def test_audiocaps(make):
    header = "audiocap_id,youtube_id,start_time,caption\n"
    tables = {
        "test.csv": header + "1,-ab,10,Rain\n2,-ab,10.0,Rain\n3,gone,0,Wind\n",
        "train.csv": header + "4,xy,30,A dog\n5,twice,0,A cat\n6,twice,10,A cow\n",
    }
    root = make("audio/eval_segments/Y-ab.wav", "train/xy_30.flac", "train/Ytwice.wav", tables=tables)
    assert list(sources(root).items()) == [
        ("train xy_30", "train/xy_30.flac"),
        ("train twice_0", None),
        ("train twice_10", None),
        ("test -ab_10", "audio/eval_segments/Y-ab.wav"),
        ("test gone_0", None),
    ]
    assert (read_corpus(root).layout, read_corpus(root).findings) == ("AudioCaps", ())
    assert read_references(root / "test.csv") == {"-ab_10": ["Rain", "Rain"], "gone_0": ["Wind"]}
    with pytest.raises(AacpipeError, match=r"val\.csv, line 2: the start time is '1\.200'"):
        read_corpus(make(tables={"val.csv": header + "7,z,1.200,Rain\n"}))


def test_macs(make):
    text = """files:
- filename: 007.wav
  annotations:
  - {annotator_id: 1, sentence: no, tags: &shared [music, siren]}
  - {annotator_id: 2, sentence: 'it''s loud', tags: *shared}
  - {annotator_id: 3, sentence: null, tags: [birds]}
"""
    root = make(
        "audio/007.wav", tables={"MACS.yaml": text, "MACS_competence.csv": "annotator_id\tcompetence\n1\t0.5\n"}
    )
    dataset = read_corpus(root)
    assert [(item.texts, item.tags) for item in dataset.items] == [(("no", "it's loud"), ("music", "siren", "birds"))]
    assert (dataset.layout, sources(root)) == ("MACS", {"train 007.wav": "audio/007.wav"})
    assert dataset.findings[0].detail.endswith("MACS.yaml, line 6")
    for broken, message in [
        ("files: [a", "not valid YAML"),
        ("[" * 50_000, "MACS.yaml, line 1"),
        ("a: b", "not laid out"),
        ("files:\n- {filename: a.wav, annotations: [{sentence: [Rain]}]}", "line 2: not laid out"),
    ]:
        with pytest.raises(AacpipeError, match=message):
            read_corpus(make(tables={"MACS.yaml": broken}))


def test_wavcaps_keeps_subsets_apart(make):
    def subset(*ids):
        return json.dumps({"data": [{"id": id_, "caption": "Rain", "duration": 1, "audio": "wav_path"} for id_ in ids]})

    tables = {
        "json_files/AudioSet_SL/as_final.json": subset("Yq.wav"),
        "json_files/FreeSound/fsd_final.json": subset("1", 2),
        "json_files/SoundBible/sb_final.json": subset("1"),
        "json_files/blacklist/blacklist_exclude_test_ac.json": '{"AudioSet": ["Yq.wav"]}',
    }
    root = make("z/AudioSet_SL_flac/Yq.flac", "z/SoundBible_flac/1.flac", "z/SoundBible_flac/2.flac", tables=tables)
    assert read_corpus(root).layout == "WavCaps"
    assert sources(root) == {
        "train Yq.wav": "z/AudioSet_SL_flac/Yq.flac",
        "train 1": None,
        "train 2": None,
        "train SoundBible/1": "z/SoundBible_flac/1.flac",
    }


@pytest.mark.parametrize(
    ("tables", "prefix"),
    [
        ({"data/train/metadata.csv": listing("1.wav"), "data/test/metadata.csv": listing("1.wav")}, ""),
        ({"train.csv": listing("1.wav"), "meta_test.tsv": listing("1.wav")}, ""),
        ({"tables/train.csv": listing("1.wav"), "tables/test.jsonl": '{"file": "1.wav", "text": "Rain"}'}, ""),
        ({"all.csv": "audio,caption,Split\n1.wav,Rain,train\n1.wav,Wind,test\n1.wav,Storm, Train\n"}, ""),
        ({"metadata.csv": listing("data/train/1.wav", "data/test/1.wav")}, "data/{}/"),
    ],
)
def test_ways_to_give_splits(make, tables, prefix):
    root = make("data/train/1.wav", "data/test/1.wav", tables=tables)
    assert sources(root) == {
        f"{split} {prefix.format(split)}1.wav": f"data/{split}/1.wav" for split in ("train", "test")
    }


def test_a_lone_table_trains_on_its_own_audio(make):
    root = make("train/1.wav", "test/1.wav", tables={"test.csv": listing("1.wav"), "all.csv": listing("1.wav")})
    assert sources(root / "test.csv") == {"train 1.wav": "test/1.wav"}
    with pytest.raises(AacpipeError, match=r"'1\.wav' could be .* or .*--audio-dir"):
        read_corpus(root / "all.csv")
    assert sources(root / "all.csv", audio_dir="test") == {"train 1.wav": "test/1.wav"}


def test_a_split_carved_from_another_takes_only_unclaimed_files(make):
    tables = {"train.csv": listing("1.wav"), "val.csv": listing("1.wav", "2.wav")}
    root = make("audio/train/1.wav", "audio/train/2.wav", tables=tables)
    assert sources(root) == {"train 1.wav": "audio/train/1.wav", "val 1.wav": None, "val 2.wav": "audio/train/2.wav"}
    assert sources(make("audio/validation/3.wav"))["val 2.wav"] is None


@pytest.mark.parametrize(
    ("on_disk", "expected"),
    [
        (["sub/cafe\u0301.WAV"], {"sub\\café.wav": "sub/cafe\u0301.WAV"}),
        (["cafe\u0301/a.wav"], {"café/a.wav": "cafe\u0301/a.wav"}),
        (["café.wav"], {"cafe\u0301.wav": "café.wav"}),
        (["audio/a.wav", "other/a.wav"], {"C:\\me\\audio\\a.wav": "audio/a.wav"}),
        (["a.mp4", "a.flac", "take.2.ogg", "take.ogg"], {"a": "a.flac", "take.2": "take.2.ogg"}),
        (["a.wav.flac", "a.flac"], {"a.wav.wav": "a.wav.flac", "a.wav": "a.flac"}),
        ([" a.flac", "a.flac", "a .flac"], {"a .wav": "a .flac", " a.wav": " a.flac", "a.wav": "a.flac"}),
        ([".a.wav", "b.raw"], {".a.wav": ".a.wav", "b.raw": "b.raw"}),
        (["a.flac"], {"a.wav": None, "a.flac": "a.flac"}),
        (["a.flac"], {"a.wav": None, "a.mp3": None}),
        (["dog.wav"], {"Dog.wav": None, "dog.wav": "dog.wav"}),
        (["Dog.wav", "DOG.wav"], {"dog.wav": None}),
        (["dogs/1.wav"], {"cats/1.wav": None}),
        (["1.wav", "cats/2.wav"], {"cats/1.wav": None}),
        (["1.wav"], {"cats/1.wav": None, "dogs/1.wav": None}),
        (["._a.wav", "a.txt"], {"a.wav": None}),
        (["a.flac", " a.flac"], {"a.wav": None, "a.flac": "a.flac"}),
        (["A/1.flac", "a/1.flac"], {"A/1.wav": "A/1.flac", "a/1.wav": "a/1.flac"}),
    ],
)
def test_names_find_their_own_file_or_none(make, on_disk, expected):
    root = make(*on_disk, tables={"mine.csv": listing(*expected)})
    assert sources(root) == {f"train {name}": file for name, file in expected.items()}


def test_paths_may_leave_the_folder(make):
    root = make("a.wav", "b.wav")
    make(tables={"lists/mine.csv": listing("../a.wav", root / "b.wav")})
    assert [item.source for item in read_corpus(root / "lists/mine.csv").items] == [root / "a.wav", root / "b.wav"]


def test_outputs_and_stray_files_are_not_the_dataset(make):
    strays = {
        "artifacts/aacpipe.json": "{}",
        "artifacts/copy.csv": listing("x.wav"),
        "out.csv": "file_name,caption_predicted\na.wav,Rain\n",
        "predictions_test.csv": listing("a.wav"),
        "about.json": '{"name": "Sounds", "description": "Mine"}',
        "truth.json": '{"a": 1}',
        "README.txt": "Mine",
        "~$mine.xlsx": "lock",
    }
    root = make("a.wav", "sub/B.MP3", "artifacts/demo/x.wav", tables=strays)
    assert sources(root) == {"train a.wav": "a.wav", "train sub/B.MP3": "sub/B.MP3"}
    assert (read_corpus(root).layout, read_corpus(root).items[0].texts) == ("audio folder", ())
    others = {"classes.csv": "name,description\ndog,Barks\n", "licences.csv": "file,licence\na.wav,CC0\n"}
    make(tables={"mine.csv": listing("a.wav"), **others})
    assert sources(root) == {"train a.wav": "a.wav"}
    assert unlisted_audio(read_corpus(root)) == [root / "sub/B.MP3"]
    assert passed_over(root) == {}


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"clotho/clotho_captions_development.csv": listing("a.wav"), "own/t.csv": listing("b.wav")}, ["own/t.csv"]),
        ({"t.csv": listing("a.wav"), "deeper/more.csv": listing("b.wav")}, ["deeper/more.csv"]),
        ({"train.csv": listing("a.wav"), "notes.csv": listing("a.wav")}, ["notes.csv"]),
        ({"t.csv": listing("a.wav"), "broken.csv": 'file,caption\na.wav,"Rain\n'}, ["broken.csv"]),
        ({"t.csv": "id,file,caption\n1,a.wav,Rain\nlost words,,\n"}, ["t.csv, line 3"]),
        ({"a/b/c/t.csv": listing("a.wav")}, ["a/b/c/t.csv"]),
        ({"text": "a RAIN", "wav.scp": "a a.wav"}, ["text", "wav.scp"]),
        ({"1/2/1-2.trans.txt": "a RAIN", "1/3/1-3.trans.txt": "b RAIN"}, ["1/2/1-2.trans.txt and 1 more like it"]),
        ({"etc/x_train.fileids": "s/b", "etc/x_train.transcription": "GO (b)", "wav/s/b.raw": ""}, ["wav/s/b.raw"]),
    ],
)
def test_whatever_looks_like_data_and_is_not_used_is_named(make, here, files, named):
    root = make("a.wav", tables=files)
    assert list(passed_over(root)) == named
    assert f"Passed over ({len(named)})" in cli("check", root, "-j1", code=1).stdout
    assert CliRunner().invoke(main, ["build-vocab", str(root)]).stderr.count("Passing over") == len(named)


def test_common_voice_has_its_three_splits(make):
    names = ["train", "dev", "test", "validated", "other"]
    tables = {f"{name}.tsv": f'client_id\tpath\tsentence\nx\t{name}.mp3\t"Go."\n' for name in names}
    root = make(*(f"clips/{name}.mp3" for name in names), tables=tables)
    assert sources(root) == {f"{name} {name}.mp3": f"clips/{name}.mp3" for name in names[:3]}
    assert read_corpus(root).items[0].texts == ('"Go."',)
    assert list(passed_over(root)) == ["other.tsv", "validated.tsv"]


@pytest.mark.parametrize(
    ("folders", "splits"),
    [
        (["train_station", "test_flight"], ["train", "train"]),
        (["train", "dog", "rain"], ["train", "train", "train"]),
        (["train/test_tone", "test/train"], ["train", "test"]),
        (["train_set", "test-data", "extra"], ["train", "test", "extra"]),
    ],
)
def test_a_class_folder_is_no_split(make, folders, splits):
    names = [f"{folder}/1.wav" for folder in folders]
    assert [item.split for item in read_corpus(make(*names, tables={"metadata.csv": listing(*names)})).items] == splits


@pytest.mark.parametrize("pattern", ["{}/metadata.csv", "captions_{}.csv"])
def test_a_split_may_have_any_name_beside_known_ones(make, pattern):
    splits = ["train", "test", "hard"]
    root = make(
        *(f"{split}/1.wav" for split in splits), tables={pattern.format(split): listing("1.wav") for split in splits}
    )
    assert sources(root) == {f"{split} 1.wav": f"{split}/1.wav" for split in splits}


def test_label_studios_names_find_the_files_that_were_uploaded(make):
    names = {"/data/upload/3/09af77c1-my%20dog.wav": "my dog.wav", "/data/local-files/?d=field/a.wav": "field/a.wav"}
    root = make(*names.values(), tables={"export.csv": listing(*names)})
    assert list(sources(root).values()) == list(names.values())


def test_an_audiocaps_caption_that_was_broken_in_two_is_whole_again(make):
    rows = "1,ab,0,A bus idles and\rthen, far off, a horn\n2,cd,5,Rain\nfalls\n"
    root = make(tables={"train.csv": "audiocap_id,youtube_id,start_time,caption\n" + rows})
    assert [item.texts for item in read_corpus(root).items] == [
        ("A bus idles and then, far off, a horn",),
        ("Rain falls",),
    ]


def test_wavcaps_has_no_phantoms_and_its_blacklists_are_offered(make):
    def subset(*ids):
        return json.dumps({"data": [{"id": id_, "caption": "Rain", "duration": 1, "audio": "wav_path"} for id_ in ids]})

    tables = {
        "json_files/FreeSound/fsd_final.json": subset("1", "2"),
        "json_files/FreeSound/fsd_final_2s.json": subset("1"),
        "json_files/SoundBible/sb_final.json": subset("1"),
        "json_files/blacklist/blacklist_test.json": '{"AudioSet": ["Yq.wav"], "FreeSound": [1]}',
    }
    root, blacklist = make(tables=tables), "json_files/blacklist/blacklist_test.json"
    assert list(sources(root)) == ["train 1", "train 2", "train SoundBible/1"]
    assert "1 clip that it lists will be used. Pass it as --blacklist" in passed_over(root)[blacklist]
    options = {"blacklists": (str(root / blacklist),)}
    assert list(sources(root, **options)) == ["train 2", "train SoundBible/1"]
    assert list(passed_over(root, **options)) == ["1 clip", "json_files/FreeSound/fsd_final_2s.json"]


def test_a_table_without_captions_is_mentioned(make):
    root = make("a.wav", tables={"mine.csv": "Datei,Inhalt,Teil,Worte\na.wav,Regen,test,nass|laut\n"})
    assert read_corpus(root).layout == "audio folder"
    assert "--caption-column" in passed_over(root)["mine.csv"]
    (item,) = read_corpus(root, TableOptions("datei", ("Inhalt",), "Teil", "Worte")).items
    assert (item.split, item.name, item.texts, item.tags) == ("test", "a.wav", ("Regen",), ("nass", "laut"))
    with pytest.raises(AacpipeError, match="Did you mean 'Inhalt'"):
        read_corpus(root, TableOptions(caption_columns=("Inhlat",)))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"t.csv": "file,path,caption\na.wav,b.wav,Rain\n"}, "'file' or 'path'.*--name-column"),
        ({"t.csv": "file,text,description\na.wav,Rain,Wind\n"}, "'text' or 'description'.*--caption-column"),
        ({"t.csv": "file,caption,split\na.wav,Rain,\n"}, "line 2 has no split"),
        ({"a.csv": listing("a.wav"), "b.csv": listing("a.wav")}, r"several tables of captions \(a.csv, b.csv\)"),
        ({"test.csv": listing("a.wav"), "train.csv": listing("a,b.wav")}, "train.csv, line 2 has 4 cells"),
        ({"test.csv": listing("a.wav"), "train.csv": ""}, "train.csv is empty"),
        ({"t.csv": listing()}, "lists no clips"),
        ({"notes.txt": ""}, "no audio files and no table"),
        ({f"{version}/clotho_captions_development.csv": listing("a.wav") for version in "12"}, "Clotho twice"),
        ({}, "Cannot read the dataset"),
    ],
)
def test_doubt_stops_with_the_way_out(make, tables, message):
    with pytest.raises(AacpipeError, match=message):
        read_corpus(make(tables=tables))


def test_a_new_layout_needs_only_its_two_functions_and_a_row(here, monkeypatch):
    def recognise(location):
        return list(location.folders.files(location.path, lambda name: name.endswith(".said")))

    def read(location, files):
        clips, home = ClipList(), Home("train", (str(location.audio),))
        for file in files:
            name = file.relative_to(location.path).with_suffix("").as_posix()
            clips.clip(home, name).texts = tuple(filter(None, read_lines(file)))
        return with_audio(location, "sidecar captions", clips, location.audio)

    sound = write_sound(here / "data/park/dog.wav")
    sound.with_suffix(".said").write_text("A dog barks\nA dog growls\n")
    assert read_corpus(here / "data").layout == "audio folder"

    monkeypatch.setattr(reading, "LAYOUTS", [*reading.LAYOUTS[:-1], (recognise, read), reading.LAYOUTS[-1]])
    (item,) = read_corpus(here / "data").items
    assert (item.name, item.source, item.texts) == ("park/dog", sound, ("A dog barks", "A dog growls"))
    assert "sidecar captions" in cli("check", "data", "-j1").stdout
    cli("build-vocab", "data")


def test_findings(make):
    root = make(tables={"t.csv": "file,caption1,caption2\na,Rain,Wind\nb, ,Dog\na,Rain,Wind\na,Wind,Hail\n"})
    dataset = read_corpus(root)
    assert [item.texts for item in dataset.items] == [("Rain", "Wind", "Hail"), ("Dog",)]
    assert [(finding.kind, finding.name, finding.detail.split("t.csv, ")[1]) for finding in dataset.findings] == [
        ("empty caption", "b", "line 3"),
        ("duplicate row", "a", "line 4 repeats line 2"),
        ("duplicate row", "a", "line 5 repeats line 2"),
    ]


def test_find_audio_skips_litter_and_survives_link_loops(make, tmp_path):
    root = make("b.WAV", "a/z.m4a", "a/._z.m4a", ".git/x.wav", "__MACOSX/b.wav", "notes.txt", "../elsewhere/e.ogg")
    (tmp_path / "beside.wav").touch()
    for link, target in {
        "a/loop": root,
        "0": root / "a",
        "up": tmp_path,
        "self.wav": "self.wav",
        "c": "../elsewhere",
    }.items():
        (root / link).symlink_to(target)
    assert find_audio(root) == [root / "a/z.m4a", root / "b.WAV", root / "c/e.ogg"]


def test_importing_needs_nothing_heavy():
    code = """import sys
before = set(sys.modules)
import aacpipe.pipeline.corpora.captions, aacpipe.pipeline.corpora.reading
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert set(loaded) == {"aacpipe", "tqdm", "xxhash"}


def passed_over(path, **options):
    findings = read_corpus(path, TableOptions(**options)).findings
    return {each.name.removeprefix(f"{path}/"): each.detail for each in findings if each.kind == "passed over"}
