"""`${NAME}` and `${NAME:-default}` in a project file."""

import re

VARIABLE = re.compile(r"\$\{(?P<name>\w+)(?::-(?P<default>(?:(?!\$\{)[^}])*))?\}")
# A shell's other forms. Spark's own, such as ${env:NAME}, are left to Spark.
OTHER_FORM = re.compile(r"\$\{\w+(:[-=?+]|[-=?+])")


def with_defaults(text: str) -> str:
    return VARIABLE.sub(lambda match: match[0] if match["default"] is None else match["default"], text)
