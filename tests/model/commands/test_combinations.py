import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from factories import TINY, cli, cli_json, config_of, replace_text, states, write_rows, write_sound

from aacpipe.model.commands.train_request import TrainRequest
from aacpipe.model.training.batches import batch_source
from aacpipe.model.training.data import TrainingData
from aacpipe.pipeline.workspace.workspace import Workspace

pytestmark = pytest.mark.slow


@pytest.fixture
def two(trained):
    """`data` in Clotho's layout, and `more` with a name of the other's and only a training split."""
    rows = [[f"d{index}.wav", "A kettle whistles"] for index in range(20)]
    for seed, (name, _) in enumerate(rows):
        write_sound(trained / "more" / name, seed)
    write_rows(trained / "more/captions.csv", [["file_name", "caption"], *rows])
    return ["--name=both", "--device=cpu", *TINY]


def test_they_are_trained_on_together_and_scored_each_by_itself(two):
    result = cli_json("run", "data", "more", *two)
    assert (result["extract"]["extracted"], result["extract"]["reused"]) == (20, 43)
    assert {"kettle", "dog"} <= set(torch.load("artifacts/runs/both/model.pt")["words"])
    each = result["evaluate"]["datasets"]
    assert {name: (own["split"], own["clips"]) for name, own in each.items()} == {
        "data": ("test", 4),
        "more": ("held-out", 2),
    }
    alone = cli("evaluate", "data", "--run=both", "--json")
    assert json.loads(alone.stdout)["bleu_1"] == each["data"]["bleu_1"]
    assert "was trained on" not in alone.stderr
    again = cli("run", "more", "data", *two).stdout
    assert "already finished" in again
    assert "Each dataset" in again
    assert set(states().values()) == {"fresh"}
    assert cli("prune", "--yes").stdout == "Nothing to free.\n"
    assert cli_json("report", "--run=both", "--audio=link")["linked"] == 4
    replace_text(Path("more/captions.csv"), "A kettle", "A pot")
    assert (states()["train both"], states()["train tiny"]) == ("stale", "fresh")


def test_stage_by_stage_gives_the_same_even_without_the_datasets(two):
    cli("run", "data", "more", "--artifacts=whole", *two)
    cli("extract", "data", "more")
    cli("build-vocab")
    for name in ("data", "more"):
        shutil.rmtree(name)
    cli("train", *two)
    whole, staged = (torch.load(f"{root}/runs/both/model.pt")["weights"] for root in ("whole", "artifacts"))
    torch.testing.assert_close(staged, whole, rtol=0, atol=0)
    assert list(cli_json("evaluate", "--run=both")["datasets"]) == ["data", "more"]


@pytest.mark.parametrize("preset", ["model1", "compact"])
def test_a_weight_says_how_often_each_clip_is_drawn(two, preset):
    cli("extract", "data", "more")
    cli("build-vocab")
    config = config_of(
        TrainRequest(preset, weights=("./more/=6",), assignments=("idf_clip_sampling=false", "batch_size=6"))
    )
    assert config.data.weights == ("more=6",)
    data = TrainingData.read(Workspace().dataset(), config)
    source = batch_source(data, config, np.zeros((3, 64)))
    if preset == "model1":
        drawn = source.draw_clips(2000, np.random.default_rng(0))
    else:
        drawn = [data.training[index] for step in range(90) for index in source.clips_of_step(step)]
    assert np.mean([name.startswith("more/") for _, name in drawn]) == pytest.approx(6 * 18 / (6 * 18 + 36), abs=0.03)


def test_training_audio_that_copies_another_dataset_s_test_split_is_reported(two):
    soundfile.write("more/d9.flac", *soundfile.read("data/evaluation/e1.wav", dtype="int16"))
    Path("more/d9.wav").unlink()
    [finding] = cli_json("check", "data", "more", code=1)["findings"]
    assert (finding["name"], finding["detail"]) == ("more/d9.wav", "the same audio as test/data/e1.wav")
    assert "more/d9.wav: the same audio as test/data/e1.wav" in cli("run", "data", "more", "--max-steps=1", *two).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("data ./data", "named twice"),
        ("data more --weight=mroe=2", "Did you mean 'more'"),
        ("data more --weight=more=0", "a number above 0"),
        ("data --weight=data=2", "is the only one"),
        ("data text", "datasets of one kind"),
    ],
)
def test_what_is_refused(two, arguments, message):
    for language in ("en", "de"):
        write_rows(Path(f"text/train.{language}"), [["Hello"]])
    assert message in cli("run", *arguments.split(), code=1).stderr
