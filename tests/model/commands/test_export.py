import shutil
from pathlib import Path

import pytest
from factories import TINY, cli, cli_json

import aacpipe

WHAT_IT_SAYS = ["caption", "data/evaluation", "--alternatives=3", "--keywords=3"]


def test_an_export_says_what_its_ensemble_does_anywhere(trained):
    cli("train", "--preset=compact", *TINY)
    runs = ["--run=tiny", "--run=compact"]
    said, scores = cli_json(*WHAT_IT_SAYS, *runs), cli_json("evaluate", *runs)
    assert cli_json("export", *runs)["members"] == 2
    assert cli_json("evaluate", "--run=tiny+compact")["cider_d"] == scores["cider_d"]
    assert cli_json("report", "--run=tiny+compact", "--audio=none")["runs"] == ["tiny+compact"]
    assert "is an ensemble" in cli("train", "--init=tiny+compact", code=1).stderr
    shutil.move("artifacts/exports/tiny+compact", "elsewhere")
    shutil.rmtree("artifacts")

    files = {path.name for path in Path("elsewhere").iterdir()}
    assert files == {"README.md", "config.json", "model.safetensors", "vocabularies.json"}
    assert cli_json(*WHAT_IT_SAYS, "--run=elsewhere") == said
    assert aacpipe.load("elsewhere").caption("data/evaluation/e1.wav") == said["captions"]["e1.wav"]
    card = Path("elsewhere/README.md").read_text()
    assert f"| CIDEr-D | {scores['cider_d']:.3f} |" in card
    assert card.count("| Training data | data |\n| Splits | development |\n| Clips | 36 |") == 2
    cli("export", "--run=elsewhere", "-o", "copy")
    assert Path("copy/README.md").read_text() == card.replace("tiny+compact", "copy")


def test_the_card_warns_of_scores_on_training_clips_and_gives_none_of_an_earlier_model(trained):
    cli("evaluate", "--run=tiny", "--split=development")
    cli("export", "--run=tiny", "-o", "out")
    assert "'development' of data, which it was trained on" in Path("out/README.md").read_text()
    cli("train", "--name=other", *TINY, "--seed=1")
    shutil.copy("artifacts/runs/other/model.pt", "artifacts/runs/tiny")
    shutil.rmtree("artifacts/features")
    assert "will have no scores" in cli("export", "--run=tiny", "-o", "out").stderr
    assert "had not been scored" in Path("out/README.md").read_text()


def test_the_card_warns_of_copies_of_training_audio(trained):
    cli("export", "--run=tiny", "-o", "out")
    assert "too high" not in Path("out/README.md").read_text()
    shutil.copy("data/development/d0.wav", "data/evaluation/e0.wav")
    cli("extract")
    cli("evaluate", "--run=tiny")
    cli("export", "--run=tiny", "-o", "out")
    assert "but it was trained on the audio of 1 clip" in Path("out/README.md").read_text()


@pytest.mark.parametrize("name", ["README.md", "notes.txt", "config.json"])
def test_only_an_untouched_export_is_replaced(trained, name):
    for _ in range(2):
        cli("export", "--run=tiny", "-o", "out")
    mine = Path("out/config.json").read_text().replace('"beam": 5', '"beam": 2')
    Path("out", name).write_text(mine)
    for folder in ("out", "data", "."):
        assert "Name a" in cli("export", "--run=tiny", "-o", folder, code=1).stderr
    assert Path("out", name).read_text() == mine
    assert cli_json("caption", "data/evaluation/e0.wav", "--run=out")["captions"]
    assert sorted(path.name for path in Path().iterdir()) == ["artifacts", "data", "out"]


@pytest.mark.parametrize("name", ["model.safetensors", "vocabularies.json", "config.json"])
def test_a_damaged_export_gets_a_message(trained, name):
    cli("export", "--run=tiny", "-o", "out")
    content = Path("out", name).read_bytes()
    Path("out", name).write_bytes(content[:-2] + b"\1\1")
    with pytest.raises(aacpipe.AacpipeError, match="damaged"):
        aacpipe.load("out")
