"""Finds the columns of a database's views that may hold a sensitive column's values."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import sqlglot
from sqlglot import exp

Name = tuple[str, str]  # a schema, and a table or view
ANY_COLUMN = "*"  # stands for columns that cannot be told from the others


@dataclass(frozen=True)
class Views:
    definitions: Mapping[Name, str]  # empty text where the database does not show one
    dialect: str | None  # as sqlglot names it
    sensitive: Mapping[Name, set[str]]  # in lower case
    columns_of: Callable[[Name], list[str]]
    is_allowed: Callable[[Name], bool]

    def leaks(self, view: Name, through: tuple[Name, ...] = ()) -> set[str]:
        """The view's columns that are made from a sensitive one, and are not named as sensitive themselves."""
        if not any(self.sensitive.values()) or self.is_allowed(view) or view in through:
            return set()
        try:
            query = sqlglot.parse_one(self.definitions.get(view, ""), dialect=self.dialect)
        except sqlglot.errors.SqlglotError:
            return {ANY_COLUMN}
        if not isinstance(query, exp.Query):
            return {ANY_COLUMN}
        places: set[int | None] = set()
        for table in query.find_all(exp.Table):
            if secret := self._secret_columns(table, (*through, view)):
                for mention in _mentions(query, table, secret):
                    places |= _places(query, mention)
        names = [name.lower() for name in self.columns_of(view)] if places else []
        found = {ANY_COLUMN if place is None or place >= len(names) else names[place] for place in places}
        return found - self.sensitive.get(view, set())

    def _secret_columns(self, table: exp.Table, through: tuple[Name, ...]) -> set[str]:
        found: set[str] = set()
        for name in {*self.sensitive, *self.definitions}:
            if name[1].lower() == table.name.lower() and table.db.lower() in ("", name[0].lower()):
                found |= self.sensitive.get(name, set())
                found |= self.leaks(name, through) if name in self.definitions else set()
        return found


def _mentions(query: exp.Query, table: exp.Table, secret: set[str]) -> Iterator[exp.Expr]:
    """The parts of a query that read a table's secret columns, by name or with the whole row."""
    alias = table.alias_or_name.lower()
    if table.alias_column_names:  # it gives the columns other names
        yield table
    for column in query.find_all(exp.Column):
        is_secret = column.name.lower() in secret or ANY_COLUMN in secret or column.is_star
        is_whole_row = not column.table and column.name.lower() == alias
        if is_whole_row or (is_secret and column.table.lower() in ("", alias, table.name.lower())):
            yield column
    for star in query.find_all(exp.Star):
        if not isinstance(star.parent, exp.Count | exp.Column):
            yield star


def _places(query: exp.Expr, mention: exp.Expr) -> set[int | None]:
    """Which of the query's columns a part of it gives values to. None is for any of them."""
    if isinstance(query, exp.Subquery):
        return _places(query.this, mention)
    if isinstance(query, exp.SetOperation):
        branch = next((each for each in (query.left, query.right) if _holds(each, mention)), None)
        return _places(branch, mention) if branch else {None}
    for number, selected in enumerate(query.expressions):
        if _holds(selected, mention):
            return {None if selected.is_star else number}
    filters = [query.args.get(clause) for clause in ("where", "group", "having", "order")]
    filters += [join.args.get("on") for join in query.find_all(exp.Join) if join.parent_select is query]
    return set() if any(each and _holds(each, mention) for each in filters) else {None}


def _holds(whole: exp.Expr, part: exp.Expr) -> bool:
    return any(node is part for node in whole.walk())
