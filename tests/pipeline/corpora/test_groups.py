import json
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest
from factories import cli, cli_json, make_clotho, write_rows, write_sound

from aacpipe.model.config.settings import Config
from aacpipe.model.training.hold_out import at_random, divide
from aacpipe.pipeline.base.errors import AacpipeError
from aacpipe.pipeline.base.tasks import TRANSLATION
from aacpipe.pipeline.corpora.columns import TableOptions
from aacpipe.pipeline.corpora.reading import read_corpus
from aacpipe.pipeline.workspace.workspace import Workspace


def table(**columns):
    """Sixty rows of two labels, whose names say nothing. Row n is of the recording n % 20."""
    rows = [[f"{n}.wav", ("dog", "bell")[n % 2], *(cell(n) for cell in columns.values())] for n in range(60)]
    return write_rows(Path("data/meta.csv"), [["file_name", "label", *columns], *rows]).parent


def source(n):
    return n % 20


@pytest.mark.parametrize(
    ("columns", "used"),
    [
        ({"fsID": source}, "fsID"),
        ({"Source File": source}, "Source File"),
        ({"recording_id": source}, "recording_id"),
        ({"src_file": source, "fold": lambda n: n % 5}, "fold"),
        ({"src_file": source, "fold": lambda n: n % 5 if n else 1}, "fold"),  # one recording is in two folds
        ({"src_file": source, "fold": lambda n: n % 7}, "src_file"),  # folds that were drawn row by row
        ({"src_file": source, "fold": lambda n: 1}, "src_file"),
        ({"src_file": source, "fold": lambda n: n % 5, "split": lambda n: ("train", "test")[n % 20 > 14]}, "src_file"),
        ({"src_file": lambda n: "", "fold": lambda n: n % 5}, "fold"),
        ({"fold": lambda n: n // 30}, ""),
        ({"src_file": lambda n: n % 4}, ""),  # two for each label
        ({"src_file": lambda n: n}, ""),
        ({"source": source, "folder": source}, ""),
    ],
)
def test_a_column_is_honoured_unless_it_is_of_no_use(here, columns, used):
    corpus = read_corpus(table(**columns))
    assert corpus.grouped_by == (used and f"the column '{used}'")
    assert [item.group for item in corpus.items] == [str(columns[used](n)) if used else "" for n in range(60)]


def test_an_option_comes_before_any_column(here, caplog):
    data = table(fold=lambda n: n % 5, site=lambda n: "NA" if n > 57 else n // 30, country=lambda n: "fi")
    assert {item.group for item in read_corpus(data, TableOptions(group_column="Site")).items} == {"0", "1", ""}
    assert not read_corpus(data, TableOptions(group_column="country")).grouped_by
    assert "tells no two clips apart" in caplog.text
    groups = [item.group for item in read_corpus(data, TableOptions(group_pattern=r"^(\d)\d")).items]
    assert groups == [""] * 10 + [str(n // 10) for n in range(10, 60)]
    assert "captures nothing in 10 names, such as '0.wav'" in caplog.text


@pytest.mark.parametrize(
    ("pattern", "group"),
    [(r"^(\d+)-", "17"), (r"\d+", "17"), (r"/(\w+)/", "day2"), (r"day\d", "day2"), (r"(\d+)-(.)", "17-b")],
)
def test_a_pattern_looks_at_the_file_s_own_name_first(here, pattern, group):
    write_rows(Path("data/a.csv"), [["file_name", "caption"], ["x9/day2/17-b.wav", "A"], ["x9/day3/18-b.wav", "B"]])
    assert read_corpus(Path("data"), TableOptions(group_pattern=pattern)).items[0].group == group


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group_column": "sight"}, r"no column 'sight' \(--group-column\). Did you mean 'site'"),
        ({"group_pattern": "(a"}, "is no regular expression"),
        ({"group_pattern": "(x+)-"}, "captures nothing in any name .* such as '0.wav'"),
        ({"group_pattern": "(.)", "group_column": "site"}, "not both"),
    ],
)
def test_a_wrong_option_is_refused(here, options, message):
    with pytest.raises(AacpipeError, match=message):
        read_corpus(table(site=source), TableOptions(**options))


def test_a_column_is_refused_for_a_layout_without_one(here):
    write_sound(here / "sounds/dog/0.wav")
    for data in ("sounds", make_clotho(here / "clotho", audio=False)):
        assert "with --group-pattern" in cli("check", data, "--group-column=fold", code=1).stderr


def test_check_tells_how_it_grouped_and_finds_a_recording_in_two_splits(here):
    rows = [[f"{n}.wav", "dog", n // 2, "train" if n < 7 else "test"] for n in range(10)]
    for seed, row in enumerate(rows):
        write_sound(here / "data" / row[0], seed, seconds=0.1)
    write_rows(here / "data/meta.csv", [["file_name", "label", "src_file", "split"], *rows])
    result = cli_json("check", "data", "-j1")
    assert result["grouped_by"] == "the column 'src_file'"
    assert [(each["kind"], each["split"], each["name"]) for each in result["findings"]] == [
        ("shared recording", "test", "7.wav")
    ]
    write_rows(here / "data/meta.csv", [["file_name", "label", "fold", "split"], *rows])
    assert cli_json("check", "data", "-j1")["findings"] == []  # a fold is no recording
    (here / "data/meta.csv").unlink()
    assert "clips are grouped by their names, which only count up" in cli("check", "data", "-j1").stdout


def sides(data, options=None, config=None):
    dataset = Workspace().dataset([data], options)
    return divide(sorted(dataset.listing.digests), ["train"], None, dataset, config or Config())


def test_compose_and_train_keep_folds_and_recordings_whole(here):
    data = table(src_file=source, fold=lambda n: n % 5)
    for n in range(60):
        write_sound(data / f"{n}.wav", n, seconds=0.2)
    assert cli_json("compose", data, "scenes", "--scenes=30", "-j1")["grouped_by"] == "the column 'fold'"
    folds = defaultdict(set)
    for scene in json.loads(Path("scenes/manifest.json").read_text())["scenes"]:
        folds[scene["split"]].update(int(Path(sound["source"]).stem) % 5 for sound in scene["sounds"])
    assert (list(map(len, folds.values())), len(set().union(*folds.values()))) == ([3, 1, 1], 5)
    assert [len({int(name[:-4]) % 5 for _, name in side}) for side in sides(data)] == [4, 1]


def test_sentences_are_held_out_at_random_unless_groups_are_stated(here):

    config = SimpleNamespace(task=TRANSLATION, data=Config().data)
    for language in ("en", "de"):
        (here / f"train.{language}").write_text("".join(f"{language} {n}\n" for n in range(200)))
    training, validation = sides(here, config=config)
    assert validation == sorted(at_random(training + validation, 96))
    training, validation = sides(here, TableOptions(group_pattern=r"(\d)$"), config)
    assert [len({name[-1] for _, name in side}) for side in (training, validation)] == [9, 1]


def test_the_takes_of_real_recordings_stay_together(here, shared_data):
    for file in (shared_data / "esc10").glob("*/[1345]-*"):
        (here / "esc" / file.parent.name).mkdir(parents=True, exist_ok=True)
        (here / "esc" / file.parent.name / file.name).symlink_to(file)
    training, validation = ({name.rpartition("-")[0] for _, name in side} for side in sides(here / "esc"))
    assert not training & validation
    assert len({name.split("/")[0] for name in validation}) == 10
