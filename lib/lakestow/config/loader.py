"""Reads a project file, and reports all of its errors at once, with line numbers."""

import json
import os
import posixpath
import re
from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any, cast

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from lakestow import jvm, limits
from lakestow.config.checks import complaints
from lakestow.config.models import FILL_IN, Project, TableSettings
from lakestow.config.secrets import Lookup, remember, secrets_in
from lakestow.config.section import Section, listed
from lakestow.config.variables import OTHER_FORM, VARIABLE, with_defaults
from lakestow.errors import SettingsError
from lakestow.files import files_at, is_local

Place = tuple[str | int, ...]
_FREE_KEYS = ("spark", "serde_properties", "properties", "columns", "rename", "computed", "encodings")


def load_project(
    path: str | Path = "lakestow.yaml", overrides: Mapping[str, object] | None = None, secrets: str | None = None
) -> Project:
    """`overrides` are by dotted names, as in {"tables.orders.keys": ["id"]}. Text is read as --set reads it."""
    store = secrets_in(secrets) if secrets else lambda name: None
    project, _ = _load(str(path), overrides or {}, lambda name: os.environ[name] if name in os.environ else store(name))
    jvm.prepare(project.spark_settings, project.folders)
    return project


def load_for_monitoring(path: str, overrides: Mapping[str, object], secrets: str | None) -> Project:
    """Whoever only looks at a project needs the variables in its paths, and not its passwords."""
    try:
        return load_project(path, overrides, secrets)
    except SettingsError:
        project, _ = _load(path, overrides, partial(_if_at_hand, secrets), keeps_unset=True)
        if any("${" in folder for folder in project.folders):
            raise
        jvm.prepare(project.spark_settings, project.folders)
        return project


def _if_at_hand(secrets: str | None, name: str) -> str | None:
    with suppress(SettingsError, OSError):
        return os.environ[name] if name in os.environ else secrets_in(secrets)(name) if secrets else None
    return None


def load_as_written(path: str, overrides: Mapping[str, object]) -> tuple[Project, dict[str, Any]]:
    """With ${NAME} left as it is. Also gives the file's values, with its paths made whole."""
    project, raw = _load(path, overrides, None)
    sections = [raw, raw.get("defaults", {}), *raw.get("tables", {}).values()]
    for section in [
        *sections,
        *(each.get(key, {}) for each in sections for key in ("landing", "storage", "state", "source")),
    ]:
        for key in section.keys() & {"path", "archive", "location", "jars", "serde_jars"}:
            whole = [
                each if re.fullmatch(r"managed|[\w.-]+(:[\w.-]+){2}", each) else _resolved(path, each)
                for each in cast(list[str], listed(section[key]))
            ]
            section[key] = whole if isinstance(section[key], list) else whole[0]
    return project, raw


def _resolved(project_path: str, text: str) -> str:
    if text.startswith(("${", "file:", "dbfs:")):
        return text
    folder = (os.path.abspath(project_path) if is_local(project_path) else project_path).rpartition("/")[0]  # noqa: PTH100
    whole = text if not is_local(text) else posixpath.join(folder or "/", os.path.expanduser(text))  # noqa: PTH111 - Path's raises
    root = "" if is_local(whole) else "/".join(whole.split("/")[:3])
    below = posixpath.normpath("/" + whole[len(root) :].lstrip("/"))
    return root + below.rstrip("/") or "/"


def _load(
    path: str, overrides: Mapping[str, object], variable: Lookup | None, keeps_unset: bool = False
) -> tuple[Project, Any]:
    """With no `variable`, all variables stay as they are written."""
    document = _Document(variable, keeps_unset)
    root = _compose(path, overrides)
    try:
        raw = document.value(root, ()) if root else {}
        for key, value in overrides.items():
            document.override(raw, key, value)
        validate = partial(Project.model_validate, context={"resolve": partial(_resolved, path)})
        try:
            project = validate(raw)
        except ValidationError as invalid:
            if variable:
                raise
            project = validate(_defaulted(raw, {detail["loc"] for detail in invalid.errors()}))
        for place, text in complaints(project):
            document.complain(place, text)
    except ValidationError as invalid:
        for detail in invalid.errors():
            document.complain(tuple(part for part in detail["loc"] if part != "[key]"), _explain(detail))
    if document.errors:
        errors = sorted(set(document.errors.values()))
        raise SettingsError(
            "\n".join(f"{path}, line {line}: {text}" if line else f"--set {text}" for line, text in errors)
        )
    return project, raw


def _defaulted(value: Any, places: set[Place], place: Place = ()) -> Any:
    """With the defaults of the variables at these places, where a setting such as a number cannot stay as written."""
    if isinstance(value, dict):
        return {key: _defaulted(item, places, (*place, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_defaulted(item, places, (*place, index)) for index, item in enumerate(value)]
    return with_defaults(value) if isinstance(value, str) and any(at[: len(place)] == place for at in places) else value


def _compose(path: str, overrides: Mapping[str, object]) -> yaml.Node | None:
    if not is_local(path):  # its own settings cannot help to reach it
        jvm.prepare({key.replace("spark.spark.", "spark."): str(value) for key, value in overrides.items()}, [path])
    try:
        with files_at(path).open(path) as stream:
            content = stream.read(limits.PROJECT_FILE_BYTES + 1)
        if len(content) > limits.PROJECT_FILE_BYTES:
            raise SettingsError(f"{path} is past the limit of {limits.PROJECT_FILE_BYTES >> 20} MB for a project file.")
        return yaml.compose(content, Loader=yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:  # its own text quotes the line, which may hold a password
        mark = error.problem_mark or error.context_mark
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        reason = re.sub(r" '[^']{2,}'$", "", " ".join(filter(None, (error.context, error.problem))))
        remedy = (
            "Indent with spaces"
            if "\\t" in reason
            else "Check the indentation, and quote values that begin with a sign"
        )
        raise SettingsError(f"{path} cannot be read as YAML{where}: {reason}. {remedy}.") from None
    except FileNotFoundError:
        raise SettingsError(f"{path} does not exist. Name the project file with -c.") from None
    except IsADirectoryError:
        raise SettingsError(f"{path} is a folder. Name the project file, as in {path}/lakestow.yaml.") from None
    except (OSError, yaml.YAMLError, RecursionError) as error:
        reason = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
        raise SettingsError(f"{path} cannot be read as YAML: {reason}") from None


class _Document:
    """Turns YAML nodes into plain values. Scalars stay text, so a column named `no` or `010` keeps its name."""

    def __init__(self, variable: Lookup | None, keeps_unset: bool) -> None:
        self._lookup, self._keeps_unset = variable, keeps_unset
        self.lines: dict[Place, int] = {(): 1}
        self.errors: dict[Place, tuple[int, str]] = {}
        self.count = 0
        self._overriding = False

    def override(self, raw: Any, key: str, value: object) -> None:
        """The names of Spark's settings, of properties and of columns may hold dots themselves."""
        parts = key.split(".")
        cut = next(
            (n + 1 for n, part in enumerate(parts) if part in _FREE_KEYS and parts[:n] != ["tables"]), len(parts)
        )
        parts[cut:] = [".".join(parts[cut:])] * (cut < len(parts))
        if parts[0] == "spark" and parts[1:] and not parts[1].startswith("spark."):
            parts[1] = f"spark.{parts[1]}"
        self._overriding = True
        for depth, part in enumerate(parts):
            if not isinstance(raw, dict):
                raise SettingsError(f"--set {key}: {'.'.join(parts[:depth]) or 'the file'} holds no settings.")
            parts[depth] = part = next((name for name in raw if name.lower() == part.lower()), part)
            self.lines.setdefault(tuple(parts[: depth + 1]), 0)
            raw = raw.setdefault(part, {}) if depth + 1 < len(parts) else raw
        place = tuple(parts)
        self.lines = {at: line for at, line in self.lines.items() if at[: len(place)] != place} | {place: 0}
        self.errors = {at: error for at, error in self.errors.items() if at[: len(place)] != place}
        if value in ("", None):
            raw.pop(parts[-1], None)
            return
        try:
            is_text = isinstance(value, str) and (not value.startswith(("[", "{")) or parts[-1] == "password")
            text = value if isinstance(value, str) else json.dumps(value, default=str)
            node = yaml.ScalarNode("", text) if is_text else yaml.compose(text, Loader=yaml.SafeLoader)
        except yaml.YAMLError:
            raise SettingsError(f"--set {key}: the value begins as a YAML list or mapping, and is none.") from None
        raw[parts[-1]] = node and self.value(node, place)

    def _line(self, node: yaml.Node) -> int:
        return 0 if self._overriding else int(node.start_mark.line) + 1

    def value(self, node: yaml.Node, place: Place) -> Any:
        self.count += 1
        if self.count > limits.PROJECT_FILE_VALUES or len(place) > limits.PROJECT_FILE_DEPTH:
            most = f"{limits.PROJECT_FILE_VALUES:,} values or {limits.PROJECT_FILE_DEPTH} levels"
            raise SettingsError(f"The project file expands past {most}.")
        self.lines.setdefault(place, self._line(node))
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*place, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        if node.value == FILL_IN:
            self.complain(place, f"replace {FILL_IN}; the comment beside it says with what")
        if OTHER_FORM.search(VARIABLE.sub("", node.value)):
            self.complain(place, "a variable must be written ${NAME} or ${NAME:-default}, with none in its default")
        return VARIABLE.sub(lambda match: self._variable(match, place), node.value)

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        seen: set[str] = set()
        for key_node, value_node in node.value:
            key = str(key_node.value)
            self.lines[(*place, key)] = self._line(key_node)
            if key.lower() in seen:
                self.complain((*place, key), "is repeated")
            seen.add(key.lower())
            if isinstance(value_node, yaml.ScalarNode) and not value_node.value and not value_node.style:
                if place == ("tables",):
                    own[key] = {}
                continue
            value = self.value(value_node, (*place, key))
            parents = value if isinstance(value, list) else [value]
            if key == "<<" and all(isinstance(parent, dict) for parent in parents):
                merged = {name: item for parent in reversed(parents) for name, item in parent.items()}
            else:
                own[key] = value
        return merged | own

    def _variable(self, written: re.Match[str], place: Place) -> str:
        name, default = written["name"], written["default"]
        if not self._lookup:
            remember(name, default or "")
            return written[0]
        value = self._lookup(name)
        if not value and default is not None:  # as in a shell, an empty value takes the default too
            value = default
        if value is None and self._keeps_unset:
            return written[0]
        if value is None:
            self.complain(place, f"needs the environment variable {name}, which is not set")
        remember(name, value or "")
        return value or ""

    def complain(self, place: Place, text: str) -> None:
        line = next(self.lines[place[:end]] for end in range(len(place), -1, -1) if place[:end] in self.lines)
        subject = ".".join(part for part in place if isinstance(part, str)) or "the file"
        self.errors.setdefault(place, (line, f"{subject}: {text}"))


def _explain(detail: ErrorDetails) -> str:
    if detail["type"] == "extra_forbidden":
        key = str(detail["loc"][-1])
        sections: list[type[Section]] = [*Section.__subclasses__(), TableSettings]
        known = {field.alias or name for section in sections for name, field in section.model_fields.items()}
        if key in known:
            is_tables = len(detail["loc"]) == 1 and key in TableSettings.model_fields
            return (
                "belongs under defaults, or a table"
                if is_tables
                else "is not a setting at this level; check its indentation"
            )
        close = get_close_matches(key, known, n=1)
        return "is not a setting" + (f"; did you mean {close[0]}?" if close else "")
    if detail["type"] == "missing":
        return "is required"
    if detail["type"] in ("model_type", "dict_type"):
        return "must be a mapping of names to values"
    if re.fullmatch(r"\w+\(\d+", str(detail["input"])):
        return 'needs quotes inside { }, as in "decimal(12,2)"'
    return detail["msg"].removeprefix("Value error, ").replace("Input should", "must")
