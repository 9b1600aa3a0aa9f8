"""The Spark session: started when first needed, or borrowed from the platform and handed back as it was."""

from __future__ import annotations

import logging
import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from importlib.resources import as_file, files
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lakestow.config.models import Project
from lakestow.errors import LakestowError, cause_of
from lakestow.jobs.metastore import open_metastore
from lakestow.jobs.versions import INSTALL, avro_package, delta_package

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

STOPPED = "The run was stopped. The next one finishes the work."

# Set in every session. Exact values rest on all but the first.
REQUIRED = {
    # The JVM does not compile a longer method, and the checks of a dozen columns make one.
    "spark.sql.codegen.hugeMethodLimit": "8000",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.caseSensitive": "false",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.legacy.javaCharsets": "true",
    "spark.sql.legacy.codingErrorAction": "true",
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
}
_DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}


def local_settings() -> dict[str, str]:
    """For a session on one machine."""
    cores = os.cpu_count() or 1
    return {
        "spark.sql.shuffle.partitions": str(cores),
        "spark.databricks.delta.snapshotPartitions": "1",
        # Each batch runs the same few hundred generated classes; by default they are compiled again every time.
        "spark.sql.codegen.cache.maxEntries": "4000",
        "spark.sql.artifact.isolation.enabled": "false",
        "spark.sql.constraintPropagation.enabled": "false",  # slow to plan on wide tables, and of no use here
        "spark.ui.enabled": "false",
        # Spark keeps these with no UI too, and a long run would fill its memory with them.
        **dict.fromkeys(("spark.sql.ui.retainedExecutions", "spark.ui.retainedJobs", "spark.ui.retainedStages"), "50"),
        "spark.ui.showConsoleProgress": "false",
        "spark.python.sql.dataFrameDebugging.enabled": "false",
    }


_AT_LAUNCH = (
    "spark.driver.",
    "spark.jars",
    "spark.master",
    "spark.app.",
    "spark.files",
    "spark.archives",
    "spark.kerberos.",
)
_JVM = "-Duser.timezone=UTC -XX:+UseParallelGC"
# For little work, compiling costs more than it saves, in the JVM and in Spark.
SMALL_WORK = {
    "spark.driver.defaultJavaOptions": f"{_JVM} -XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.adaptive.enabled": "false",
}
SMALL_WORK_BYTES = 32 << 20


class Engine:
    """Hands out one session to a run's tables. A run with nothing to do never asks."""

    def __init__(
        self,
        project: Project,
        log_path: str,
        spark: SparkSession | None = None,
        small: bool = False,
        run: str | None = None,
    ) -> None:
        self.small = small  # whether a session that it starts is tuned for little work
        self.metastore = bool(project.storage.database)  # whether it has one
        self._run = run  # None where nothing is to be changed
        self._project = project
        self._log_path = log_path
        self._given = spark or active_session()
        self._session: SparkSession | LakestowError | None = None
        self.closed = False
        self._lock = threading.Lock()
        self._exit = ExitStack()

    @property
    def failure(self) -> LakestowError | None:
        """Why Spark could not be started."""
        return self._session if isinstance(self._session, LakestowError) else None

    def spark(self, progress: Callable[[str], None] = lambda doing: None) -> SparkSession:
        with self._lock:
            if self.closed:
                raise LakestowError(STOPPED)
            if self._session is None:
                try:
                    self._session = self._with_settings(self._given or self._find_or_start(progress))
                except LakestowError as error:
                    self._session = error
        if isinstance(self._session, LakestowError):
            raise self._session
        return self._session

    def check_alive(self) -> None:
        """A run that goes on for good must end when its Spark does, so that whatever started it starts it again."""
        try:
            if self._session is not None:
                self.spark().range(1).count()
        except Exception as error:
            raise self.failure or LakestowError(f"Spark has stopped: {cause_of(error)}.") from None

    def close(self) -> None:
        self.closed = True
        self._exit.close()

    def _with_settings(self, spark: SparkSession) -> SparkSession:
        """A session that is already running takes only those of the project's that can still change."""
        chosen = self._project.spark_settings if self._given else {}
        for key, value in (chosen | REQUIRED).items():
            before = spark.conf.get(key, None)
            if before != value:
                with nullcontext() if key in REQUIRED else suppress(Exception):
                    spark.conf.set(key, value)
                    self._exit.callback(_restore, spark, key, before)
        return spark

    def _find_or_start(self, progress: Callable[[str], None]) -> SparkSession:
        if not find_spec("pyspark"):
            raise LakestowError(f"Spark is not installed. Run {INSTALL}.")
        # PySpark prints its errors as it raises them, and they may quote a row.
        for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger", "py4j"):
            logging.getLogger(name).disabled = True
        chosen = self._project.spark_settings
        spark = self._join(chosen, progress) if "PYSPARK_GATEWAY_PORT" in os.environ else self._start(chosen, progress)
        self._exit.callback(spark.stop)
        return spark

    def _metastore_settings(self, given: dict[str, str], progress: Callable[[str], None]) -> dict[str, str]:
        from pyspark import SparkContext

        if not self.metastore:
            return {}
        return open_metastore(
            self._project,
            self._run,
            given,
            SparkContext._jvm,
            self._exit,
            lambda holder: progress(f"waiting for {holder}"),
        )

    def _join(self, chosen: dict[str, str], progress: Callable[[str], None]) -> SparkSession:
        """Under spark-submit the JVM is running, with the jars and settings that it was given."""
        from pyspark import SparkConf, SparkContext, __version__
        from pyspark.sql import SparkSession

        SparkContext._ensure_initialized()
        conf = SparkConf()
        is_local = conf.get("spark.master", "").startswith("local")
        for key, value in (_DELTA | (local_settings() if is_local else {}) | chosen).items():
            conf.setIfMissing(key, value)
        if is_local:
            conf.setIfMissing("spark.log.level", "OFF")
        # Hive's SerDes and ORC follow the JVM's own zone.
        conf.setIfMissing("spark.executor.defaultJavaOptions", "-Duser.timezone=UTC")
        jvm: Any = SparkContext._jvm
        jvm.java.util.TimeZone.setDefault(jvm.java.util.TimeZone.getTimeZone("UTC"))
        conf.setAll(list(self._metastore_settings(dict(conf.getAll()), progress).items()))
        spark = SparkSession.builder.config(conf=conf).getOrCreate()
        try:
            spark.read.format("delta").load("")
        except Exception as error:  # with Delta, the complaint is about the path
            if re.search("DATA_SOURCE_NOT_FOUND|ClassNotFoundException|Cannot find catalog plugin", str(error)):
                spark.stop()
                package = delta_package(__version__)
                raise LakestowError(f"This Spark has no Delta. Pass --packages {package} to spark-submit.") from None
        return spark

    def _start(self, chosen: dict[str, str], progress: Callable[[str], None]) -> SparkSession:
        from pyspark import SparkConf, SparkContext, __version__
        from pyspark.java_gateway import launch_gateway
        from pyspark.sql import SparkSession

        home = os.environ.get("JAVA_HOME")
        if not shutil.which(f"{home}/bin/java" if home else "java"):
            where = f"JAVA_HOME ({home}) holds no Java" if home else "Java is not installed"
            raise LakestowError(f"{where}. Install Java 17 or 21, such as the package openjdk-17-jre-headless.")
        progress("starting Spark")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        scratch = self._exit.enter_context(tempfile.TemporaryDirectory(prefix="lakestow-"))
        ivy = self._exit.enter_context(as_file(files(__package__) / "ivysettings.xml"))
        packages = [
            delta_package(__version__),
            avro_package(__version__),
            *filter(None, [chosen.pop("spark.jars.packages", None)]),
        ]
        settings = {
            "spark.app.name": f"lakestow {self._project.project}",
            "spark.master": "local[*]",
            "spark.driver.memory": "2g",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.jars.packages": ",".join(packages),
            "spark.jars.ivySettings": str(ivy),
            "spark.sql.warehouse.dir": scratch,
            # Whole lines pass through Spark's shuffle files before their sensitive fields are dropped.
            "spark.io.encryption.enabled": str(bool(self._project.sensitive_columns)).lower(),
        }
        settings |= SMALL_WORK if self.small else {"spark.driver.defaultJavaOptions": _JVM}
        conf = SparkConf(loadDefaults=False).setAll(list((settings | _DELTA | local_settings() | chosen).items()))
        # These go on the JVM's command line, where others can read them. The rest may hold secrets.
        at_launch = SparkConf(loadDefaults=False).setAll(
            [each for each in conf.getAll() if each[0].startswith(_AT_LAUNCH)]
        )
        Path(self._log_path).parent.mkdir(parents=True, exist_ok=True)
        try:
            with Path(self._log_path).open("ab") as log:
                gateway = SparkContext._gateway or launch_gateway(at_launch, {"stdout": log, "stderr": log})
            SparkContext._ensure_initialized(gateway=gateway)
            metastore = self._metastore_settings(dict(SparkConf().getAll()) | chosen, progress)
            conf.setAll(list((metastore | chosen).items()))
            return SparkSession.builder.config(conf=conf).getOrCreate()
        except LakestowError:
            raise
        except Exception as error:
            output = Path(self._log_path).read_text(errors="replace") + f"\n{error}"
            said = re.search(r"(?m)^.*(?:Error|Exception|Invalid).*", output)
            raise LakestowError(
                "Spark did not start. It needs Java 17 or 21 and, the first time, Maven Central for Delta's jars."
                + (f" It said: {said[0].strip()[:300]}" if said else "")
            ) from None


def active_session() -> SparkSession | None:
    """Of a notebook or a platform. Where there is one, PySpark is loaded already."""
    with suppress(Exception):
        return sys.modules["pyspark.sql"].SparkSession.active()  # type: ignore[no-any-return]
    return None


def tag_thread(spark: SparkSession, tag: str) -> None:
    """Marks the jobs that this thread starts from now on."""
    spark.sparkContext.setJobGroup(tag, tag, interruptOnCancel=True)


def cancel_tagged(spark: SparkSession, tag: str) -> None:
    with suppress(Exception):  # the session may be gone, and its jobs with it
        spark.sparkContext.cancelJobGroup(tag)


def _restore(spark: SparkSession, key: str, value: str | None) -> None:
    with suppress(Exception):  # the session may have died, which is reported where it was in use
        if value is None:
            spark.conf.unset(key)
        else:
            spark.conf.set(key, value)
