"""The Hive metastore of a session that lakestow starts: the cluster's own, or one embedded under state.path."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from lakestow.config.models import Project
from lakestow.errors import LakestowError
from lakestow.files import files_at, is_local
from lakestow.state.lease import Holder, Lease

GLUE = "com.amazonaws.glue.catalog.metastore.AWSGlueDataCatalogHiveClientFactory"
_SIGNS = ("hive.metastore.uris", "javax.jdo.option.ConnectionURL", "hive.metastore.client.factory.class")
_HIVE = {"spark.sql.catalogImplementation": "hive", "spark.hadoop.hive.exec.max.dynamic.partitions": "1000000"}


def open_metastore(
    project: Project,
    run: str | None,
    given: dict[str, str],
    jvm: Any,
    stack: ExitStack,
    on_wait: Callable[[Holder], None],
) -> dict[str, str]:
    """The settings for the session. With no `run`, nothing is to be changed."""
    choice = project.storage.metastore
    has_site = jvm.Thread.currentThread().getContextClassLoader().getResource("hive-site.xml") is not None
    if choice == "cluster" or (not choice and (has_site or any(key.endswith(_SIGNS) for key in given))):
        return _HIVE
    if choice == "glue":
        return _HIVE | {f"spark.hadoop.{_SIGNS[2]}": GLUE}
    if choice and choice != "embedded":
        return _HIVE | {f"spark.hadoop.{_SIGNS[0]}": choice}

    folder = f"{project.state_path}/metastore"
    if not is_local(folder):
        raise LakestowError(
            f"The embedded metastore needs a local folder, which {project.state_path} is not. "
            "Set storage.metastore to glue or a thrift:// address, or give state.path a local folder."
        )
    if ";" in folder:
        raise LakestowError(
            f"The embedded metastore cannot be kept under {project.state_path}, which holds a semicolon."
        )
    warehouse = f"{project.storage.path}/_warehouse"
    if run:
        lease = Lease(project.state_path, "_metastore", "The embedded metastore, which admits one process,")
        stack.enter_context(lease.held(run, project.state.lease_wait, on_wait))
        if not Path(folder, "service.properties").exists():  # Derby writes that last
            files_at(folder).delete(folder)
    else:
        warehouse = stack.enter_context(tempfile.TemporaryDirectory(prefix="lakestow-"))
        folder = copy_of(folder, warehouse)
    jvm.System.setProperty("derby.stream.error.file", os.devnull)
    stack.callback(_shut_down, jvm, folder)
    return _HIVE | {
        f"spark.hadoop.{_SIGNS[0]}": "",
        f"spark.hadoop.{_SIGNS[1]}": f"jdbc:derby:{folder};create=true",
        "spark.sql.warehouse.dir": warehouse,
    }


def copy_of(folder: str, scratch: str) -> str:
    """A reader takes a copy, so that it neither waits for a run nor holds one up.

    Files that did not change while they were copied are what a crash would leave, and Derby recovers from that.
    """
    copy, deadline = f"{scratch}/metastore", time.monotonic() + 60
    while Path(folder, "service.properties").exists():
        before = dict(files_at(folder).walk(folder))
        with suppress(shutil.Error, FileNotFoundError):
            shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("*.lck"))
            if dict(files_at(folder).walk(folder)) == before:
                break
        files_at(copy).delete(copy)
        if time.monotonic() > deadline:
            raise LakestowError("A run keeps changing the embedded metastore. Try again when it ends.")
    return copy


def _shut_down(jvm: Any, folder: str) -> None:
    """Derby keeps its lock until it is told, and answers with an error even when all went well."""
    with suppress(Exception):
        jvm.java.sql.DriverManager.getConnection(f"jdbc:derby:{folder};shutdown=true")
