"""What lakestow takes on. Past these it refuses at once, instead of running out of memory some time later."""

PROJECT_FILE_BYTES = 2 << 20
PROJECT_FILE_VALUES = 500_000  # with aliases expanded
PROJECT_FILE_DEPTH = 20
TABLES = 10_000
COLUMNS = 2_000
LANDING_FILES = 1_000_000
LINE_BYTES = 128 << 20
ERASED_AT_ONCE = 100_000
