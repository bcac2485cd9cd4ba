from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real datasets, which may not be redistributed with the project."""
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the real datasets in ../shared/data")
    return SHARED / "data"
