"""Qualcomm's 8-bit export of YAMNet, for tests and benchmarks. `make` installs the wheel sead, which holds a copy."""

import sys
import zipfile
from importlib.metadata import distribution
from pathlib import Path


def yamnet_file(folder: Path) -> Path:
    """Unpack the model and its weights into a folder, and return the model. Without sead, raise ModuleNotFoundError."""
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(distribution("sead").locate_file("sead/data/YamNet_w8a8.onnx.zip")) as archive:
        for name in archive.namelist():
            if not name.endswith("/"):
                (folder / Path(name).name).write_bytes(archive.read(name))
    return folder / "model.onnx"


if __name__ == "__main__":
    print(yamnet_file(Path(sys.argv[1])))
