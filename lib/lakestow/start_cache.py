"""What one start of Spark leaves for the next: the list of Delta's jars, and the JVM's archive of parsed classes.

Both are only for the Spark that pip installed, on one machine. Either may be deleted at any time.
"""

from __future__ import annotations

import hashlib
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_OWN_SETUP = ("SPARK_HOME", "SPARK_CONF_DIR", "HADOOP_CONF_DIR", "PYSPARK_SUBMIT_ARGS", "JAVA_TOOL_OPTIONS")
_KEPT_ARCHIVES = 4
_WRITTEN_WITHIN = 3600


@dataclass(frozen=True)
class StartCache:
    spark_home: Path
    java: Path
    packages: list[str]

    @staticmethod
    def of(spark_home: Path, java: Path, packages: list[str], chosen: dict[str, str]) -> StartCache | None:
        own_jars = any(key.startswith(("spark.jars", "spark.driver.extra")) for key in chosen)
        own_setup = any(map(os.environ.get, _OWN_SETUP)) or (spark_home / "conf").exists()
        is_local = chosen.get("spark.master", "local").startswith("local")
        return StartCache(spark_home, java, packages) if is_local and not (own_jars or own_setup) else None

    def class_path(self) -> str | None:
        """Spark's own jars come first, since Delta brings other versions of some."""
        with suppress(OSError):
            jars = self._named(".jars", self.packages).read_text(encoding="utf-8").splitlines()
            if jars and all(Path(jar).is_file() for jar in jars):
                return os.pathsep.join([f"{self.spark_home}/jars/*", *jars])
        return None

    def remember(self, jars: list[str]) -> None:
        with suppress(OSError):
            staged = self._named(f".{os.getpid()}", self.packages)
            staged.write_text("\n".join(jars), encoding="utf-8")
            staged.replace(staged.with_suffix(".jars"))

    def archive_option(self, class_path: str, may_write: bool) -> str:
        """The JVM writes an archive as it exits, and its first bytes last. It passes over one that does not fit."""
        with suppress(OSError):
            archive = self._archive(class_path)
            with suppress(FileNotFoundError), archive.open("rb") as stream:
                if any(stream.read(4)):
                    return (
                        f'"-XX:SharedArchiveFile={archive}" -XX:+VerifySharedSpaces -Xlog:cds=off -Xlog:cds+dynamic=off'
                    )
                may_write &= time.time() - archive.stat().st_mtime > _WRITTEN_WITHIN
            # It extends Java's own archive, and without that the JVM would not start.
            if may_write and len(list(self.java.parent.parent.glob("lib/server/classes*.jsa"))) > 1:
                for old in sorted(archive.parent.glob("*.jsa"), key=os.path.getmtime)[: 1 - _KEPT_ARCHIVES]:
                    old.unlink()
                archive.touch()
                return f'"-XX:ArchiveClassesAtExit={archive}" -Xlog:cds=off -Xlog:cds+dynamic=off'
        return ""

    def discard_archive(self, class_path: str) -> None:
        with suppress(OSError):
            self._archive(class_path).unlink(missing_ok=True)
            self._archive(class_path).touch()

    def _archive(self, class_path: str) -> Path:
        sources = [self.java, self.spark_home / "jars", *map(Path, class_path.split(os.pathsep)[1:])]
        return self._named(".jsa", [f"{each} {each.stat().st_mtime}" for each in sources])

    def _named(self, suffix: str, facts: list[str]) -> Path:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "lakestow")  # noqa: PTH111 - never raises
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder / (hashlib.sha256(repr(facts).encode()).hexdigest()[:16] + suffix)
