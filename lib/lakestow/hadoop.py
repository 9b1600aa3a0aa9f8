"""Files on HDFS and in object stores, through Hadoop's FileSystem and with Spark's credentials."""

import errno
import io
import re
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from lakestow import jvm
from lakestow.errors import LakestowError, cause_of
from lakestow.files import FileInfo

# These show a file only when it is closed, and rename by copying.
_OBJECT_STORES = ("s3", "s3a", "s3n", "gs", "oss", "cosn", "obs")
_CONDITIONAL = "fs.option.create.conditional.overwrite"
_STATUS = re.compile(r"\{path=(.*?); isDirectory=(true|false); (?:length=(\d+); )?.*?modification_time=(\d+)", re.S)
_ERRORS = {
    "FileNotFoundException": errno.ENOENT,
    "FileAlreadyExistsException|RemoteFileChangedException|ConditionalRequestConflict": errno.EEXIST,
    "AccessDeniedException|AccessControlException": errno.EACCES,
}
_opened: dict[str, "HadoopFiles"] = {}
_lock = threading.Lock()


def hadoop_files(path: str) -> "HadoopFiles":
    root = "/".join(path.split("/")[:3])
    with _lock:
        if root not in _opened:
            _opened[root] = HadoopFiles(root)
    return _opened[root]


def hadoop_path(view: Any, path: str) -> Any:
    """Given whole, a local path would be taken for one of the cluster's file system, or cut at a colon."""
    make = view.org.apache.hadoop.fs.Path
    return make("file", None, path) if path.startswith("/") else make(path)


class HadoopFiles:
    def __init__(self, root: str) -> None:
        spark: Any = jvm.active_session()
        if jvm.is_connect(spark) or (not spark and jvm.connect_url(jvm.project_settings())):
            raise LakestowError(f"Over Spark Connect, {root} cannot be reached. Use a volume or another mounted path.")
        self._jvm = view = jvm.start()
        self._fs, self._path = view.org.apache.hadoop.fs, view.org.apache.hadoop.fs.Path
        self._is_store = root.partition(":")[0] in _OBJECT_STORES
        with _as_os_error(root):
            if spark:
                self._conf = spark._jsparkSession.sessionState().newHadoopConf()
            else:
                self._conf = view.org.apache.spark.deploy.SparkHadoopUtil.get().newConfiguration(view.SparkConf())
            for key, value in jvm.project_settings().items():
                if key.startswith("spark.hadoop."):
                    self._conf.set(key.removeprefix("spark.hadoop."), value)
            self._system = self._path(f"{root}/").getFileSystem(self._conf)
            self._is_conditional = bool(self._system.hasPathCapability(self._path(f"{root}/"), _CONDITIONAL))
        self.is_exclusive = self._is_conditional or not self._is_store or root.startswith("gs:")

    def walk(self, folder: str) -> Iterator[tuple[str, FileInfo]]:
        for _ in range(5):
            try:
                with _as_os_error(folder):
                    top = self._system.makeQualified(self._path(folder)).toString().rstrip("/") + "/"
                    files = self._system.listFiles(self._path(folder), True)
                    found = _statuses(self._jvm.org.apache.hadoop.util.functional.RemoteIterators.toList(files))
                break
            except FileNotFoundError:  # the folder, or one in it that went as it was listed
                if not self.exists(folder):
                    return
        else:
            raise OSError(errno.EAGAIN, "folders keep vanishing as it is listed", folder)
        for path, _, size, modified in found:
            name = path.removeprefix(top)
            if path.startswith(top) and not re.search(r"(^|/)\.", name):
                yield name, FileInfo(f"{folder}/{name}", int(size), int(modified) / 1000)

    def children(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError), _as_os_error(folder):
            listed = self._system.listStatusIterator(self._path(folder))
            found = _statuses(self._jvm.org.apache.hadoop.util.functional.RemoteIterators.toList(listed))
            return sorted(path.rpartition("/")[2] for path, *_ in found)
        return []

    def exists(self, path: str) -> bool:
        with _as_os_error(path):
            return bool(self._system.exists(self._path(path)))

    def info(self, path: str) -> FileInfo | None:
        with suppress(FileNotFoundError), _as_os_error(path):
            _, is_folder, size, modified = _STATUS.findall(self._system.getFileStatus(self._path(path)).toString())[0]
            return None if is_folder == "true" else FileInfo(path, int(size), int(modified) / 1000)
        return None

    def open(self, path: str) -> BinaryIO:
        with _as_os_error(path):
            return io.BufferedReader(_Stream(self._system.open(self._path(path)), path, self), 1 << 16)

    def digest(self, path: str, start: int, end: int) -> str:
        """In the JVM, so that the bytes need not pass through py4j."""
        commons = self._jvm.org.apache.commons
        with _as_os_error(path):
            stream = self._system.open(self._path(path))
            try:
                stream.seek(start)
                return str(
                    commons.codec.digest.DigestUtils.sha256Hex(commons.io.input.BoundedInputStream(stream, end - start))
                )
            finally:
                stream.close()

    def write(self, path: str, content: bytes) -> None:
        with _as_os_error(path):
            if self._is_store:
                _fill(self._system.create(self._path(path), True), content)
                return
            self._rename_over(self._staged(path, content), path)

    def replace(self, source: str, target: str) -> None:
        if self._is_store:
            with self.open(source) as stream:
                content = stream.read()
            self.write(target, content)
            self.delete(source)
            return
        self.make_folder(target.rpartition("/")[0])
        with _as_os_error(source):
            self._rename_over(self._path(source), target)

    def _rename_over(self, source: Any, target: str) -> None:
        how = self._jvm.java.lang.reflect.Array.newInstance(self._fs.Options.Rename.OVERWRITE.getClass(), 1)
        how[0] = self._fs.Options.Rename.OVERWRITE
        self._fs.FileContext.getFileContext(self._system.getUri(), self._conf).rename(source, self._path(target), how)

    def create(self, path: str, content: bytes) -> bool:
        with suppress(FileExistsError), _as_os_error(path):
            if self._is_store:
                builder = self._system.createFile(self._path(path)).overwrite(False).recursive()
                _fill((builder.must(_CONDITIONAL, True) if self._is_conditional else builder).build(), content)
                return True
            staged = self._staged(path, content)
            if self._system.rename(staged, self._path(path)):
                return True
            self._system.delete(staged, False)
        return False

    def make_folder(self, path: str) -> None:
        with _as_os_error(path):
            self._system.mkdirs(self._path(path))

    def move(self, source: str, target: str) -> None:
        if not source.startswith("/".join(target.split("/")[:3]) + "/"):
            self._copy(source, target, remove=True)
            return
        self.make_folder(target.rpartition("/")[0])
        with _as_os_error(source):
            self._system.delete(self._path(target), False)
            if not self._system.rename(self._path(source), self._path(target)):
                raise OSError(errno.EIO, f"it cannot be moved to {target}", source)

    def link(self, source: str, target: str) -> None:
        self._copy(source, target, remove=False)

    def delete(self, path: str) -> None:
        with _as_os_error(path):
            self._system.delete(self._path(path), True)

    def prune(self, folder: str) -> None:
        for name in self.children(folder):
            if not self.info(below := f"{folder}/{name}"):
                self.prune(below)
                if not self.children(below):
                    self.delete(below)

    def _copy(self, source: str, target: str, remove: bool) -> None:
        with _as_os_error(source):
            one, other = hadoop_path(self._jvm, source), hadoop_path(self._jvm, target)
            self._fs.FileUtil.copy(
                one.getFileSystem(self._conf), one, other.getFileSystem(self._conf), other, remove, self._conf
            )

    def _staged(self, path: str, content: bytes) -> Any:
        staged = self._path(f"{path.rpartition('/')[0]}/.{uuid.uuid4().hex}.tmp")
        _fill(self._system.create(staged, False), content)
        return staged


class _Stream(io.RawIOBase):
    def __init__(self, stream: Any, path: str, files: HadoopFiles) -> None:
        self._stream, self._name, self._files, self._place = stream, path, files, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self._read(1 << 24), b""))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        info = self._files.info(self._name) if whence == io.SEEK_END else None
        self._place = offset + (self._place if whence == io.SEEK_CUR else info.size if info else 0)
        return self._place

    def close(self) -> None:
        if not self.closed:
            with suppress(Exception):  # nothing was written
                self._stream.close()
        super().close()

    def _read(self, count: int) -> bytes:
        with _as_os_error(self._name):
            if self._stream.getPos() != self._place:
                self._stream.seek(self._place)
            data = bytes(self._stream.readNBytes(count))
        self._place += len(data)
        return data


def _statuses(listed: Any) -> list[tuple[str, str, str, str]]:
    """One call brings the whole list as text. Asking each status for each fact would take one apiece."""
    found = _STATUS.findall(listed.toString())
    if len(found) != listed.size():
        raise OSError(errno.EIO, "this file system lists its files in a form that lakestow cannot read")
    return found


def _fill(stream: Any, content: bytes) -> None:
    stream.write(bytearray(content))
    stream.close()


@contextmanager
def _as_os_error(path: str) -> Iterator[None]:
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        if re.search("ClassNotFoundException|No FileSystem for scheme", str(error)):
            raise LakestowError(
                f"{path}: this Spark has no connector for it ({cause_of(error)}). Add its jar."
            ) from None
        top = "\n".join(str(error).split("\n")[:2])
        number = next((number for sign, number in _ERRORS.items() if re.search(sign, top)), errno.EIO)
        raise OSError(number, cause_of(error), path) from None
