"""An output that is as aacpipe wrote it is replaced, and no other is ever lost."""

import shutil
from pathlib import Path

import pytest
from factories import cli, read_rows, states, write_rows

from aacpipe.pipeline.base.outputs import Output

CAPTION = "caption data/evaluation/e0.wav --run=tiny"
SAVED = "artifacts/runs/tiny/evaluations/evaluation.csv"


@pytest.mark.parametrize(
    "command",
    [
        *(f"{CAPTION} -o out.{ending}" for ending in ("csv", "json", "srt", "vtt")),
        f"{CAPTION} --format=text -o out.txt",
        "evaluate --run=tiny -o out.csv",
        "evaluate --run=tiny --per-clip out.csv",
        f"score {SAVED} data --per-clip out.csv",
        "check data -j1 -o out.csv",
        "report --audio=none -o out.html",
    ],
)
def test_an_unedited_output_is_replaced_and_an_edited_one_only_by_force(trained, command):
    path = Path(command.split()[-1])
    for _ in range(2):
        cli(*command.split())
    ours = path.read_bytes()
    path.write_bytes(ours + b"a correction\n")
    told = cli(*command.split(), code=2).stderr
    assert f"{path} was changed after aacpipe wrote it. Pass --force to replace it." in told
    assert path.read_bytes() == ours + b"a correction\n"
    cli(*command.split(), "--force")
    assert path.read_bytes() == ours
    assert list(Path().glob("out*")) == [path]


def test_a_file_that_only_looks_like_an_output_is_refused(trained):
    mine = write_rows(Path("out.csv"), [["file_name", "caption_predicted"], ["e0.wav", "my words"]]).read_bytes()
    assert "no record of it" in cli(*CAPTION.split(), "-o", "out.csv", code=2).stderr
    assert Path("out.csv").read_bytes() == mine


def test_the_ledger_outlives_the_cache_and_one_in_the_cache_still_counts(here, monkeypatch):
    for kind in ("cache", "state"):
        monkeypatch.setenv(f"XDG_{kind.upper()}_HOME", str(here / kind))
    output = Output(here / "out.csv", "captions")
    output.write(b"first")
    assert (output.objection, Path("cache").exists()) == ("", False)
    Path("state").rename("cache")
    assert not output.objection
    shutil.rmtree("cache")
    assert "no record of it" in output.objection


def test_an_edit_during_the_work_is_kept(here):
    output = Output(here / "out.srt", "captions")
    output.write(b"first")
    assert not output.objection
    output.path.write_bytes(b"mine")
    output.write(b"second")
    assert {path.name: path.read_bytes() for path in here.iterdir()} == {"out.srt": b"second", "out.srt.old-1": b"mine"}


def test_corrections_in_a_runs_own_predictions_are_kept(trained):
    corrected = write_rows(Path(SAVED), [["file_name", "caption_predicted"], ["e0.wav", "my words"]]).read_bytes()
    assert states()["evaluate tiny on evaluation"] == "stale"
    cli("run", "data", "--name=tiny")
    cli("evaluate", "--run=tiny")
    assert [path.read_bytes() for path in Path().glob(f"{SAVED}.old-*")] == [corrected]


def test_evaluate_gives_scores_and_its_file_where_the_artifacts_cannot_be_written(trained):
    shutil.rmtree(Path(SAVED).parent)
    Path(SAVED).parent.touch()  # a file in the folder's place stops root too
    result = cli("evaluate", "--run=tiny", "-o", "elsewhere.csv")
    assert ("CIDEr-D" in result.stdout, "not kept with the run" in result.stderr) == (True, True)
    assert len(read_rows(Path("elsewhere.csv"))) == 5
