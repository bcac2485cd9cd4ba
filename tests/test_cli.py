"""What all commands share."""

import json
import re
import tomllib
from dataclasses import asdict
from pathlib import Path

import pytest
from factories import cli, cli_json, config_of, read_rows

from aacpipe.model.commands.train_request import TrainRequest
from aacpipe.pipeline.base.settings import flatten

SMALL_COMPACT = ["--preset=compact", "--set=hidden=8", "--set=conv_channels=2", "--max-steps=1"]


@pytest.mark.parametrize(
    "command", ["-q run data --name=tiny", "run data --name=tiny --quiet", "run -q data --name=tiny"]
)
def test_quiet_works_before_and_after_the_command(trained, command):
    assert cli(*command.split()).stderr == ""
    assert "reused" in cli("run", "data", "--name=tiny").stderr


@pytest.mark.parametrize(
    "command",
    [
        "caption data/evaluation --run=tiny -o",
        "evaluate --run=tiny -o",
        "evaluate --run=tiny --per-clip",
        "check data -o",
    ],
)
def test_a_tsv_has_tabs(trained, command):
    for name in ("out.csv", "out.TSV"):
        cli(*command.split(), name)
    assert [line.split("\t") for line in Path("out.TSV").read_text().splitlines()] == read_rows(Path("out.csv"))


@pytest.mark.parametrize(("command", "code"), [("evaluate --run=none", 1), ("extract nowhere", 2), ("status --no", 2)])
def test_a_fatal_error_is_json_too(here, command, code):
    result = cli(*command.split(), "--json", code=code)
    assert f"Error: {json.loads(result.stdout)['error']}" in result.stderr


def test_epochs_that_a_user_sets_are_honoured(trained):
    def steps(name, *options):
        return cli_json("train", *SMALL_COMPACT, "--set=batch_size=12", f"--name={name}", *options)["total_steps"]

    Path("mine.toml").write_text('extends = "compact"\n[training]\nepochs = 5')
    assert [steps("a"), steps("b", "--set=epochs=12"), steps("c", "--config=mine.toml")] == [1000, 36, 15]
    assert "may override" in cli("train", *SMALL_COMPACT, "--set=epochs=12", "--set=fewest_steps=1000").stderr
    assert cli_json("train", *SMALL_COMPACT, "--set=epochs=12")["total_steps"] == 1000  # as it was begun


def test_the_default_on_a_cpu_tells_its_time_and_suggests_compact(trained):
    short = ["--device=cpu", "--set=batch_size=2", "--max-steps=2"]
    told = cli("train", *short).stderr
    assert re.search(r"--preset compact.*5,398 steps to go take about \d+ (second|minute|hour)", told, re.DOTALL)
    assert "--preset compact" not in cli("train", "--preset=model1", "--name=meant", *short).stderr


def test_every_preset_prints_as_a_config_that_gives_the_same(here):
    for name in cli_json("preset")["presets"]:
        Path("all.toml").write_text(cli("preset", name).stdout)
        config = config_of(TrainRequest(preset=name))
        assert config_of(TrainRequest(config_file=Path("all.toml"))) == config
        assert flatten(tomllib.loads(Path("all.toml").read_text())).keys() == flatten(asdict(config)).keys()
