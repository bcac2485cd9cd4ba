from pathlib import Path

import pytest
from factories import cli, cli_json, write_sound

from aacpipe.pipeline.corpora.captions import read_references
from aacpipe.pipeline.corpora.columns import TableOptions
from aacpipe.pipeline.corpora.passages import MOST_PASSAGES, passages_of
from aacpipe.pipeline.corpora.reading import read_corpus

EVENTS = "file,start,end,label\n"


def minutes(name, count=10):
    return {f"{name}@{60 * minute}-{60 * minute + 60}": [] for minute in range(count)}


@pytest.fixture
def passages(here):
    """Write a table or a track beside empty recordings, and return the marks of each passage by its name."""

    def read(text, name="table.csv", **options):
        for file, content in {"a.wav": "", "b.wav": "", name: text}.items():
            Path(file).write_text(content)
        corpus = read_corpus(here / name, TableOptions(**options))
        return {passage.name: list(passage.marks) for passage in passages_of(corpus)}

    return read


def test_the_minutes_with_marks_are_passages_and_so_is_one_of_each_gap(passages):
    assert passages("58\t61.5\tdog\n60.5\t61\tbell\n610\t611\tdog\n", "a.txt") == {
        "a@0-60": [(58, 60, "dog")],
        "a@60-120": [(0, 1.5, "dog"), (0.5, 1, "bell")],
        "a@300-360": [],
        "a@600-660": [(10, 11, "dog")],
    }
    assert passages("", "a.txt") == minutes("a")


@pytest.mark.parametrize(
    "table",
    [
        "file,start,end,caption\na.wav,1,2,A dog barks\n",
        f"{EVENTS}a.wav,1,2,a dog barks twice\na.wav,3,4,a bell rings far away\n",
        "file,label\na.wav,dog\nb.wav,nocall\n",
        "ytid,start,end,label\na,30,40,dog\n",
        "id,start,end,label\n" + "".join(f"video{n},{n},{n + 10},dog\n" for n in range(20)),
        f"{EVENTS}a.wav,1,2,dog\na.wav,3,4,\n",  # which sound is at 3 s?
        f"{EVENTS}a.wav,1,2,dog\na.wav,,,rain\n",  # when does it rain?
    ],
)
def test_a_tape_gives_no_passage_where_the_times_of_its_sounds_are_not_all_known(passages, table):
    assert passages(table, name_column=table.partition(",")[0]) == {}


def test_partial_marking_leaves_only_what_is_said_to_hold_no_sound(passages):
    table = f"{EVENTS}a.wav,1,2,dog\na.wav,1,2,nocall\na.wav,5,8,nocall\na.wav,10,12,[unsure]\nb.wav,,,\n"
    explicit = {"a.wav@5-8": [], **minutes("b.wav")}
    assert passages(table) == {"a.wav@0-60": [(1, 2, "dog")], "a.wav@10-12": [], **explicit}
    assert passages(table, is_partly_marked=True) == explicit
    assert passages("", "a.txt", is_partly_marked=True) == {}


@pytest.mark.parametrize(
    "table",
    [
        "file,caption\na.wav,A dog barks\nb.wav,[unsure]\n",
        "file,label\na.wav,dog\nb.wav, [Unsure] \n",
        "file,label\na.wav,dog;[unsure]\nb.wav,[UNSURE].\n",
        "file,caption_1,caption_2\na.wav,[unsure],A dog barks\nb.wav,[unsure],\n",
        "file,caption\na.wav,[unsure]\na.wav,A dog barks\nb.wav,[unsure]\n",
        "file,caption_predicted,keywords,correction\na.wav,[unsure],,A dog barks\nb.wav,A dog barks,dog,[unsure]\n",
    ],
)
def test_a_recording_that_is_only_unsure_is_a_passage_and_no_clip(passages, table):
    assert passages(table) == minutes("b.wav")
    corpus = read_corpus(Path("table.csv"))
    assert ([(item.name, len(item.texts)) for item in corpus.items], corpus.findings) == ([("a.wav", 1)], ())
    assert "unsure" not in str(corpus.items).lower().replace(str(Path.cwd()).lower(), "")
    Path("blacklist.lst").write_text("b.wav\n")
    assert passages(table, blacklists=(str(Path("blacklist.lst").absolute()),)) == {}


def test_check_counts_the_unsure_rows_and_refuses_a_table_of_nothing_else(here):
    write_sound(here / "a.wav"), write_sound(here / "b.wav", 1)
    Path("said.csv").write_text("file_name,caption_predicted\na.wav,A dog barks\nb.wav,[unsure]\n")
    told = cli("check", "said.csv", "-j1").stdout
    assert ("[unsure] stands in 1 row" in told, "Nothing is wrong" in told) == (True, True)
    assert cli_json("check", "said.csv", "-j1")["unsure"] == 1
    Path("said.csv").write_text("file_name,caption\nb.wav,[unsure]\n")
    assert "says [unsure] of all its audio" in cli("run", "said.csv", code=1).stderr
    assert read_references(Path("said.csv")) == {"b.wav": ["[unsure]"]}


def test_a_huge_dataset_gives_a_sample_with_all_of_a_rare_label_in_any_order_of_rows(passages):
    rows = [f"a.wav,{120 * n},{120 * n + 1},{'dog' if n % 100 else 'owl'}\n" for n in range(1000)]
    found = passages(EVENTS + "".join(rows))
    assert (len(found), sum(marks == [(0, 1, "owl")] for marks in found.values())) == (MOST_PASSAGES, 10)
    assert passages(EVENTS + "".join(reversed(rows))) == found
    assert len(passages(f"{EVENTS}a.wav,1,1e12,dog\na.wav,1e15,2e15,dog\n")) < 30
