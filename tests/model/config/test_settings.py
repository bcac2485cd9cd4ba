from dataclasses import asdict, replace

import pytest
from factories import TINY, cli, config_of

import aacpipe
from aacpipe import AacpipeError
from aacpipe.model.commands import train_request
from aacpipe.model.commands.train_request import TrainRequest
from aacpipe.model.config import preset_files
from aacpipe.model.config.settings import Config, TrainingSettings
from aacpipe.pipeline.base.settings import flatten, merge, setting_types

pytestmark = pytest.mark.usefixtures("here")


def changes(**request):
    """How the requested settings differ from the defaults."""
    defaults, config = flatten(asdict(Config())), flatten(asdict(config_of(TrainRequest(**request))))
    return {key: value for key, value in config.items() if value != defaults[key]}


@pytest.mark.parametrize(
    ("preset", "expected"),
    [
        ("model1", {}),
        ("model2", {"network.caption_keyword_block": "linear"}),
        ("model3", {"network.caption_keyword_block": "linear", "network.meta_keyword_block": False}),
        ("model4", {"augmentation.mixup_text": False}),
        ("Model5single", {"network.audio_embedding": "transformer", "network.hpss": False}),
        ("model6", {"network.hidden": 160, "network.encoder_layers": 1}),
        ("model1-param2", {"augmentation.idf_caption_sampling": False, "loss.meta_keyword_weight": 0.8}),
        ("model1-pooled-single", {"data.splits": ("development", "evaluation"), "network.hpss": False}),
    ],
)
def test_presets_are_section_2_7(preset, expected):
    assert changes(preset=preset) == expected


def test_the_short_form_keeps_the_network_losses_and_augmentation():
    assert {key.partition(".")[0] for key in changes(preset="model1-short")} == {"training"}


def test_the_papers_schedule_is_constant_for_300_epochs():
    settings = TrainingSettings()
    assert settings.total_steps(3842) == 300 * 81
    assert settings.learning_rate_at(0, 100) == settings.learning_rate_at(99, 100) == 1e-4


def test_warmup_and_cosine_decay():
    settings = TrainingSettings(learning_rate=1.0, warmup_steps=4, schedule="cosine")
    assert [settings.learning_rate_at(step, 100) for step in (0, 50, 100)] == pytest.approx([0.25, 0.5, 0])


def test_flags_beat_the_file_which_beats_the_preset(here):
    (here / "mine.toml").write_text("[network]\nhidden = 64\nheads = 2\n")
    assignments = ("heads=8", "schedule=cosine", "data.splits=a, b", "learning_rate=1")
    assert changes(preset="model6", config_file=here / "mine.toml", assignments=assignments, seed=3) == {
        "data.splits": ("a", "b"),
        "network.hidden": 64,
        "network.heads": 8,
        "network.encoder_layers": 1,
        "training.seed": 3,
        "training.learning_rate": 1.0,
        "training.schedule": "cosine",
    }


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("training.lerning_rate=1", "Did you mean 'training.learning_rate'"),
        ("network.batch_size=1", "Did you mean 'training.batch_size'"),
        ("training=1", "no setting 'training'"),
        ("batch_size", "KEY=VALUE"),
        ("batch_size=many", "must be a whole number, not 'many'"),
        ("batch_size=true", "must be a whole number"),
        ("batch_size=0", "at least 1"),
        ("learning_rate=nan", "at least 0"),
        ("schedule=cosin", "Did you mean 'cosine'"),
        ("hidden=121", "multiple of network.heads"),
    ],
)
def test_a_wrong_setting_is_explained(assignment, message):
    with pytest.raises(AacpipeError, match=message):
        changes(assignments=(assignment,))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[netwrk]\nhidden = 8", "Did you mean 'network.hidden'"),
        ("[network", "not valid TOML"),
        pytest.param("a = " + "[" * 9999, "not valid TOML", id="deep"),
    ],
)
def test_a_wrong_file_is_named(here, text, message):
    (here / "mine.toml").write_text(text)
    with pytest.raises(AacpipeError, match=rf"mine\.toml.*{message}"):
        changes(config_file=here / "mine.toml")


def test_a_misspelt_preset_gets_a_suggestion():
    with pytest.raises(AacpipeError, match="Did you mean 'model1-short'"):
        changes(preset="model1-shrot")


def test_every_key_can_drop_its_section():
    """A second key of one name would break the scripts that use the first."""
    keys = [key.rpartition(".")[2] for key in setting_types(Config)]
    assert len(set(keys)) == len(keys)


def test_a_small_dataset_gets_the_fewest_steps_and_no_more_validations():
    settings = TrainingSettings(batch_size=10, epochs=20, fewest_steps=1000)
    schedules = [(settings.total_steps(clips), settings.steps_between_validations(clips, 9)) for clips in (30, 2000)]
    assert schedules == [(1000, 50), (4000, 200)]


def test_a_run_goes_on_with_its_own_settings_whatever_has_become_of_its_preset(trained, monkeypatch):
    begin = ["train", "--preset=compact", "--name=mine"]
    cli(*begin, *TINY, "--max-steps=1")
    improved = merge(preset_files.preset_values("compact"), {"network": {"dropout": 0.5, "decoder_layers": 1}})
    monkeypatch.setattr(train_request, "preset_values", lambda *_: improved)
    assert "Resuming from step 1" in cli(*begin, *TINY, "--max-steps=2").stderr
    assert "Resuming from step 2" in cli(*begin, "--max-steps=3").stderr
    assert "network.dropout was 0.2, now 0.5" in cli(*begin, "--set=dropout=0.5", code=1).stderr
    assert '"compact", now "compact-short"' in cli("train", "--preset=CompactShort", "--name=mine", code=1).stderr
    cli(*begin, *TINY, "--restart", "--max-steps=1")
    assert aacpipe.load("mine").models[0].config.network.dropout == 0.5


def test_a_setting_of_another_kind_of_features_is_ignored_only_at_its_default():
    assert changes(assignments=("layers=4", "revision=")) == {}
    with pytest.raises(AacpipeError, match="layers is no setting of the features logmel-hpss"):
        changes(assignments=("layers=2",))


def test_a_large_validation_split_is_read_less_often():
    settings = TrainingSettings(batch_size=10, validation_share=0.1)
    assert [settings.steps_between_validations(1000, clips) for clips in (50, 100, 300)] == [100, 100, 300]
    assert replace(settings, validate_every=7).steps_between_validations(1000, 300) == 7
