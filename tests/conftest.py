import os
import time

import pytest

from lakestow.config.models import Project
from lakestow.jobs.session import Engine
from zones import Zone

# Nothing may depend on the machine's zone, so the tests run in one with an odd offset.
os.environ["TZ"] = "Asia/Kathmandu"
time.tzset()


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spark")
    project = Project.model_validate(
        {"project": "tests", "landing": {"path": "/none", "producer": "files"}, "storage": {"path": str(folder)}}
    )
    engine = Engine(project, str(folder / "spark.log"), small=True)
    yield engine.spark()
    engine.close()


@pytest.fixture
def zone(tmp_path, spark):
    return Zone(tmp_path, spark)


@pytest.fixture
def dry_zone(tmp_path):
    """A zone for what needs no Spark."""
    return Zone(tmp_path, None)
