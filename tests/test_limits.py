"""Past a limit, lakestow refuses before it starts Spark, in little memory."""

import resource
import subprocess

import pytest

from lakestow import limits
from lakestow.errors import LakestowError
from lakestow.files import files_at
from lakestow.landing.content import has_long_line
from zones import BIN


def refusal(zone):
    """With no Java, and under caps on memory and processor time."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    done = subprocess.run(
        [BIN / "lakestow", "store"],
        cwd=zone.folder,
        env={"JAVA_HOME": "/missing", "MALLOC_ARENA_MAX": "1"},
        preexec_fn=cap,
        capture_output=True,
        text=True,
    )
    assert done.returncode in (1, 2) and "Traceback" not in done.stderr
    return done.stderr


def test_project_files(dry_zone):
    aliases = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 15))
    for text, message in [
        ("#" * (3 << 20), "limit of 2 MB"),
        (aliases, "expands past 500,000 values"),
        ("a: " + "[" * 50 + "]" * 50, "20 levels"),
        ("[" * 5000, "cannot be read as YAML"),
    ]:
        dry_zone.config.write_text(text)
        assert message in refusal(dry_zone)


def test_a_line_with_no_end(dry_zone):
    with dry_zone.configure("files").land("t/1.csv", "id\n").open("ab") as stream:
        stream.truncate(4 << 30)
    assert "t/1.csv: it has a line of more than 128 MB" in refusal(dry_zone)


def test_only_a_line_past_the_limit_is_long(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 10)
    for lengths in ([10] * 5, [3, 10, 0, 10], [11], [9, 2, 11, 1], [1, 1, 11], [10, 30, 10]):
        (path := tmp_path / "f").write_bytes(b"\n".join(b"x" * length for length in lengths))
        assert has_long_line(files_at("/").info(str(path)), b"\n") == (max(lengths) > 10), lengths


def test_tables(dry_zone):
    for number in range(limits.TABLES + 1):
        dry_zone.land(f"t{number}.csv", "")
    assert "There are 10,001 tables" in refusal(dry_zone.configure("files"))


def test_files_and_a_link_that_loops(dry_zone, monkeypatch):
    dry_zone.configure("files").land("t/1.csv", "")
    (dry_zone.landing / "t/up").symlink_to(dry_zone.landing)
    (dry_zone.landing / "t/self").symlink_to("self")
    monkeypatch.setattr(limits, "LANDING_FILES", 1)
    assert [file.name for file in dry_zone.table("t").source.files] == ["t/1.csv"]
    dry_zone.land("t/2.csv", "")
    with pytest.raises(LakestowError, match="more than 1 files"):
        dry_zone.table("t")


def test_columns(zone):
    zone.configure("files").land("t/1.csv", ",".join(f"c{number}" for number in range(limits.COLUMNS + 1)) + "\n")
    assert "it has 2,001 columns" in zone.parse("t")
