"""The `demo` command: every stage, offline, on sounds that it computes itself."""

import logging
from dataclasses import dataclass
from pathlib import Path

from ...pipeline.compose.synthetic import SOUNDS, make_synthetic_dataset
from ...pipeline.workspace.workspace import Workspace
from ..listening.model import load
from .run import WorkflowResult, run_stages
from .train_request import TrainRequest

log = logging.getLogger(__name__)

RUN = "demo"
_DATASET = "demo-dataset"
_CLIPS = {"development": 400, "validation": 40, "evaluation": 60}
_SHOWN = 8


@dataclass(frozen=True)
class Demo:
    workspace: Workspace
    stages: WorkflowResult
    sounds: dict[Path, list[str]]  # what is in each evaluation clip
    captions: dict[Path, str]

    def describe(self) -> str:
        right = sum(_sounds_named(self.captions[path]) == sounds for path, sounds in self.sounds.items())
        shown = list(self.sounds)[:_SHOWN]
        rows = [("clip", "what is in it", "the model's caption")]
        rows += [(path.name, ", then ".join(self.sounds[path]), self.captions[path]) for path in shown]
        lines = [
            self.stages.describe(),
            "\nSynthetic clips that the model never trained on:",
            *(f"  {name:10}{sounds:21}{caption}" for name, sounds, caption in rows),
            f"{right} of {len(self.sounds)} captions name the right sounds in the right order.",
            f"\nTry {self.workspace.command('caption', shown[0], '--run', RUN)}.",
            "This model knows six synthetic sounds. For real ones: `aacpipe run DATASET --preset compact`.",
        ]
        return "\n".join(lines)


def demo(workspace: Workspace, *, device: str = "auto") -> Demo:
    names = {record.name for record in workspace.records().values()}
    if names - {_DATASET}:  # the user's own stays the one last used
        workspace = Workspace(workspace.root / "demo")
    folder = workspace.root / _DATASET
    log.info("Making %d clips in %s. Their sounds and captions are synthetic.", sum(_CLIPS.values()), folder)
    contents = make_synthetic_dataset(folder, _CLIPS)
    stages = run_stages(TrainRequest(preset=RUN, device=device).plan(workspace, workspace.dataset([folder])))
    sounds = {folder / split / name: heard for (split, name), heard in contents.items() if split == "evaluation"}
    captions = load(RUN, artifacts=workspace.root, device=device).caption(list(sounds))
    return Demo(workspace, stages, sounds, dict(zip(sounds, captions, strict=True)))


def _sounds_named(caption: str) -> list[str]:
    return [word for word in caption.split() if word in SOUNDS]
