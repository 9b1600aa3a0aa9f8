"""Writes a target's folder."""

import shutil
from collections.abc import Callable
from pathlib import Path

from lakestow.deploy.databricks import databricks
from lakestow.deploy.emr import emr, emr_serverless
from lakestow.deploy.job import LIBS, PROJECT_FILE, Folder, Job
from lakestow.deploy.packaging import WHEEL, write_archive, write_wheel
from lakestow.deploy.spark_submit import spark_submit
from lakestow.errors import SettingsError

TARGETS: dict[str, Callable[[Job, str], Folder]] = {
    "spark-submit": spark_submit,
    "databricks": databricks,
    "emr": emr,
    "emr-serverless": emr_serverless,
}
_MADE_HERE = "# Made by lakestow deploy"


def deploy(job: Job, target: str, folder: Path, libraries: bool = True) -> Folder:
    made, marker = TARGETS[target](job, str(folder.absolute())), folder / PROJECT_FILE
    made.files[PROJECT_FILE] = job.text
    is_ours = marker.is_file() and marker.read_text(encoding="utf-8").startswith(_MADE_HERE)
    if folder.exists() and any(folder.iterdir()) and not is_ours:
        raise SettingsError(f"{folder} is not empty, and deploy did not make it. Name another with -o.")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in made.files.items():
        # By another name first: bash reads a script as it runs it.
        (staged := folder / f".{name}.new").write_text(text, encoding="utf-8")
        staged.chmod(0o755 if name.endswith(".sh") else 0o644)
        staged.replace(folder / name)
    if libraries and made.wheel:
        write_wheel(folder / WHEEL)
    if libraries and made.python:
        write_archive(folder / f"{LIBS}.tar.gz", made.python, made.cpu)
        shutil.rmtree(folder / LIBS, ignore_errors=True)  # the script unpacks it again
    return made
