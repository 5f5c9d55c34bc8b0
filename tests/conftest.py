import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def recordings():
    """The folder of real recordings, which is no part of the project."""
    folder = Path(os.environ.get("STAPES_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "machines").is_dir():
        pytest.skip(f"no real recordings in {folder}: set STAPES_DATA")
    return folder
