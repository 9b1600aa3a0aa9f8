"""Spark's JVM. A process has one, and remote files may need it before any session does."""

from __future__ import annotations

import atexit
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlparse

from lakestow.errors import LakestowError
from lakestow.start_cache import StartCache
from lakestow.versions import INSTALL, avro_package, check_java, delta_package, javas_for

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# PySpark says this of pandas 3 as soon as it runs a query. lakestow hands it no pandas frames.
PANDAS_WARNING = "PySpark does not yet fully support pandas"
warnings.filterwarnings("ignore", PANDAS_WARNING)

OPTIONS = "-Duser.timezone=UTC -XX:+UseParallelGC -XX:NewRatio=3"
# These go on the JVM's command line, where others can read them. The rest may hold secrets.
_AT_LAUNCH = (
    "spark.driver.",
    "spark.jars",
    "spark.master",
    "spark.app.",
    "spark.files",
    "spark.archives",
    "spark.kerberos.",
)


@dataclass
class _Process:
    settings: dict[str, str] = field(default_factory=dict)  # of the project that was loaded last
    uses_s3: bool = False
    output: str | None = None  # the file that the JVM writes to, if lakestow started it
    lock: threading.Lock = field(default_factory=threading.Lock)


_process = _Process()


def prepare(settings: dict[str, str], paths: Iterable[str]) -> None:
    """Says what a JVM will need, without starting it."""
    _process.settings = settings
    _process.uses_s3 |= any(path.startswith(("s3:", "s3a:")) for path in paths)


def project_settings() -> dict[str, str]:
    return s3_settings() | _process.settings


def s3_settings() -> dict[str, str]:
    """Apache's Spark knows only s3a://. Platforms have their own s3://."""
    is_ours = _process.uses_s3 and _process.output
    return {"spark.hadoop.fs.s3.impl": "org.apache.hadoop.fs.s3a.S3AFileSystem"} if is_ours else {}


def output_path() -> str | None:
    return _process.output


def is_submitted() -> bool:
    """Under spark-submit the JVM is running, with the jars and settings that it was given."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def active_session() -> SparkSession | None:
    """Of a notebook or a platform. Where there is one, PySpark is loaded already."""
    with suppress(Exception):
        return sys.modules["pyspark.sql"].SparkSession.active()  # type: ignore[no-any-return]
    return None


def is_connect(spark: object) -> bool:
    return ".connect." in type(spark).__module__


def connect_url(settings: dict[str, str]) -> str | None:
    return settings.get("spark.remote") or os.environ.get("SPARK_REMOTE")


def start(settings: dict[str, str] | None = None, output: str | None = None, writes: bool = False) -> Any:
    """Gives py4j's view of the JVM. The arguments count only if it is not yet running.

    Work that `writes` tables loads the classes that later starts will want.
    """
    if not find_spec("pyspark"):
        raise LakestowError(f"Spark is not installed. Run {INSTALL}.")
    from pyspark import SparkContext

    with _process.lock:
        if not SparkContext._gateway:
            gateway = (
                None if is_submitted() else _launch(_process.settings if settings is None else settings, output, writes)
            )
            SparkContext._ensure_initialized(gateway=gateway)
    return SparkContext._jvm


def find_java() -> Path | None:
    """The Java that Spark will start."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(f"{home}/bin/java" if home else "java")
    return Path(java).resolve() if java else None


def usable_java() -> Path:
    """Refuses a Java that is missing, or that the installed Spark cannot use."""
    from pyspark import __version__

    if not (java := find_java()):
        home = os.environ.get("JAVA_HOME")
        where = f"JAVA_HOME ({home}) holds no Java" if home else "Java is not installed"
        raise LakestowError(f"{where}. Install {javas_for(__version__)}.")
    if release := _release_of(java):
        check_java(__version__, release)
    return java


@cache
def _release_of(java: Path) -> int | None:
    said = subprocess.run([java, "-version"], capture_output=True, text=True, errors="replace").stderr
    release = re.search(r'version "(?:1\.)?(\d+)', said)  # Java 8 calls itself 1.8
    return int(release[1]) if release else None


def not_started(error: Exception) -> LakestowError:
    output = Path(path).read_text(errors="replace") if (path := _process.output) and Path(path).exists() else ""
    said = re.search(r"(?m)^.*(?:Error|Exception|Invalid).*", f"{output}\n{error}")
    return LakestowError(
        "Spark did not start. The first time, it needs Maven Central for Delta's jars."
        + (f" It said: {said[0].strip()[:300]}" if said else "")
    )


def _launch(chosen: dict[str, str], output: str | None, writes: bool) -> Any:
    import pyspark

    java, home = usable_java(), Path(os.environ.get("SPARK_HOME") or Path(pyspark.__file__).parent)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    packages = [delta_package(pyspark.__version__), avro_package(pyspark.__version__)]
    if _process.uses_s3:
        packages += [
            f"org.apache.hadoop:hadoop-aws:{jar.stem.rpartition('-')[2]}"
            for jar in home.glob("jars/hadoop-client-api-*")
        ]
    settings = {
        "spark.master": "local[*]",
        "spark.driver.memory": "2g",
        "spark.driver.defaultJavaOptions": OPTIONS,
        "spark.jars.ivySettings": str(Path(__file__).with_name("ivysettings.xml")),
    } | {key: value for key, value in chosen.items() if key.startswith(_AT_LAUNCH)}
    cache = StartCache.of(home, java, packages, chosen)
    if not output:
        scratch = tempfile.mkdtemp(prefix="lakestow-")
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)
        output = f"{scratch}/spark.log"
    Path(output).parent.mkdir(parents=True, exist_ok=True)
    _process.output = output
    if cache and (class_path := cache.class_path()):
        settings["spark.driver.extraClassPath"] = class_path
        if archive := cache.archive_option(class_path, writes):
            with suppress(LakestowError):  # it may be damaged, or not go with the JVM's other options
                return _gateway(settings | {"spark.driver.extraJavaOptions": archive}, output)
            cache.discard_archive(class_path)
        return _gateway(settings, output)
    settings["spark.jars.packages"] = ",".join([*packages, *filter(None, [chosen.get("spark.jars.packages")])])
    gateway = _gateway(settings, output)
    if cache and (fetched := gateway.jvm.System.getProperty("spark.jars")):
        cache.remember([unquote(urlparse(jar).path) for jar in fetched.split(",")])
    return gateway


def _gateway(settings: dict[str, str], output: str) -> Any:
    from pyspark import SparkConf
    from pyspark.java_gateway import launch_gateway

    try:
        with Path(output).open("ab") as log:
            conf = SparkConf(loadDefaults=False).setAll(list(settings.items()))
            return launch_gateway(conf, {"stdout": log, "stderr": log})
    except Exception as error:
        raise not_started(error) from None


def cores_of(spark: SparkSession) -> int:
    return 1 if is_connect(spark) else spark.sparkContext.defaultParallelism
