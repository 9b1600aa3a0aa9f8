import pytest

from lakestow.config.loader import load_as_written, load_project
from lakestow.errors import SettingsError
from lakestow.monitor.settings import settings


@pytest.mark.parametrize(("value", "expected"), [(None, "/data/out"), ("", "/data/out"), ("/mnt", "/mnt/out")])
def test_a_default_stands_in_for_a_variable_that_is_unset_or_empty(dry_zone, monkeypatch, value, expected):
    if value is not None:
        monkeypatch.setenv("STOW_ROOT", value)
    project = dry_zone.configure("files", storage={"path": "${STOW_ROOT:-/data}/out"}).project
    assert project.storage.path == expected


@pytest.mark.parametrize("text", ["${A-b}", "${A:?b}", "${A:=b}", "${A:-${B:-c}}"])
def test_a_shells_other_forms_are_refused(dry_zone, text):
    with pytest.raises(SettingsError, match="a variable must be written"):
        load_project(dry_zone.configure("files", storage={"path": text}).config)


def test_settings_hides_a_default_that_is_a_secret(dry_zone):
    dry_zone.configure("files", defaults={"computed": {"h": "sha2(concat(v, '${SALT:-abc}'), 256)"}})
    shown = {each.key: each.value for each in settings(load_as_written(str(dry_zone.config), {})[0]).settings}
    assert shown["defaults.computed.h"] == "sha2(concat(v, '${SALT:-***}'), 256)"
