import os
import time

import pytest

from connecting import connect_session
from databases import mariadb_server, postgresql_server
from hive_reader import hive
from lakestow.config.models import Project
from lakestow.jobs.metastore import copy_of
from lakestow.jobs.session import Engine
from zones import Zone

pytest.register_assert_rewrite("awkward", "scenarios", "streams")

# Nothing may depend on the machine's zone, so the tests run in one with an odd offset.
os.environ["TZ"] = "Asia/Kathmandu"
time.tzset()


def pytest_addoption(parser):
    parser.addoption("--connect", action="store_true", help="run over Spark Connect")


@pytest.fixture(scope="session")
def spark_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("spark")


@pytest.fixture(scope="session")
def spark(spark_folder, request):
    folder = spark_folder
    if request.config.getoption("--connect"):
        with connect_session(folder) as session:
            yield session
        return
    project = Project.model_validate(
        {
            "project": "tests",
            "landing": {"path": "/none", "producer": "files"},
            "storage": {"path": str(folder), "database": "tests"},
        }
    )
    engine = Engine(project, str(folder / "spark.log"), small=True, run="tests")
    yield engine.spark()
    engine.close()


@pytest.fixture
def zone(tmp_path, spark):
    return Zone(tmp_path, spark)


@pytest.fixture(scope="module")
def played(request, tmp_path_factory, spark):
    """Plays the stories of a module whose tests were chosen, all in the same runs."""
    from scenarios import play  # after its assertions are registered for rewriting

    items = (item for item in request.session.items if item.module is request.module and "played" in item.fixturenames)
    chosen = {name: getattr(request.module, name) for item in items if (name := item.callspec.params["name"])}
    return play(chosen, tmp_path_factory.mktemp("stories"), spark)


@pytest.fixture
def in_hive(spark_folder, tmp_path_factory):
    """Starts Hive on a copy of the metastore as it is at that moment."""

    def start():
        scratch = tmp_path_factory.mktemp("hive")
        return hive(copy_of(f"{spark_folder}/_lakestow/metastore", str(scratch)), scratch)

    return start


@pytest.fixture
def dry_zone(tmp_path):
    """A zone for what needs no Spark."""
    return Zone(tmp_path, None)


@pytest.fixture(scope="session")
def postgresql():
    with postgresql_server() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with mariadb_server() as server:
        yield server
