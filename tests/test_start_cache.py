import os
import sys

import pytest

from lakestow.start_cache import StartCache
from zones import BIN, bag, command


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path / "cache")})
    for name in (
        "java/bin/java",
        "java/lib/server/classes.jsa",
        "java/lib/server/classes_nocoops.jsa",
        "spark/jars/a.jar",
        "delta.jar",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    return StartCache.of(tmp_path / "spark", tmp_path / "java/bin/java", ["delta"], {})


def test_jars_are_fetched_again_once_one_is_gone(cache, tmp_path):
    assert cache.class_path() is None
    cache.remember([f"{tmp_path}/delta.jar"])
    assert cache.class_path() == f"{tmp_path}/spark/jars/*:{tmp_path}/delta.jar"
    (tmp_path / "delta.jar").unlink()
    assert cache.class_path() is None


def test_an_archive_is_written_once_and_used_only_when_whole(cache, tmp_path):
    path = f"x:{tmp_path}/delta.jar"
    assert cache.archive_option(path, may_write=False) == ""
    assert "ArchiveClassesAtExit" in cache.archive_option(path, may_write=True)
    (archive,) = tmp_path.glob("cache/lakestow/*.jsa")
    archive.write_bytes(bytes(4) + b"cut short")
    assert cache.archive_option(path, may_write=True) == ""
    archive.write_bytes(b"whole")
    assert f"SharedArchiveFile={archive}" in cache.archive_option(path, may_write=True)
    os.utime(tmp_path / "java/bin/java", (0, 0))
    assert "ArchiveClassesAtExit" in cache.archive_option(path, may_write=True)


def test_it_keeps_out_of_other_setups_and_needs_no_folder(cache):
    for chosen in ({"spark.master": "yarn"}, {"spark.jars": "my.jar"}, {"spark.driver.extraClassPath": "x"}):
        assert StartCache.of(cache.spark_home, cache.java, [], chosen) is None
    os.environ["XDG_CACHE_HOME"] = sys.executable
    cache.remember([sys.executable])
    assert (cache.class_path(), cache.archive_option("x", may_write=True)) == (None, "")


@pytest.mark.slow
def test_spark_starts_where_the_jvm_refuses_an_archive(dry_zone):
    dry_zone.configure("files", spark={"spark.driver.defaultJavaOptions": "-Xshare:off -XX:TieredStopAtLevel=1"})
    for number in range(2):  # the second start would write the archive
        dry_zone.land(f"t/{number}.csv", f"id\n{number}\n")
        done = command(BIN / "lakestow", "store", cwd=dry_zone.folder, XDG_CACHE_HOME=str(dry_zone.folder / "cache"))
        assert done.returncode == 0, done.stderr
    assert dry_zone.rows("t") == bag(("0",), ("1",))
