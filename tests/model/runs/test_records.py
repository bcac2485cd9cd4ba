"""A run's record, its saved evaluations, and what is said of a model that has learned nothing."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from factories import TINY, cli, cli_json, replace_text, saying, states

from aacpipe.model.inference.captioner import Captioner

RUNS = Path("artifacts/runs")
DAMAGE = {
    "truncated": lambda text: text[: len(text) // 2],
    "lacking a key": lambda text: text.replace('"total_steps": 12,', ""),
    "lacking a setting": lambda text: text.replace('"learning_rate": 0.01,', ""),
    "changed digit": lambda text: text.replace('"learning_rate": 0.01', '"learning_rate": 0.07'),
    "no object": lambda text: "7",
    "gone": lambda text: "",
}


def damage(run, kind):
    path = RUNS / run / "run.json"
    text = DAMAGE[kind](path.read_text())
    assert text != path.read_text()
    path.write_text(text)
    if not text:
        path.unlink()


def weights(run):
    return torch.load(RUNS / run / "resume.pt")["weights"]


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_record_is_noticed_and_rebuilt_from_the_resume_file(trained, kind):
    cli("train", "--name=half", "--max-steps=4", "--device=cpu", *TINY)
    whole = (RUNS / "tiny/run.json").read_text()
    for run in ("half", "tiny"):
        damage(run, kind)
        assert states()[f"train {run}"] == "stale"
        assert "rebuilt" in cli("train", f"--name={run}", "--device=cpu").stderr
    assert (RUNS / "tiny/run.json").read_text() == whole
    assert set(states().values()) == {"fresh"}
    torch.testing.assert_close(weights("half"), weights("tiny"), rtol=0, atol=0)


@pytest.mark.parametrize("kind", DAMAGE)
def test_so_is_one_of_an_earlier_format(here, kind):
    shutil.copytree(Path(__file__).parents[2] / "released/format-3", "artifacts")
    shutil.copytree(RUNS / "released", RUNS / "sound")
    damage("released", kind)
    assert states()["train released"] == "stale"
    for run in ("released", "sound"):
        assert "Resuming from step 8" in cli("train", f"--name={run}", "--device=cpu").stderr
    torch.testing.assert_close(weights("released"), weights("sound"), rtol=0, atol=0)


def test_a_model_outlives_its_record_and_its_resume_file(trained):
    damage("tiny", "truncated")
    (RUNS / "tiny/resume.pt").unlink()
    assert "--restart" in cli("status").stdout
    assert cli_json("evaluate", "--run=tiny")["clips"] == 4
    assert "damaged or gone" in cli("train", "--name=tiny", code=1).stderr
    cli("train", "--name=tiny", "--restart", *TINY)
    assert (RUNS / "tiny.old-1/model.pt").exists()


@pytest.mark.parametrize("name", ["resume.pt", "evaluations/evaluation.json"])
@pytest.mark.parametrize("cut", [True, False])
def test_status_names_a_damaged_file(trained, name, cut):
    content = bytearray((RUNS / "tiny" / name).read_bytes())
    place = content.index(weights("tiny")["output.weight"].numpy().tobytes() if name == "resume.pt" else b"A dog")
    content[place] ^= 2
    (RUNS / "tiny" / name).write_bytes(content[:place] if cut else content)
    [stale] = [stage for stage in cli_json("status")["stages"] if stage["state"] != "fresh"]
    assert f"{name} is damaged" in stale["detail"]
    assert cli_json("run", "data", "--name=tiny")["evaluate"]["clips"] == 4


def test_damaged_lines_of_metrics_do_not_block_a_resume(trained):
    cli("train", "--name=half", "--max-steps=4", "--device=cpu", *TINY)
    with (RUNS / "half/metrics.jsonl").open("ab") as file:
        file.write(b'7\n[]\n{"stop": 3}\n{"step": "x"}\n\xff\0\n{"step": 2')
    cli("train", "--name=half", "--device=cpu")
    assert (RUNS / "half/metrics.jsonl").read_text() == (RUNS / "tiny/metrics.jsonl").read_text()


def test_a_restart_that_is_stopped_after_its_one_rename_leaves_the_old_run_whole(trained, monkeypatch):
    def files(run):
        return {path.relative_to(RUNS / run): path.read_bytes() for path in (RUNS / run).rglob("*") if path.is_file()}

    before, rename = files("tiny"), Path.rename

    def rename_and_stop(path, target):
        rename(path, target)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", rename_and_stop)
        cli("train", "--name=tiny", "--restart", code=130)
    cli("train", "--name=tiny", "--restart", "--device=cpu")
    assert sorted(path.name for path in RUNS.iterdir()) == ["tiny", "tiny.old-1"]
    assert files("tiny.old-1") == before
    torch.testing.assert_close(weights("tiny"), weights("tiny.old-1"), rtol=0, atol=0)


def test_a_model_that_has_learned_nothing_is_called_so_everywhere(trained):
    result = cli("run", "data", "--name=wild", *TINY, "--set=learning_rate=10")
    assert "(best)" not in result.stderr
    cli("report", "--run=wild", "--audio=none")
    cli("export", "--run=wild", "-o", "out")
    files = (Path(name).read_text() for name in ("artifacts/report.html", "out/README.md"))
    for told in (result.stdout, cli("status").stdout, json.dumps(cli_json("run", "data", "--name=wild")), *files):
        assert "no better than chance" in told
        assert "no better than one constant caption" in told
    assert cli_json("train", "--name=tiny")["verdict"] == ""


def test_a_model_that_beats_the_constant_caption_gets_no_verdict(trained, monkeypatch):
    right = ["a dog barks", "a bell rings", "rain is falling", "a dog barks"]
    monkeypatch.setattr(Captioner, "describe_features", saying(right))
    assert cli_json("evaluate", "--run=tiny")["verdict"] == ""


def test_a_report_after_an_export_has_the_baselines(trained):
    cli("train", "--name=new", *TINY)
    cli("export", "--run=new")
    cli("report", "--run=new", "--audio=none")
    assert "Best constant caption" in Path("artifacts/report.html").read_text()


def test_a_model_of_another_extractor_version_is_refused(trained):
    cli("export", "--run=tiny", "-o", "out")
    replace_text(Path("out/config.json"), '"extractor_version": 1', '"extractor_version": 7')
    torch.save(torch.load(RUNS / "tiny/model.pt") | {"extractor_version": 7}, RUNS / "tiny/model.pt")
    for run in ("tiny", "out"):
        for command in (["caption", "data/evaluation"], ["evaluate"], ["export", "-o", "copy"]):
            assert "extractor version 7" in cli(*command, f"--run={run}", code=1).stderr
        assert "extractor version 7" in cli("train", f"--init={run}", code=1).stderr
