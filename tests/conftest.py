from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared_folder(name):
    if not (SHARED / name).is_dir():
        pytest.skip(f"the published trials are not distributed with the project: no ../shared/{name}")
    return SHARED / name


@pytest.fixture(scope="session")
def shared_data():
    return shared_folder("data")


@pytest.fixture(scope="session")
def shared_reference():
    return shared_folder("reference")
