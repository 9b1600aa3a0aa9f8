"""A Databricks bundle with one wheel task."""

import shlex
from typing import Any

import yaml

from lakestow.config.deploy import DAYS, cron_values
from lakestow.deploy.job import PROJECT_FILE, Folder, Job
from lakestow.deploy.packaging import WHEEL
from lakestow.errors import SettingsError
from lakestow.jobs import connect

_RUNTIME = "17.3.x-scala2.13"


def databricks(job: Job, folder: str) -> Folder:
    project, deploy = job.project, job.project.deploy
    if not project.storage.is_by_name:
        raise SettingsError("Set storage.database to a Unity Catalog schema, written as catalog.schema.")
    job.check_paths(r"/Volumes/" + r"|\w+://" * bool(deploy.node_type), "in volumes, under /Volumes")
    parameters = ["-c", f"${{workspace.file_path}}/{PROJECT_FILE}"]
    parameters += ["--secrets", f"databricks:{job.secrets}"] * bool(job.variables)
    wheel_task = {"package_name": "lakestow", "entry_point": "run", "parameters": parameters}
    task: dict[str, Any] = {"task_key": "run", "python_wheel_task": wheel_task, "max_retries": 0}
    definition: dict[str, Any] = {"name": job.name, "max_concurrent_runs": 1, "queue": {"enabled": False}}
    if project.schedule:
        definition["schedule"] = {"quartz_cron_expression": quartz(project.schedule), "timezone_id": "UTC"}
    if deploy.node_type:
        cluster = {"spark_version": deploy.release or _RUNTIME, "node_type_id": deploy.node_type}
        compute = {"num_workers": deploy.workers, "data_security_mode": "SINGLE_USER", "spark_conf": job.spark_settings}
        definition["job_clusters"] = [{"job_cluster_key": "main", "new_cluster": cluster | compute}]
        task |= {"job_cluster_key": "main", "libraries": [{"whl": f"./{WHEEL}"}]}
    else:
        if project.source:
            raise connect.needs_classic("land", "Set deploy.node_type")
        for name in ("", *project.tables):
            connect.check_table(project.settings_of(name))
        environment = {"environment_version": deploy.release or "4", "dependencies": [f"./{WHEEL}"]}
        definition["environments"] = [{"environment_key": "main", "spec": environment}]
        task |= {"environment_key": "main", "disable_auto_optimization": True}  # which retries a failed task
    key = job.name.replace("-", "_")
    bundle = {
        "bundle": {"name": job.name},
        "sync": {"include": [PROJECT_FILE]},
        "resources": {"jobs": {key: definition | {"tasks": [task]}}},
    }
    steps = [f"cd {shlex.quote(folder)}", "databricks bundle deploy", f"databricks bundle run {key}"]
    notes = [f"It reads {', '.join(job.variables)} from the secret scope {job.secrets}."] * bool(job.variables)
    return Folder({"databricks.yml": yaml.safe_dump(bundle, sort_keys=False)}, steps, wheel=True, notes=notes)


def quartz(schedule: str) -> str:
    """Quartz begins with seconds, numbers Sunday 1, and takes either days of the month or weekdays."""
    values, fields = cron_values(schedule), schedule.split()
    minute, hour, day, month = (
        text if text == "*" or (text.startswith("*/") and "," not in text and 0 in each) else ",".join(map(str, each))
        for text, each in zip(fields[:4], values, strict=False)
    )
    if fields[4] == "*":
        return f"0 {minute} {hour} {day} {month} ?"
    if fields[2] != "*":
        raise SettingsError("schedule: Databricks takes days of the month or weekdays, but not both.")
    return f"0 {minute} {hour} ? {month} {','.join(DAYS[each].upper() for each in values[4])}"
