"""What a database's errors mean to the user, and which are worth another try."""

import re
from collections.abc import Callable
from typing import TypeVar

from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from lakestow.config.source import Source
from lakestow.errors import LakestowError, cause_of

T = TypeVar("T")
ATTEMPTS = 4
_LOCKED = "lock timeout|Lock wait timeout"
_REMEDIES = {
    _LOCKED: "Another session holds a lock on it; run again later",
    "row-level security": "Give the user BYPASSRLS, or copy a view of the rows that it may see",
    r"password authentication failed|Access denied for user '[^']*'@'[^']*' \(|no password was provided|"
    r"Login failed|Wrong user name|role \S+ does not exist": "Correct source.user or source.password",
    r"permission denied|command denied|Access denied": "Grant SELECT on it, or leave it out with exclude_tables",
    r"canceling statement due to|max_statement_time|TimeoutException(?!: [Cc]onnect)|Read timed out": (
        "Raise source.query_timeout"
    ),
    r"UnknownHostException|Connection refused|[Cc]onnect timed out|database \S+ does not exist|Unknown database": (
        "Correct source.url, and see that the database is up"
    ),
    r"[Tt]oo many (clients|connections)|connection slots|max_user_connections": (
        "Lower source.total_allowed_connections"
    ),
}
_DROPPED = re.compile(
    r"terminating connection|I/O error|EOFException|SocketException|[Cc]onnection (was killed|reset|has been closed)|"
    r"Communications link failure|SQL(Recoverable|Transient|NonTransientConnection)\w*Exception|"
    r"UnknownReason|"
    r"invalid snapshot identifier|snapshot \S+ does not exist|conflict with recovery|system is (starting up|shutting)"
)


def retried(action: Callable[[], T], pause: Callable[[float], None]) -> T:
    """Each try must start from nothing."""
    return Retrying(
        sleep=pause,
        stop=stop_after_attempt(ATTEMPTS),
        wait=wait_exponential(),
        retry=retry_if_exception(_was_dropped),
        reraise=True,
    )(action)


def explain(error: Exception, source: Source) -> str:
    if isinstance(error, LakestowError):
        return str(error)
    remedy = _remedy(error) or (f"It failed {ATTEMPTS} times; run again later" if _was_dropped(error) else "")
    said = re.search(r"(?m)^(?:Caused by)?: [\w.$]*(?:SQL|Jdbc|Communications)\w*Exception: (.+)", _text(error))
    cause = re.sub(r"^(ERROR|FATAL): |\(conn=\d+\) ", "", said[1][:400].rstrip(". ") if said else cause_of(error))
    cause = cause.replace("canceling statement due to user request", "the query took too long")
    for secret in filter(None, (source.password, *source.properties.values())):
        if len(secret.get_secret_value()) > 5:  # a shorter one is as likely a common word, and masking would show it
            cause = cause.replace(secret.get_secret_value(), "***")
    return f"{'The database said' if said else 'The copy failed'}: {cause}." + f" {remedy}." * bool(remedy)


def _remedy(error: BaseException) -> str:
    return next((remedy for sign, remedy in _REMEDIES.items() if re.search(sign, _text(error))), "")


def _was_dropped(error: BaseException) -> bool:
    if isinstance(error, LakestowError):
        return False
    return bool(re.search(_LOCKED, _text(error)) or (not _remedy(error) and _DROPPED.search(_text(error))))


def _text(error: BaseException) -> str:
    """Spark's own errors keep their cause in the stack trace."""
    trace = getattr(error, "_stackTrace", None) or getattr(error, "stackTrace", None) or ""
    return f"{error}\n{trace}"
