"""What every target is made from."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from lakestow.config.loader import load_as_written
from lakestow.config.models import Project
from lakestow.config.secrets import SECRET_PART, is_secret_name
from lakestow.config.variables import VARIABLE
from lakestow.errors import SettingsError

PROJECT_FILE = "lakestow.yaml"
LIBS = "lakestow_libs"
_LISTS = ("spark.jars", "spark.jars.packages", "spark.archives", "spark.sql.extensions")


@dataclass(frozen=True)
class Job:
    project: Project  # with ${NAME} left as it is
    text: str  # its file

    @property
    def name(self) -> str:
        return "lakestow-" + (re.sub(r"[^a-z0-9]+", "-", self.project.project.lower()).strip("-")[:40] or "project")

    @property
    def variables(self) -> list[str]:
        return sorted({match["name"] for match in VARIABLE.finditer(self.text)})

    @property
    def required(self) -> list[str]:
        """The variables that have no default."""
        return sorted({match["name"] for match in VARIABLE.finditer(self.text) if match["default"] is None})

    @property
    def notes_on_defaults(self) -> list[str]:
        """For a platform that fails a job whose secret is missing, and so is asked only for the required ones."""
        return [f"{name} takes its default there." for name in self.variables if name not in self.required]

    @property
    def secrets(self) -> str:
        """The name under which the platform keeps the variables."""
        return self.project.deploy.secrets or self.name

    @property
    def spark_settings(self) -> dict[str, str]:
        """One that reads a variable is left to the driver, which has its value."""
        return {key: value for key, value in self.project.spark_settings.items() if not VARIABLE.search(value)}

    def over(self, defaults: dict[str, str]) -> dict[str, str]:
        """The project's Spark settings over a target's. Lists are joined, or Delta would be left out."""
        own = self.spark_settings
        joined = {key: f"{defaults[key]},{own[key]}" for key in _LISTS if key in defaults and key in own}
        return defaults | own | joined

    def needs(self, setting: str, why: str) -> str:
        if not (value := getattr(self.project.deploy, setting)):
            raise SettingsError(f"Set deploy.{setting} to {why}, in the project file or with --set.")
        return str(value)

    def check_paths(self, allowed: str, kind: str) -> None:
        project = self.project
        jars = [jar for name in ("", *project.tables) for jar in project.settings_of(name).serde_jars]
        jars += project.source.jars if project.source else []
        for path in [*project.folders, *(jar for jar in jars if "/" in jar)]:
            if not re.match(allowed, path) and not VARIABLE.match(path):
                raise SettingsError(f"The cluster cannot reach {path}. The project's paths must be {kind}.")


@dataclass
class Folder:
    files: dict[str, str]
    next_steps: list[str]
    python: str | None = None  # that an archive of the libraries is to be built for
    cpu: str = "x86_64"
    wheel: bool = False
    notes: list[str] = field(default_factory=list)


def job_of(path: str, overrides: Mapping[str, object]) -> Job:
    project, written = load_as_written(path, overrides)
    written.pop("deploy", None)
    for key in _written_out(written):
        raise SettingsError(f"{key} would be written into the job. Write it as ${{NAME}}, to refer to a secret.")
    header = f"# Made by lakestow deploy from {Path(path).name}. Change that, and deploy again.\n"
    return Job(project, header + yaml.safe_dump(written, sort_keys=False, allow_unicode=True, width=1000))


def launcher(command: str) -> str:
    return f'''"""lakestow {command}, for spark-submit. It takes that command's options."""

import sys
from pathlib import Path

# Beside this file in client mode. In cluster mode, Spark unpacks the archive in the working folder.
sys.path[:0] = [str(folder / "{LIBS}") for folder in (Path(__file__).parent, Path.cwd())]

if __name__ == "__main__":
    from lakestow.cli.main import {command}

    {command}()
'''


def _written_out(value: object, key: str = "") -> Iterator[str]:
    """The settings that hold a secret itself, and no reference to one."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _written_out(item, f"{key}.{name}" if key else name)
    elif isinstance(value, list):
        yield from (found for item in value for found in _written_out(item, key))
    else:
        is_named = key.startswith(("source.p", "spark.")) and is_secret_name(key) and value
        secrets = [str(value)] if is_named else [match[0] for match in SECRET_PART.finditer(str(value))]
        defaults = [match["name"] for match in VARIABLE.finditer(str(value)) if match["default"]]
        in_default = any(map(is_secret_name, defaults)) or any(
            match["default"] for each in secrets for match in VARIABLE.finditer(each)
        )
        if in_default or any(not VARIABLE.search(each) for each in secrets):
            yield key.replace("spark.spark.", "spark.")
