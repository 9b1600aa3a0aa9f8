"""Turns whatever stopped a table into a message for its user."""

import re
from urllib.parse import unquote

from lakestow.errors import LakestowError, cause_of
from lakestow.landing.formats.lines import is_compressed
from lakestow.landing.formats.rows import unreadable
from lakestow.landing.problems import reported
from lakestow.landing.source import LandingTable


def explain(error: Exception, table: LandingTable) -> str:
    if known := error if isinstance(error, LakestowError) else reported(error):
        return str(known)
    if isinstance(error, OSError):
        return f"{error.filename or 'A file'}: {error.strerror or error}. Put that right, and run again."
    text, cause = str(error), cause_of(error)
    if failed := re.search(r"(?:error while reading file|could not be read in file) (\S+)", text):
        path = unquote(failed[1]).rstrip(".")
        for file in table.source.files:
            if path.endswith(file.info.path):
                return str(unreadable(file.name, "it is damaged or cut short" if table.sensitive else cause))
    if "Unexpected end of input stream" in text:  # Spark 3.5 does not say which file
        compressed = [file.name for file in table.source.files if is_compressed(file.name)]
        return str(unreadable(compressed[0] if len(compressed) == 1 else "A compressed file", "it is cut short"))
    mappings = [f"computed.{name}" for name in table.settings.computed] + ["where"] * bool(table.settings.where)
    if mappings and (
        failed := re.search(
            r"\[\w+(?:\.\w+)?\] (?=[^\n]*SQLSTATE: 22)(.+?)(?: Use `| Correct the| If nec| SQLSTATE)", text
        )
    ):
        return (
            f"{table.setting(' or '.join(mappings))} fails on a row: {failed[1]} Nothing was applied. Correct the row, "
            "give its column a type under columns, or allow for it with try_divide, try_cast or a CASE."
        )
    if "OutOfMemoryError" in text:
        return "Spark ran out of memory. Raise spark.driver.memory under spark, and run again."
    kind = f"{type(error).__name__}: ".removeprefix("Py4JJavaError: ")
    cause = cause.removesuffix(" with values:")
    return f"{kind}{cause}. The table keeps its last good state; the run's log has the details."
