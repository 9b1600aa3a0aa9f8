"""Looks at a landing zone, and works out what its project file needs to say."""

from __future__ import annotations

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from lakestow.config.models import FILL_IN, Project, TextSettings
from lakestow.errors import LakestowError
from lakestow.jobs.failures import explain
from lakestow.jobs.guesses import guess_key, guess_text, guess_types
from lakestow.jobs.pending import whole_piece
from lakestow.jobs.query import session
from lakestow.landing.discovery import PRODUCERS, stored_name
from lakestow.landing.formats.header import NO_NAMES
from lakestow.landing.formats.rows import NAME, ROW, Piece, Reading
from lakestow.landing.problems import PROBLEM, first_problem, guarded
from lakestow.landing.recognise import recognise
from lakestow.landing.source import LandingTable, SourceTable

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SAMPLED_FILES = 8
_SAMPLED_BYTES = 64 << 20


@dataclass
class TableProposal:
    name: str
    source_table: str | None = None
    text: dict[str, str] = field(default_factory=dict)
    column_names: list[str] = field(default_factory=list)
    keys: list[str] | None = None
    why_keys: str = ""
    known_keys: list[str] = field(default_factory=list)  # which the files name themselves
    known_columns: dict[str, str] = field(default_factory=dict)
    columns: dict[str, tuple[str, str]] = field(default_factory=dict)  # a type, and a comment on it
    error: str | None = None


@dataclass(frozen=True)
class Proposal:
    producer: str
    tables: list[TableProposal]


def propose(path: str, spark: SparkSession | None = None) -> Proposal:
    producer = recognise(path)
    project = Project.model_validate(
        {"project": "init", "landing": {"path": path, "producer": producer}, "storage": {"path": "/"}}
    )
    sources = PRODUCERS[producer].discover(project.landing)
    sources = [source for source in sources if source.files and not source.name.lower().startswith("attrep_")]
    if not sources:
        raise LakestowError(f"{path} holds no tables. Name the folder that holds a folder for each table.")
    uses = Counter(map(stored_name, sources))
    with session(project, spark, small=True) as spark, ThreadPoolExecutor(project.parallel_tables) as pool:

        def table(source: SourceTable) -> TableProposal:
            proposal = TableProposal(stored_name(source))
            if uses[proposal.name] > 1:
                proposal = TableProposal(stored_name(SourceTable("", source.full_name)), source.full_name)
            landing_table = LandingTable(proposal.name, source, project.settings_of(""))
            try:
                _examine(spark, landing_table, proposal)
            except Exception as error:
                proposal.error = explain(error, landing_table).replace(" Nothing was applied.", "")
                if NO_NAMES in proposal.error:
                    proposal.error, proposal.column_names = None, [FILL_IN]
            return proposal

        return Proposal(producer, sorted(pool.map(table, sources), key=lambda each: each.name))


def _examine(spark: SparkSession, table: LandingTable, proposal: TableProposal) -> None:
    producer = PRODUCERS[table.settings.landing.producer]
    proposal.text, width = guess_text(_sample(table)[0], table)
    landing = table.settings.landing.model_copy(update={"text": TextSettings(**proposal.text)})
    if width:
        proposal.column_names = [FILL_IN] * width
        table = replace(
            table,
            settings=table.settings.model_copy(update={"column_names": [[f"column_{n + 1}" for n in range(width)]]}),
        )
    table = replace(table, settings=table.settings.model_copy(update={"landing": landing}))
    pieces = _sample(table)
    shapes = [(rows, producer.events(rows, table)) for rows in producer.rows(Reading(spark, exact=True), pieces, table)]
    for rows in (rows for rows, _ in shapes if landing.producer != "debezium"):
        problems = rows.frame.selectExpr(NAME, ROW, f"{first_problem(rows.problems)} AS {PROBLEM}")
        problems.selectExpr(f"max({guarded('1', NAME, ROW)})").collect()
    proposal.known_keys = next((piece.description.keys for piece in pieces if piece.description.keys), [])
    is_debezium = landing.producer == "debezium"
    for _, events in shapes:
        proposal.known_columns |= {f.name: f.declared for f in events.fields if f.declared and not f.inferred}
    if not width:
        proposal.columns = guess_types([events for _, events in shapes], proposal.known_columns, is_debezium)
    if not proposal.known_keys and shapes:
        proposal.keys, proposal.why_keys = guess_key(table, [events for _, events in shapes], named=not width)


def _sample(table: LandingTable) -> list[Piece]:
    """The first load files and the first change files."""
    pieces = []
    for is_load in (True, False):
        size = 0
        for file in sorted(
            (f for f in table.source.files if f.is_load == is_load and f.info.size), key=lambda f: f.order
        )[:_SAMPLED_FILES]:
            if size < _SAMPLED_BYTES:
                pieces.append(whole_piece(table, file, version=0))
            size += file.info.size
    if not pieces:
        raise LakestowError("Its files are empty.")
    return pieces
