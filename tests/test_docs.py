"""What the manual shows must be what lakestow takes."""

import ast
import re
import shlex

import pytest

from lakestow import api
from lakestow.cli.arguments import parser
from lakestow.config.loader import load_project
from lakestow.config.reference import reference
from zones import ROOT, command, select

PAGES = {page: page.read_text() for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
ALL = "\n".join(PAGES.values())


def blocks(language, text=ALL):
    return re.findall(rf"(?s)```{language}\n(.*?)```", text)


def test_project_files_load(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "x")
    producers = set()
    for text in [*blocks("yaml"), (ROOT / "conf/lakestow.yaml").read_text()]:
        (tmp_path / "lakestow.yaml").write_text(text)
        producers.add(load_project(tmp_path / "lakestow.yaml").landing.producer)
    assert producers == {"replicate", "dms", "debezium", "files"}


@pytest.mark.parametrize("producer", ["Qlik Replicate", "AWS DMS", "Debezium", "Files"])
def test_first_projects_give_what_they_promise(zone, producer):
    section = PAGES[ROOT / "docs/producers.md"].partition(f"\n## {producer}\n")[2]
    assert not command("sh", "-ec", blocks("sh", section)[0], cwd=zone.folder).returncode
    zone.config.write_text(blocks("yaml", section)[0])
    assert api.run(zone.project, zone.spark).ok
    assert [table.state for table in api.verify(zone.project, zone.spark).tables] == ["Same"]
    assert select(zone, "SELECT string(id), status FROM orders") == [("1", "paid")]


def test_commands_parse(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "landing").mkdir()
    commands = re.findall(r"`lakestow ([^`]+)`", ALL) + re.findall(r'bash_command="lakestow (.*?)"', ALL)
    commands += re.findall(r"(?m)(?:^|&& )lakestow (.*)", "\n".join(blocks("sh") + blocks("cron")))
    commands += [" ".join(found) for found in re.findall(r"jobs/(\w+)\.py (.*)", ALL)]
    assert len(commands) > 30
    for text in commands:
        text = re.sub(
            r"[][]| >.*|{{.*}}", "", text.replace("[N]", "5").replace("TARGET", "emr").replace("COMMAND", "store")
        )
        words = shlex.split(text, comments=True)
        parser().parse_args(words + ["SELECT 1"] * (words == ["sql"]))
    known = {
        flag
        for command in parser()._subparsers._group_actions[0].choices.values()
        for flag in command._option_string_actions
    }
    assert set(re.findall(r"`(--[a-z-]+)", ALL)) <= known | {"--packages"}
    assert set(re.findall(r"(?m)(?:^|`)make ([a-z-]+)", ALL)) <= set(
        re.findall(r"(?m)^([a-z-]+):", (ROOT / "Makefile").read_text())
    )
    assert blocks("python") and all(ast.parse(text).body for text in blocks("python"))


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", PAGES[target])
                assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                    page.name,
                    anchor,
                )


def test_the_reference_is_current_and_has_the_settings_that_other_tools_map_to():
    assert PAGES[ROOT / "docs/reference.md"] == reference(), "run make format"
    assert "| None" not in reference()
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", reference()))))
    mapped = re.findall(r"\| .*? \|(.*)", PAGES[ROOT / "docs/migrating.md"])
    assert mapped
    for name in mapped:
        assert {part for key in re.findall(r"`([a-z][a-z_.]+)`", name) for part in key.split(".")} <= words
