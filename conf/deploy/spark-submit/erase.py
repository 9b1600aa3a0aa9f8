"""lakestow erase, for spark-submit. It takes that command's options."""

import sys
from pathlib import Path

# Beside this file in client mode. In cluster mode, Spark unpacks the archive in the working folder.
sys.path[:0] = [str(folder / "lakestow_libs") for folder in (Path(__file__).parent, Path.cwd())]

if __name__ == "__main__":
    from lakestow.cli.main import erase

    erase()
