"""Every network through training, resuming and decoding, on a simulated GPU."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from factories import TINY, cli
from simulated_gpu import GPU, DeviceFault, SimulatedGpu
from task_data import SMALL

from aacpipe.model.nets import losses
from aacpipe.model.runs.metrics import read_metrics
from aacpipe.model.training.learner import Learner
from aacpipe.pipeline.base.devices import choose_device
from aacpipe.pipeline.base.errors import AacpipeError

CAPTIONERS = {"model1": [], "model3": ["encoder=cfe"], "model5": [], "compact": []}
OTHERS = [
    ("speech", []),
    ("speech", ["encoder=pyramid", "encoder_layers=2", "input_feeding=true", "attention=concat"]),
    ("translation", ["encoder=transformer", "decoder=transformer", "normalisation=sentences"]),
    ("translation", ["encoder=lstm", "optimizer=sgd"]),
    ("latex", []),
    ("latex", ["encoder=row-lstm"]),
]


@pytest.fixture
def gpu(monkeypatch):
    device, learn_from = SimulatedGpu(), Learner.learn_from

    def step(learner, batches):
        with device.no_waiting():
            return learn_from(learner, batches)

    monkeypatch.setattr(Learner, "learn_from", step)
    return device


def flags(*settings):
    return [f"--set={each}" for each in settings]


def step_losses(here, run):
    return [entry["loss"] for entry in read_metrics(here / "artifacts/runs" / run / "metrics.jsonl") if "loss" in entry]


def assert_it_learns_as_on_the_cpu(here, gpu, options):
    options = [*options, *flags("dropout=0", "input_dropout=0", "steps=3", "validate_every=3", "beam=2")]
    cli("train", "--name=host", "--device=cpu", *options)
    with gpu.plugged_in():
        cli("train", "--name=remote", "--device=cuda", "--max-steps=1", *options)
        assert "Resuming from step 1" in cli("train", "--name=remote", "--device=cuda").stderr
        cli("evaluate", "--run=remote", "--device=cuda")
    assert gpu.calls > 1000
    assert step_losses(here, "remote") == pytest.approx(step_losses(here, "host"), rel=1e-3)


@pytest.mark.parametrize("preset", CAPTIONERS)
def test_a_captioner(trained, gpu, preset):
    assert_it_learns_as_on_the_cpu(trained, gpu, [f"--preset={preset}", *TINY, *flags(*CAPTIONERS[preset])])


@pytest.mark.parametrize(("task", "settings"), OTHERS)
def test_an_encoder_decoder(learned, gpu, task, settings):
    assert_it_learns_as_on_the_cpu(learned(task), gpu, [f"--preset=cfe-{task}", *SMALL, *flags(*settings)])


def test_a_gpu_that_is_counted_but_cannot_be_used_is_not_chosen(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type != "cuda"
    with pytest.raises(AacpipeError, match="no device 'cuda'"):
        choose_device("cuda")


def test_each_copy_of_a_network_has_its_recurrent_weights_in_one_block(trained, monkeypatch):
    """cuDNN warns of scattered ones, and gathers them at every call."""
    flattened, forward = [], torch.nn.LSTM.forward

    def checked(self, *arguments):
        assert any(self is each for each in flattened)
        return forward(self, *arguments)

    monkeypatch.setattr(torch.nn.LSTM, "flatten_parameters", lambda self: flattened.append(self))
    monkeypatch.setattr(torch.nn.LSTM, "forward", checked)
    cli("train", "--preset=compact", *TINY, *flags("steps=1"))
    assert flattened


def test_fine_tuning_calibrating_exporting_events_and_search(listener, here, gpu):
    def answers(device):
        shutil.rmtree(here / "artifacts/cache")
        commands = ["caption", "--events", "--keywords=1", "--min-confidence=0.01"], ["search", "dogs", "--top=1"]
        return [cli(*each, "data/dog0.wav", "--run=listener", "-j1", device).stdout.split()[:4] for each in commands]

    expected = answers("--device=cpu")
    with gpu.plugged_in():
        assert answers("--device=cuda") == expected
        cli("train", "--init=listener", "--device=cuda", *flags("steps=2"))
        cli("train", "--preset=compact", "--device=cuda", *TINY, *flags("steps=1"))
        cli("export", "--run=listener-tuned", "--device=cuda")


@pytest.mark.parametrize(
    ("fault", "told"),
    [
        (lambda loss: loss + torch.ones(2).sum(0, keepdim=True), "mixes devices"),
        (lambda loss: loss.double(), "float64"),
        (lambda loss: loss / loss.item(), "item reads back"),
        (lambda loss: loss[None][loss[None] > 0].sum(), "__getitem__ reads back"),
        (lambda loss: loss + torch.ones(1).to(GPU).sum(), "a copy blocks"),
    ],
)
def test_a_planted_fault_is_caught(trained, gpu, monkeypatch, fault, told):
    length_loss = losses.length_loss
    monkeypatch.setattr(losses, "length_loss", lambda *arguments: fault(length_loss(*arguments)))
    with gpu.plugged_in(), pytest.raises(DeviceFault, match=told):
        cli("train", "--name=faulty", "--device=cuda", *TINY)


@pytest.mark.slow
def test_the_script_for_a_gpu_needs_only_torch_h5py_numpy_and_click():
    lacking = "librosa soundfile soxr nltk numba scipy joblib lemminflect PIL tqdm xxhash sacrebleu jiwer safetensors"
    script = Path(__file__).parents[3] / "benchmarks/gpu.py"
    program = f"""
import runpy, sys
sys.modules |= dict.fromkeys({lacking!r}.split())
sys.argv[1:] = "compact", "--device=cpu", "--seconds=0.01"
runpy.run_path({str(script)!r}, run_name="__main__")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "ms a step" in done.stdout
