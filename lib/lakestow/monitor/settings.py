"""The effective settings and the versions, with nothing secret in them."""

import platform
import re
from collections.abc import Iterator
from importlib import metadata
from typing import Any

from pydantic import BaseModel

from lakestow import __version__
from lakestow.config.models import Project, TableSettings
from lakestow.config.secrets import MASK, SECRET_PART, is_secret_name, masked
from lakestow.config.section import Section
from lakestow.config.variables import VARIABLE
from lakestow.jvm import find_java

_PACKAGES = ("pyspark", "delta-spark", "pyarrow", "pydantic")
# Any of Spark's thousands of settings may hold a secret, so only what cannot be one is shown.
_PLAIN_SPARK = re.compile(
    r"spark\.(master|serializer|app\.name|jars.*|yarn\.queue|sql\.(?!catalog)[\w.]*|databricks\.delta\..*)"
)
_PLAIN_VALUE = re.compile(r"(?i)true|false|\d{1,5}(\.\d+)? ?[a-z]{0,3}")


class Setting(BaseModel):
    key: str
    value: Any
    default: bool


class Settings(BaseModel):
    versions: dict[str, str]
    settings: list[Setting]


def settings(project: Project) -> Settings:
    """Of a project that was loaded with ${NAME} left as it is.

    Under `defaults` is all that a table has unless it says otherwise, and under `tables` what it says.
    """
    found = [each for each in _walk(project, "") if not each.key.startswith(("tables", "defaults.landing."))]
    found += [each for each in _walk(project.defaults.landing, "defaults.landing.") if not each.default]
    for name, table in project.tables.items():
        found += [each for each in _walk(table, f"tables.{name}.") if not each.default]
    for each in found:
        each.value = project.state_path if each.key == "state.path" else each.value
        each.value = _masked(each.key, each.value)
    return Settings(versions=versions(), settings=found)


def versions() -> dict[str, str]:
    installed = {
        each.name.lower().replace("_", "-"): each.version
        for name in _PACKAGES
        for each in metadata.distributions(name=name)
    }
    found = {"lakestow": __version__, "python": platform.python_version(), "java": _java()}
    return found | {name: installed.get(name, "not installed") for name in _PACKAGES} | {"system": platform.platform()}


def _java() -> str:
    if not (java := find_java()):
        return "not installed"
    release = java.parent.parent / "release"
    said = re.search(r'JAVA_VERSION="(.*)"', release.read_text()) if release.exists() else None
    return said[1] if said else str(java)


def _walk(section: Section, prefix: str) -> Iterator[Setting]:
    values = section.model_dump(mode="json", exclude={"tables"} if isinstance(section, Project) else None)
    for name, field in type(section).model_fields.items():
        key, value, is_default = (
            prefix + (field.alias or name),
            getattr(section, name),
            name not in section.model_fields_set,
        )
        if isinstance(value, Section):
            yield from _walk(value, f"{key}.")
        elif isinstance(value, dict) and value and not isinstance(next(iter(value.values())), TableSettings):
            yield from (
                Setting(key=f"{key}.{inner}", value=item, default=False) for inner, item in values[name].items()
            )
        else:
            yield Setting(key=key, value=values.get(name), default=is_default)


def _masked(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_masked(key, item) for item in value]
    if not isinstance(value, str):
        return value
    if (variable := VARIABLE.fullmatch(value)) and not variable["default"]:
        return value
    value = VARIABLE.sub(
        lambda each: f"${{{each['name']}:-{MASK}}}" if each["default"] and is_secret_name(each["name"]) else each[0],
        value,
    )
    is_free = key.startswith("spark.") or ".serde_properties." in key
    if set(value) == {"*"} or (is_free and is_secret_name(key)):
        return MASK
    if key.startswith("spark.") and not (_PLAIN_SPARK.fullmatch(key[6:]) or _PLAIN_VALUE.fullmatch(value)):
        return MASK
    return SECRET_PART.sub(lambda match: (match[1] or match[2]) + MASK, masked(value))
