"""The `report` command: gather the runs' results, pictures and sound, and publish them as one page."""

import hashlib
import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from ...pipeline.base.outputs import Output
from ...pipeline.base.tasks import TASKS
from ...pipeline.base.wording import counted
from ...pipeline.workspace.dataset import Dataset
from ...pipeline.workspace.workspace import Workspace
from .content import page_content
from .pictures import draw_inputs
from .results import gather_results
from .sound import AudioChoice, Sound, gather_sound

SIGNATURE = b"<!doctype html>\n<!-- aacpipe report -->\n"  # tells an earlier report from any other file

_SCRIPTS = ("dom.js", "runs.js", "scores.js", "curves.js", "player.js", "attention.js", "clips.js", "main.js")


@dataclass(frozen=True)
class ReportRequest:
    runs: Sequence[str] = ()  # by default, all that have a model and are not set aside
    output: Output | None = None
    split: str | None = None
    audio: AudioChoice = "auto"
    jobs: int | None = None
    device: str = "auto"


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


def write_report(workspace: Workspace, dataset: Dataset, request: ReportRequest) -> Report:
    output = request.output or Output(workspace.root / "report.html", "report")
    results = gather_results(workspace, dataset, request.runs, request.split, request.device)
    sources = {clip: dataset.files[clip] for clip in results.references if clip in dataset.files}

    shown = draw_inputs(dataset, results, jobs=request.jobs, device=request.device)
    sound = Sound()
    if results.task.medium == "audio":
        seconds = {clip: shown[clip].seconds for clip in results.references}
        cache = workspace.cache / "mp3"
        sound = gather_sound(
            seconds, sources, dataset.listing.keys, request.audio, page=output.path, cache=cache, jobs=request.jobs
        )

    media: dict[str, bytes] = {}
    for row, clip in enumerate(results.references):
        matrices = {f"attention-{place}": png for place, png in shown[clip].matrices.items()}
        own = {"png": shown[clip].png, "mp3": sound.mp3.get(clip), **matrices}
        media |= {f"{kind}-{row}": content for kind, content in own.items() if content}
    page = render(page_content(dataset, results, shown, sound), media)
    output.write(page)
    return Report(
        path=output.path,
        bytes=len(page),
        runs=[run.label for run in results.runs],
        task=results.task.name,
        split=results.split,
        clips=len(results.references),
        embedded=len(sound.mp3),
        linked=len(sound.links),
        notes=[*sound.notes, *results.left_out],
    )


def render(content: Mapping[str, Any], media: Mapping[str, bytes]) -> bytes:
    """No name or caption is ever markup: they travel as JSON, and the script makes text nodes of them.

    Each of `media` gets an inert element with that id, so the browser decodes only what it shows.
    """
    style, script = _asset("page.css"), "\n".join(['"use strict";', *map(_asset, _SCRIPTS)])
    policy = (
        "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; media-src data: file: 'self'; "
        f"style-src {_hash_source(style)}; script-src {_hash_source(script)}"
    )
    before, after = (
        Template(part).substitute(policy=policy, style=style, script=script, content=_json_for_html(content)).encode()
        for part in _asset("page.html").split("$media\n")
    )
    blocks = (
        b'<script type="text/plain" id="%b">%b</script>\n' % (key.encode(), b64encode(data))
        for key, data in media.items()
    )
    return b"".join([SIGNATURE, before, *blocks, after])


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _hash_source(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _json_for_html(content: Mapping[str, Any]) -> str:
    """Without a "<", nothing can end the script element or open a comment in it."""
    return json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
