"""The report, in a real browser. Its state is synthetic."""

import random
import shutil
import time
from datetime import timedelta

import pytest
from playwright.sync_api import sync_playwright

from lakestow.changes.record import Schema
from lakestow.monitor.report import report
from lakestow.state.footprint import footprint_of, footprint_path
from lakestow.state.ledger import Ledger, Shape, TableState, ledger_path
from lakestow.state.logs import RunLog
from lakestow.state.owner import check_owner
from lakestow.state.records import save_finished
from lakestow.state.runs import RunResult, TableResult, now, record_table

MARKUP = "<img src=x onerror=\"document.title='ran'\"> & </pre><script>document.title='ran'</script>"
_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


def make_state(zone, names, error, column):
    """Twelve runs. The second table fails in the last."""
    project, rng = zone.project, random.Random(1)
    check_owner(project, claim=True)
    shapes = [
        Shape(time.time() - age, Schema(columns, ["id"]))
        for age, columns in [(9e5, {"id": "int"}), (9e4, {"id": "bigint", column: "string"})]
    ]
    for name in names:
        Ledger(state=TableState(name), shapes=shapes).save(ledger_path(project.state_path, name))
        sizes = [int(10 ** rng.uniform(6.6, 8.2)) for _ in range(rng.randrange(2, 40))]
        footprint_of([sizes], sum(sizes) // 70, 128 << 20).save(footprint_path(project.state_path, name))
    zone.land(f"{names[1]}/1.csv", "id\n", at=time.time() - 8000)
    for hours in range(12, 0, -1):
        begun, free, tables = now() - timedelta(hours=hours), [9.0] * 3, []
        for name in names:
            start, seconds = free.pop(0), rng.uniform(2, 14)
            free = sorted([*free, start + seconds])
            times = {"started": begun + timedelta(seconds=start), "ended": begun + timedelta(seconds=start + seconds)}
            tables.append(TableResult(name=name, upserted=rng.randrange(50000), seconds=seconds, **times))
        if hours == 1:
            tables[1] = tables[1].model_copy(update={"state": "Error", "error": error, "upserted": 0})
        run = RunResult(
            run=f"{begun:%Y%m%dT%H%M%S}-0",
            project="test",
            command="run",
            state="Error" if hours == 1 else "Completed",
            started=begun,
            seconds=free[-1],
            tables=tables,
        )
        (log := RunLog(project.state_path, run.run)).add(None, "ran")
        log.save()
        save_finished(project.state_path, run)
    for table in tables:
        record_table(project.state_path, run.run, table)


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed (Debian's package chromium)")
def test_the_report_shows_500_tables_as_text_in_light_and_dark_with_no_network(dry_zone):
    make_state(
        dry_zone.configure("files"),
        [f"table_{number:03d}" + "_long" * 40 * (number == 7) for number in range(500)],
        MARKUP,
        MARKUP,
    )
    path = dry_zone.folder / "report.html"
    path.write_text(report(dry_zone.project), encoding="utf-8")
    with sync_playwright() as driver:
        page, asked, colours = (
            driver.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET).new_page(),
            [],
            [],
        )
        page.on("request", lambda request: asked.append(request.url))
        page.goto(path.as_uri())
        assert (page.locator("details").count(), page.locator(".timeline > div").count()) == (500, 500)
        assert (page.title(), page.locator("img, script").count(), asked) == ("test · lakestow", 0, [path.as_uri()])
        first = page.locator("details").first
        assert first.locator("summary").inner_text().split()[:4] == ["table_001", "Error", "2", "h"]
        assert first.locator(".message").inner_text() == MARKUP
        assert f"added {MARKUP} string, id from int to bigint" in first.inner_text()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            colours.append(
                page.evaluate(
                    "[getComputedStyle(document.body).color, getComputedStyle(document.body).backgroundColor].map(c => +c.match(/\\d+/))"
                )
            )
        assert colours[0][0] < 60 < 200 < colours[0][1] and colours[1][1] < 60 < 200 < colours[1][0]
