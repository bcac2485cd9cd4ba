"""Small datasets and short ways to run the command line."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile
from click.testing import CliRunner

from aacpipe.cli import main
from aacpipe.model.inference.descriptions import Alternative, Description
from aacpipe.model.report.page import ReportRequest, write_report
from aacpipe.model.scoring.captions import Scorer
from aacpipe.pipeline.base.outputs import Output
from aacpipe.pipeline.base.tasks import CAPTIONING
from aacpipe.pipeline.features.kinds import features_from
from aacpipe.pipeline.store.features import StoredFeatures
from aacpipe.pipeline.workspace.workspace import Workspace

SOUNDS = {"dog": "A dog barks", "bell": "A bell rings", "rain": "Rain is falling"}
TINY = [
    f"--set={setting}"
    for setting in (
        *("frames=16", "conv_channels=4", "hidden=8", "max_words=8"),
        *("batch_size=4", "steps=12", "validate_every=4", "learning_rate=0.01"),
    )
]


def write_sound(path, seed=0, seconds=1.0, rate=22_050, channels=1, **options):
    random = np.random.default_rng(seed)
    time = np.arange(round(seconds * rate))[:, None] / rate
    tone = 0.3 * np.sin(2 * np.pi * random.uniform(200, 2000, channels) * time)
    path.parent.mkdir(parents=True, exist_ok=True)
    content = io.BytesIO()  # given a path, soundfile waits for the disk
    soundfile.write(content, tone + random.normal(0, 0.02, tone.shape), rate, **{"format": path.suffix[1:]} | options)
    path.write_bytes(content.getbuffer())
    return path


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def replace_text(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def make_clotho(folder, *, audio=True, **clips_by_split):
    """Clips named <split's initial><number>.wav, of one to two and a half seconds."""
    for split, count in (clips_by_split or {"development": 36, "validation": 3, "evaluation": 4}).items():
        captions, metadata = [["file_name", "caption_1", "caption_2"]], [["file_name", "keywords"]]
        for index in range(count):
            name, (keyword, sentence) = f"{split[0]}{index}.wav", list(SOUNDS.items())[index % 3]
            if audio:
                write_sound(folder / split / name, [ord(split[0]), index], seconds=1 + index % 4 / 2)
            captions.append([name, f"{sentence}.", f"{sentence} in the distance."])
            metadata.append([name, keyword])
        write_rows(folder / f"clotho_captions_{split}.csv", captions)
        write_rows(folder / f"clotho_metadata_{split}.csv", metadata)
    return folder


def cli(*arguments, code=0):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def cli_json(*arguments, code=0):
    return json.loads(cli(*arguments, "--json", code=code).stdout)


def counts(*arguments, code=0):
    result = cli_json("extract", *arguments, code=code)
    return tuple(result[key] for key in ("extracted", "reused", "missing", "failed"))


def states():
    """Each stage's state by its name in `status`, less the feature set's hash."""
    stages = cli_json("status")["stages"]
    return {s["stage"] if s["stage"] == "extract" else f"{s['stage']} {s['name']}".strip(): s["state"] for s in stages}


def datasets():
    """From the one last used on."""
    workspace = Workspace()
    return [workspace.open(dataset_id) for dataset_id in workspace.records()]


def features_of(dataset, **settings):
    return StoredFeatures(dataset.feature_set(features_from(settings, "").name))


def spawn(*arguments, before="", **options):
    """Start the command line as a real process, after the Python statements in `before`."""
    program = f"{before}\nfrom aacpipe.cli import main\nmain()"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", program, *map(str, arguments)], **pipes, **options)


def finish(process, code=0):
    stdout, stderr = process.communicate(timeout=240)
    assert process.returncode == code, stderr
    assert "Traceback" not in stderr
    return stdout, stderr


def saying(captions):
    """In place of `Captioner.describe_features`. The later a clip, the less sure its caption."""
    said = [Description([Alternative(text, 1)], {}, confidence=1 - place / 100) for place, text in enumerate(captions)]
    return lambda *_: iter(said)


def config_of(request):
    return request.plan(Workspace(), Workspace().dataset()).config


def report_of(*runs, root="artifacts", output=None, **options):
    workspace, output = Workspace(Path(root)), output and Output(Path(output), "report")
    request = ReportRequest(runs, output, **{"audio": "link", "jobs": 1, "device": "cpu"} | options)
    return write_report(workspace, workspace.dataset(), request)


def score_captions(predictions, references, *, task=CAPTIONING, official=None, **options):
    return Scorer(references, task, official).score(predictions, **options)


def compare_captions(a, b, references, *, task=CAPTIONING, official=None, **options):
    return Scorer(references, task, official).compare(a, b, **options)
