"""What cannot be done over Spark Connect, where there is no JVM to call and few settings to change."""

from lakestow.config.models import TableSettings
from lakestow.errors import LakestowError

_CHARSETS = ("utf-8", "ascii", "iso8859-1", "utf-16", "utf-16-le", "utf-16-be")


def needs_classic(feature: str, remedy: str) -> LakestowError:
    return LakestowError(f"{feature} does not work over Spark Connect. {remedy}, or use a classic cluster.")


def check_table(settings: TableSettings) -> None:
    if settings.format != "delta":
        raise needs_classic(f"The format {settings.format}", "Store the table as delta")
    if (encoding := settings.landing.text.encoding) not in _CHARSETS:
        raise needs_classic(f"The encoding {encoding}", "Land the table as utf-8")
