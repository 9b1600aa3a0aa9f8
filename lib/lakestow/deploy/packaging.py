"""The installed lakestow, packed for a cluster."""

import base64
import hashlib
import io
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from lakestow import __version__
from lakestow.errors import LakestowError
from lakestow.versions import OLDEST_PYTHON

WHEEL = f"lakestow-{__version__}-py3-none-any.whl"
_PACKAGE = Path(__file__).parent.parent
_GLIBCS = ("2_28", "2_26", "2_24", "2_17")  # RHEL 8's, and older


def write_archive(path: Path, python: str, cpu: str) -> None:
    """With its dependencies. Some are native code, which --py-files cannot carry."""
    with tempfile.TemporaryDirectory() as folder:
        # pip picks wheels for the target, but asks this machine whether a conditional dependency applies.
        while missing := missing_on_target(folder, python, cpu):
            _fetch(missing, folder, python, cpu)
        with tarfile.open(path, "w:gz", compresslevel=1) as archive:
            for each in sorted(Path(folder).iterdir()):
                archive.add(each, each.name)
            for name, file in _own_files():
                archive.add(file, name)


def missing_on_target(folder: str, python: str, cpu: str) -> list[str]:
    """What lakestow and the libraries in a folder need on a Linux with that Python, and the folder lacks."""
    target = {
        "python_version": python,
        "python_full_version": f"{python}.0",
        "platform_machine": cpu,
        "platform_system": "Linux",
        "sys_platform": "linux",
        "os_name": "posix",
        "extra": "",
    }
    fetched = list(metadata.distributions(path=[folder]))
    present = {canonicalize_name(library.name) for library in fetched}
    missing = set()
    for library in [metadata.distribution("lakestow"), *fetched]:
        for need in map(Requirement, library.requires or []):
            if canonicalize_name(need.name) not in present and (not need.marker or need.marker.evaluate(target)):
                missing.add(f"{need.name}{need.specifier}")
    return sorted(missing)


def _fetch(wanted: list[str], folder: str, python: str, cpu: str) -> None:
    platforms = [f"--platform=manylinux_{glibc}_{cpu}" for glibc in _GLIBCS] + [f"--platform=manylinux2014_{cpu}"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--disable-pip-version-check"]
    command = [*pip, "--target", folder, "--python-version", python, "--only-binary=:all:", *platforms, *wanted]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        said = done.stderr.strip().rpartition("\n")[2]
        raise LakestowError(f"pip could not fetch lakestow's dependencies for Python {python} on {cpu}: {said}")


def write_wheel(path: Path) -> None:
    """From what is installed, since there may be no checkout to build from."""
    installed, facts = metadata.distribution("lakestow"), f"lakestow-{__version__}.dist-info"
    contents = {name: file.read_bytes() for name, file in _own_files()}
    described = [f"Metadata-Version: 2.1\nName: lakestow\nVersion: {__version__}\nRequires-Python: >={OLDEST_PYTHON}\n"]
    described += [f"Requires-Dist: {each}\n" for each in installed.requires or [] if "extra ==" not in each]
    contents[f"{facts}/METADATA"] = "".join(described).encode()
    contents[f"{facts}/entry_points.txt"] = (installed.read_text("entry_points.txt") or "").encode()
    contents[f"{facts}/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: lakestow\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = io.StringIO()
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in contents.items():
            wheel.writestr(name, content)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
            record.write(f"{name},sha256={digest},{len(content)}\n")
        wheel.writestr(f"{facts}/RECORD", f"{record.getvalue()}{facts}/RECORD,,\n")


def _own_files() -> Iterator[tuple[str, Path]]:
    for file in sorted(_PACKAGE.rglob("*")):
        if file.is_file() and "__pycache__" not in file.parts:
            yield file.relative_to(_PACKAGE.parent).as_posix(), file
