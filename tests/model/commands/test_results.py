"""Seeds, the table of results, comparing runs, and the same from Python."""

import csv
import io
import json
import pickle
import shutil
import statistics
from pathlib import Path

import pytest
from factories import TINY, cli, cli_json, make_clotho, write_rows

import aacpipe

SETTINGS = {key: json.loads(value) for key, value in (flag.split("=")[1:] for flag in TINY)}


def test_seeds_are_folded_and_other_settings_are_not(trained):
    done = cli_json("run", "data", "--name=a", "--seeds=3", "--seed=4", *TINY)
    assert [each["train"]["run"] for each in done["runs"]] == ["a-seed4", "a-seed5", "a-seed6"]
    assert "Training" not in cli("run", "data", "--name=a", "--seeds=2", "--seed=4", *TINY).stderr
    assert "don't inherit" in cli("run", "data", "--name=a", "--seeds=4", "--seed=4", code=1).stderr
    assert cli_json("results", "--run=a")["systems"] == done["results"]["systems"]
    cli("train", "--name=wide", *TINY, "--set=hidden=12")
    cli("train", "--name=early", "--seed=9", "--max-steps=4", *TINY)

    runs = [f"--run={name}" for name in ("a-seed4", "wide", "a-seed5", "early", "a-seed6")]
    table = cli_json("results", *runs)
    a, wide, early = table["systems"]
    values = [each["evaluate"]["bleu_1"] for each in done["runs"]]
    assert len(set(values)) > 1
    expected = {"mean": statistics.fmean(values), "deviation": statistics.stdev(values), "values": values}
    assert (a["name"], a["seeds"], a["scores"]["bleu_1"]) == ("a", [4, 5, 6], expected)
    assert (a["settings"], wide["settings"]) == ({"network.hidden": 8}, {"network.hidden": 12})
    assert (early["scores"]["bleu_1"]["deviation"], "'early' stands at step 4" in str(table["notes"])) == (None, True)

    cell = f"{expected['mean']:.3f} ± {expected['deviation']:.3f}"
    assert cell in cli("results", *runs).stdout
    assert f"| a | 3 | data/evaluation | {cell} |" in cli("results", *runs, "--format=markdown").stdout
    cli("results", *runs, "-o", "table.tex")
    assert f"a & 3 & data/evaluation & {cell} &".replace("±", r"$\pm$") in Path("table.tex").read_text()
    row = next(csv.DictReader(io.StringIO(cli("results", *runs, "--format=csv").stdout)))
    assert (float(row["bleu_1_deviation"]), row["network.hidden"]) == (expected["deviation"], "8")


def test_a_copy_or_another_dataset_is_no_further_seed(trained):
    shutil.copytree("artifacts/runs/tiny", "artifacts/runs/copy")
    cli("run", make_clotho(trained / "more", development=20, test=3), "--name=more", "--seed=1", *TINY)
    found = [(each["runs"], each["dataset"]) for each in cli_json("results")["systems"]]
    assert found == [(["copy"], "data"), (["more"], "more"), (["tiny"], "data")]
    assert "options that it was trained with" in cli("run", "data", "--name=tiny", "--seeds=2", code=1).stderr


@pytest.mark.parametrize(
    ("format", "shown"),
    [("csv", r"'=_a_|b&$\x"), ("markdown", r"=\_a\_\|b\&$\\x"), ("latex", r"=\_a\_\textbar{}b\&\$\textbackslash{}x")],
)
def test_a_run_s_name_stays_text(trained, format, shown):
    odd = shutil.copytree("artifacts/runs/tiny", r"=_a_|b&$\x")
    assert shown in cli("results", f"--run={odd}", f"--format={format}").stdout


def test_comparing_runs_is_comparing_their_files(trained):
    cli("train", "--name=other", "--seed=1", *TINY)
    of_runs = cli_json("compare", "tiny", "other")
    a, b = (f"artifacts/runs/{run}/evaluations/evaluation.csv" for run in ("tiny", "other"))
    references = "data/clotho_captions_evaluation.csv"
    for arguments in ([a, b, references], ["tiny", b], [a, "other", "data"], ["tiny", "other", references]):
        assert cli_json("compare", *arguments) == of_runs
    assert of_runs["vocabulary"]["a"] == cli_json("score", a, references)["vocabulary"] > 0
    assert "needs REFERENCES" in cli("compare", a, b, code=1).stderr
    assert "Did you mean 'other'" in cli("compare", "tiny", "othr", code=1).stderr
    assert "does not exist" in cli("compare", a, "lost.csv", references, code=1).stderr


def test_run_in_python_is_the_command(trained, capsys):
    result = aacpipe.run(trained / "data", name="again", settings=SETTINGS, device="cpu")
    assert result["evaluate"]["cider_d"] == cli_json("evaluate", "--run=tiny")["cider_d"]
    assert "Training 'again'" in capsys.readouterr().err
    assert repr(aacpipe.run("data", name="again", quiet=True)) == cli("run", "data", "--name=again").stdout.rstrip()
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    with pytest.raises(aacpipe.AacpipeError, match="Did you mean"):
        aacpipe.run("data", settings={"training": {"epoch": 1}})


def test_features_come_with_their_captions(trained):
    shutil.rmtree("data")
    features = pickle.loads(pickle.dumps(aacpipe.open_features()))
    assert features.captions(("evaluation", "e1.wav")) == ["A bell rings.", "A bell rings in the distance."]
    with pytest.raises(KeyError):
        features.captions(("evaluation", "lost.wav"))


def test_score_takes_lists_dictionaries_and_files(here):
    said, wanted = {"a.wav": "A dog barks!", "b.wav": "a bell"}, {"b.wav": ["A bell rings", "bells"], "a.wav": "A dog"}
    write_rows(here / "said.csv", [["file_name", "caption_predicted"], *said.items()])
    write_rows(
        here / "wanted.csv",
        [["file_name", "caption"], *(["b.wav", each] for each in wanted["b.wav"]), ["a.wav", "A dog"]],
    )
    expected = cli_json("score", "said.csv", "wanted.csv")
    for pair in [
        (said, wanted),
        ("said.csv", wanted),
        (said, here / "wanted.csv"),
        (reversed(said.values()), wanted.values()),
    ]:
        assert aacpipe.score(*pair) == expected
    padded = [["A bell rings", "", "bells"], {"caption_1": "A dog", "caption_2": " "}]
    assert aacpipe.score(reversed(said.values()), padded) == expected
    assert expected["vocabulary"] == 4
    assert str(aacpipe.score(said, wanted)) == cli("score", "said.csv", "wanted.csv").stdout.rstrip()
    assert aacpipe.score(["one two"], ["one too"], task="speech")["wer"] == 50


@pytest.mark.parametrize(
    ("said", "wanted", "told"),
    [
        (["a"], ["a", "b"], "1 predictions, but references for 2"),
        (["a"], {"x": "a"}, "only with a list"),
        ([None], ["a"], "must be text, not None"),
        (["a"], [[]], "must be text"),
        ({"a", "b"}, ["a", "b"], "only with a list"),
        (["a"], [""], "all empty"),
        ([], [], "nothing to score"),
        ({"x": "a"}, {"x": "a", "y": "b"}, "missing 1 of"),
    ],
)
def test_score_names_what_does_not_pair(said, wanted, told):
    with pytest.raises(aacpipe.AacpipeError, match=told):
        aacpipe.score(said, wanted)


def test_seeds_owe_nothing_to_the_plain_run_and_never_differ_in_other_settings(trained):
    cli("train", "--name=s", *TINY, "--seed=5", "--max-steps=1")
    seeds = ["run", "data", "--preset=model4", "--name=s", *TINY, "--max-steps=1"]
    assert cli_json(*seeds, "--set=dropout=0.5", "--seeds=1")["runs"][0]["train"]["run"] == "s-seed0"
    assert "'s-seed1' would differ from 's-seed0': network.dropout" in cli(*seeds, "--seeds=2", code=1).stderr
