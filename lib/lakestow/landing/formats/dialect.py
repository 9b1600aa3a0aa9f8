"""The grammar of delimited text, as patterns for Spark and for the driver's look at a file's first rows.

Spark's CSV reader is not used: it cannot tell a quoted null text from a bare one, takes no escape outside
quotes, and passes over a quote that is never closed.
"""

import re
from dataclasses import dataclass

from lakestow import sql

_END = "\x00\x1eend"  # follows a record's last field, to show that all of it was read


def _text(characters: str) -> str:
    """A pattern for exactly these characters, the same in Java and Python."""
    return "".join("\\" + c if c.isascii() and not c.isalnum() else c for c in characters)


@dataclass(frozen=True)
class Dialect:
    field_delimiter: str
    record_delimiter: str
    quote: str
    escape: str  # empty where quotes are only doubled
    null_value: str
    encoding: str
    strip_cr: bool

    def split_first(self, text: str) -> list[str]:
        """The fields of the first record in some text."""
        pattern = re.compile(f"(?s){self._field(possessive='')}")
        fields, at = [], 0
        while match := pattern.match(text, at):
            token, at = match[0], match.end()
            if not text.startswith(self.field_delimiter, at) and self.strip_cr:
                token = token.removesuffix("\r")
            if self.quote and token.startswith(self.quote):
                token = token[len(self.quote) : -len(self.quote)].replace(self.quote * 2, self.quote)
            fields.append(token)
            if not text.startswith(self.field_delimiter, at):
                break
            at += len(self.field_delimiter)
        return fields

    def tokens(self, record: str) -> str:
        """SQL: a record's fields as they are written, then an end mark if the record is well formed."""
        delimiter = self.field_delimiter
        marked = f"concat({record}, {sql.literal(delimiter + _END)})"
        plain = f"split({marked}, {sql.literal(_text(delimiter))}, -1)"
        if not self.has_special:
            return plain
        pattern = sql.literal(f"(?s)\\G({self._field()})(?:{_text(delimiter)}|\\z)")
        found = f"regexp_extract_all({marked}, {pattern}, 1)"
        return f"IF({self._special_in(record)}, {found}, {plain})"

    def width(self, tokens: str) -> str:
        """SQL: how many fields the record has, or -1 if its quotes or escapes are malformed."""
        return f"(array_position({tokens}, {sql.literal(_END)}) - 1)"

    def has_width(self, tokens: str, width: int) -> str:
        return f"(get({tokens}, {width}) <=> {sql.literal(_END)})"

    def value(self, token: str) -> str:
        cases = [(f"{token} = {sql.literal(self.null_value)}", "NULL")]
        if self.quote:
            size = len(self.quote)
            inner = f"substring({token}, {size + 1}, length({token}) - {2 * size})"
            cases.append((f"startswith({token}, {sql.literal(self.quote)})", self._unescaped(inner, quoted=True)))
        return sql.first_of(cases, otherwise=self._unescaped(token, quoted=False))

    @property
    def has_special(self) -> bool:
        """Whether a value can hold a delimiter."""
        return bool(self.quote or self.escape)

    def continues(self, line: str, inside: bool) -> str:
        """SQL: whether the record goes on past this line, which begins a record or lies `inside` a value."""
        delimiter, quote, escape = map(_text, (self.field_delimiter, self.quote, self.escape))
        fields = f"(?:{self._field()}{delimiter})*+"
        if self.quote:
            body = self._quoted_body("+")
            opens = f"{fields}{quote}{body}"
            pattern = f"{body}(?:{quote}{delimiter}{opens})?" if inside else opens
            pattern += f"(?:{escape})?" if escape else ""
        else:
            pattern = f"{fields}{self._field()}{escape}"
        whole = sql.literal(f"(?s)^{pattern}\\z")
        return f"IF({self._special_in(line)}, {line} RLIKE {whole}, {str(inside and bool(quote)).lower()})"

    def _special_in(self, text: str) -> str:
        return sql.any_of(f"contains({text}, {sql.literal(c)})" for c in (self.quote, self.escape) if c)

    def _field(self, possessive: str = "+") -> str:
        # Possessive loops keep Java's matcher off its stack in long values. Python's are faulty before 3.11.5.
        bare = self._run([self.field_delimiter, self.record_delimiter], "", possessive)
        if not self.quote:
            return bare
        quote = _text(self.quote)
        return f"(?:{quote}{self._quoted_body(possessive)}{quote}|(?!{quote}){bare})"

    def _quoted_body(self, possessive: str) -> str:
        return self._run([self.quote], _text(self.quote * 2), possessive)

    def _run(self, stops: list[str], also: str, possessive: str) -> str:
        """Any text up to one of the stops, stepping over escapes."""
        stops = [*stops, self.escape] if self.escape else stops
        ordinary = f"[^{_text(''.join(stop[0] for stop in stops))}]*{possessive}"
        steps = [also] if also else []
        if self.escape:
            steps.append(f"{_text(self.escape)}(?:{_text(self.field_delimiter)}|{_text(self.record_delimiter)}|.)")
        if any(len(stop) > 1 for stop in stops):
            steps.append(f"(?!{'|'.join(map(_text, stops))})[{_text(''.join(stop[0] for stop in stops))}]")
        return f"{ordinary}(?:(?:{'|'.join(steps)}){ordinary})*{possessive}" if steps else ordinary

    def _unescaped(self, text: str, quoted: bool) -> str:
        if not self.escape:
            return f"replace({text}, {sql.literal(self.quote * 2)}, {sql.literal(self.quote)})" if quoted else text
        escape, plain = _text(self.escape), text
        if not self.quote:  # Hive writes line breaks as \n and \r
            for letter, character in (("n", "\n"), ("r", "\r")):
                pattern = sql.literal(f"(?<!{escape})((?:{escape}{escape})*+){escape}{letter}")
                text = f"regexp_replace({text}, {pattern}, {sql.literal('$1' + character)})"
        guarded = filter(None, (self.escape, self.quote, self.field_delimiter, self.record_delimiter))
        firsts = f"[{_text(''.join(each[0] for each in guarded))}]"
        opener = f"(?:{escape}|{_text(self.quote)}(?={_text(self.quote)}))" if quoted else escape
        unescaped = f"regexp_replace({text}, {sql.literal(f'{opener}({firsts})')}, '$1')"
        return f"IF({self._special_in(plain)}, {unescaped}, {plain})"
