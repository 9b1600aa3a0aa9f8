"""The Spark session: started when first needed, or borrowed from the platform and handed back as it was."""

from __future__ import annotations

import logging
import os
import re
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, cast

from lakestow import jvm
from lakestow.config.models import Project
from lakestow.errors import LakestowError, cause_of
from lakestow.files import is_local
from lakestow.jobs.metastore import open_metastore
from lakestow.jobs.spark_settings import (
    DELTA_SETTINGS,
    REQUIRED,
    RIGHT_BY_DEFAULT,
    SERVERLESS_TAKES,
    SMALL_WORK,
    local_settings,
)
from lakestow.versions import INSTALL, check_pair, delta_package

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

STOPPED = "The run was stopped. The next one finishes the work."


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
        self.tuning = SMALL_WORK if small else {}  # of a session that it starts
        self.metastore = bool(project.storage.database)  # whether it has one
        self._run = run  # None where nothing is to be changed
        self._project = project
        self._log_path = log_path
        self._given = spark or jvm.active_session()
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

    @property
    def is_connect(self) -> bool:
        return jvm.is_connect(self._given) if self._given else bool(jvm.connect_url(self._project.spark_settings))

    def _with_settings(self, spark: SparkSession) -> SparkSession:
        """A session that was already running takes only those of the project's that can still change."""
        # PySpark prints its errors as it raises them, and they may quote a row.
        for logger in map(logging.getLogger, ("DataFrameQueryContextLogger", "SQLQueryContextLogger", "py4j")):
            self._exit.callback(setattr, logger, "disabled", logger.disabled)
            logger.disabled = True
        chosen, required = self._project.spark_settings if self._given or self.is_connect else {}, REQUIRED
        if jvm.is_connect(spark):
            required = {key: REQUIRED[key] for key in SERVERLESS_TAKES}
            for key in filter(RIGHT_BY_DEFAULT.search, REQUIRED):
                if (value := _setting(spark, key) or REQUIRED[key]).lower() != REQUIRED[key].lower():
                    raise LakestowError(f"This session has {key} set to {value}, which would change values. Unset it.")
        else:
            self._check_local_paths(spark)
        for key, value in (chosen | required).items():
            if (before := _setting(spark, key)) != value:
                with nullcontext() if key in required else suppress(Exception):
                    spark.conf.set(key, value)
                    self._exit.callback(_restore, spark, key, before)
        return spark

    def _check_local_paths(self, spark: SparkSession) -> None:
        """The driver would look on its own disk, and Spark in the cluster's file system."""
        local = [path for path in self._project.folders if is_local(path) and not path.startswith("/Volumes/")]
        local = [path for path in local if self._run and (path != self._project.state.path)]
        default = cast(Any, spark)._jsc.hadoopConfiguration().get("fs.defaultFS") if local else "file:"
        if not default.startswith("file:"):
            raise LakestowError(
                f"This Spark takes {local[0]} for a path in {default}. Write it with its scheme and host."
            )

    def _find_or_start(self, progress: Callable[[str], None]) -> SparkSession:
        if not find_spec("pyspark"):
            raise LakestowError(f"Spark is not installed. Run {INSTALL}.")
        from pyspark.sql import SparkSession

        chosen = self._project.spark_settings
        if "DATABRICKS_RUNTIME_VERSION" in os.environ:
            self._given = SparkSession.builder.getOrCreate()
            return self._given
        if url := jvm.connect_url(chosen):
            try:
                spark = SparkSession.builder.remote(url).getOrCreate()
            except ImportError as error:
                raise LakestowError(f'{cause_of(error)}. Run pip install "pyspark[connect]".') from None
        else:
            spark = self._join(chosen, progress) if jvm.is_submitted() else self._start(chosen, progress)
        self._exit.callback(spark.stop)
        return spark

    def _metastore_settings(self, given: dict[str, str], progress: Callable[[str], None]) -> dict[str, str]:
        if not self.metastore:
            return {}
        return open_metastore(
            self._project,
            self._run,
            given,
            jvm.start(),
            self._exit,
            lambda holder: progress(f"waiting for {holder}"),
        )

    def _join(self, chosen: dict[str, str], progress: Callable[[str], None]) -> SparkSession:
        from pyspark import SparkConf, __version__
        from pyspark.sql import SparkSession

        view = jvm.start()
        conf = SparkConf()
        check_pair(__version__, ",".join(conf.get(key, "") for key in ("spark.jars", "spark.jars.packages")).split(","))
        on_one_machine = conf.get("spark.master", "").startswith("local")
        for key, value in (
            DELTA_SETTINGS | (local_settings() | self.tuning if on_one_machine else {}) | chosen
        ).items():
            conf.setIfMissing(key, value)
        if on_one_machine:
            conf.setIfMissing("spark.log.level", "OFF")
        # Hive's SerDes and ORC follow the JVM's own zone.
        conf.setIfMissing("spark.executor.defaultJavaOptions", "-Duser.timezone=UTC")
        view.java.util.TimeZone.setDefault(view.java.util.TimeZone.getTimeZone("UTC"))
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
        from pyspark import SparkConf
        from pyspark.sql import SparkSession

        settings = {
            "spark.app.name": f"lakestow {self._project.project}",
            "spark.sql.warehouse.dir": self._exit.enter_context(tempfile.TemporaryDirectory(prefix="lakestow-")),
            # Whole lines pass through Spark's shuffle files before their sensitive fields are dropped.
            "spark.io.encryption.enabled": str(bool(self._project.sensitive_columns)).lower(),
        }
        if chosen.get("spark.master", "local").startswith("local"):
            settings |= local_settings() | dict.fromkeys(("spark.driver.host", "spark.driver.bindAddress"), "127.0.0.1")
            settings |= self.tuning
        else:
            settings["spark.executor.defaultJavaOptions"] = "-Duser.timezone=UTC"
        settings |= DELTA_SETTINGS | chosen
        extensions = f"{DELTA_SETTINGS['spark.sql.extensions']},{settings['spark.sql.extensions']}".split(",")
        settings["spark.sql.extensions"] = ",".join(dict.fromkeys(extensions))
        jvm.usable_java()
        progress("starting Spark")
        jvm.start(settings, self._log_path if is_local(self._log_path) else None, writes=bool(self._run))
        settings = jvm.s3_settings() | {key: value for key, value in settings.items() if key != "spark.jars.packages"}
        try:
            metastore = self._metastore_settings(dict(SparkConf().getAll()) | chosen, progress)
            settings |= {key: value for key, value in metastore.items() if key not in chosen}
            return SparkSession.builder.config(map=dict(settings)).getOrCreate()
        except LakestowError:
            raise
        except Exception as error:
            raise jvm.not_started(error) from None


def tag_thread(spark: SparkSession, tag: str) -> None:
    """Marks the jobs that this thread starts from now on."""
    if jvm.is_connect(spark):
        spark.clearTags()
        spark.addTag(tag)
    else:
        spark.sparkContext.setJobGroup(tag, tag, interruptOnCancel=True)
        # On a thread with no active session, Spark 3.5 looks tables up without Delta's catalog.
        jvm.start().SparkSession.setActiveSession(spark._jsparkSession)


def cancel_tagged(spark: SparkSession, tag: str) -> None:
    with suppress(Exception):  # the session may be gone, and its jobs with it
        (spark.interruptTag if jvm.is_connect(spark) else spark.sparkContext.cancelJobGroup)(tag)


def _setting(spark: SparkSession, key: str) -> str | None:
    with suppress(Exception):  # serverless compute will not even show most
        return spark.conf.get(key, None)
    return None


def _restore(spark: SparkSession, key: str, value: str | None) -> None:
    with suppress(Exception):  # the session may have died, which is reported where it was in use
        if value is None:
            spark.conf.unset(key)
        else:
            spark.conf.set(key, value)
