"""The `report` command: gather the runs' results, pictures and sound, and publish them as one page."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ...pipeline.errors import AacpipeError
from ...pipeline.freshness import Freshness
from ...pipeline.store.artifacts import Artifacts
from ...pipeline.store.atomic import publish
from ...pipeline.store.outputs import objection_to
from ...pipeline.tasks import CAPTIONING, TASKS
from ...pipeline.wording import counted
from .content import page_content
from .document import SIGNATURE, render
from .inputs import Shown, show_inputs
from .results import gather_results
from .sound import AudioChoice, Sound, gather_sound
from .spectrograms import draw_spectrograms


@dataclass(frozen=True)
class Report:
    path: Path
    bytes: int
    runs: list[str]
    task: str
    split: str
    clips: int
    embedded: int  # clips whose sound is in the page
    linked: int  # clips that play from their files
    notes: list[str]  # what the page says of its sound, and of runs that were left out

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"path": str(self.path)}

    def describe(self) -> str:
        content = f"{counted(len(self.runs), 'run')} on {counted(self.clips, TASKS[self.task].item)} of '{self.split}'"
        return "\n".join([f"Wrote {self.path} ({self.bytes / 1e6:.1f} MB): {content}.", *self.notes])


def write_report(
    artifacts: Artifacts,
    runs: Sequence[str],
    *,
    output: Path | None = None,
    split: str | None = None,
    audio: AudioChoice = "auto",
    jobs: int | None = None,
    device: str = "auto",
) -> Report:
    """Without `runs`, take all that have a model and are not set aside."""
    output = output or artifacts.root / "report.html"
    if objection := objection_to(output, re.escape(SIGNATURE.decode())):
        raise AacpipeError(objection)
    freshness = Freshness(artifacts)
    results = gather_results(freshness, runs, split=split, device=device)
    items = freshness.dataset.items if freshness.dataset else []
    files = {(item.split, item.name): item.source for item in items if isinstance(item.source, Path)}
    sources = {clip: files[clip] for clip in results.references if clip in files}

    if results.task is CAPTIONING:
        in_use = [run.record.config.features.name for run in results.runs if run.record]
        drawn = draw_spectrograms(freshness, list(results.references), sources, prefer=in_use, jobs=jobs)
        shown = {
            clip: Shown(drawn[clip].png, drawn[clip].seconds) if clip in drawn else Shown()
            for clip in results.references
        }
    else:
        shown = show_inputs(artifacts, results, device=device)
    sound = Sound()
    if results.task.medium == "audio":
        seconds = {clip: shown[clip].seconds for clip in results.references}
        sound = gather_sound(seconds, sources, audio, page=output, cache=artifacts.cache / "mp3", jobs=jobs)

    media: dict[str, bytes] = {}
    for row, clip in enumerate(results.references):
        matrices = {f"attention-{place}": png for place, png in shown[clip].matrices.items()}
        own = {"png": shown[clip].png, "mp3": sound.mp3.get(clip), **matrices}
        media |= {f"{kind}-{row}": content for kind, content in own.items() if content}
    page = render(page_content(freshness, results, shown, sound), media)
    publish(output, page)
    return Report(
        path=output,
        bytes=len(page),
        runs=[run.label for run in results.runs],
        task=results.task.name,
        split=results.split,
        clips=len(results.references),
        embedded=len(sound.mp3),
        linked=len(sound.links),
        notes=[*sound.notes, *results.left_out],
    )
