"""Throwaway PostgreSQL and MariaDB servers on loopback, from Debian's packages."""

import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pymysql
import pytest
from pymysql.constants import CLIENT

PASSWORD = "s3cret pa$$;'word"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return found


@dataclass
class Server:
    scheme: str
    port: int

    def connect(self):
        """As the administrator."""
        if self.scheme == "postgresql":
            return psycopg.connect(host="127.0.0.1", port=self.port, user="admin", dbname="postgres", autocommit=True)
        options = {"autocommit": True, "client_flag": CLIENT.MULTI_STATEMENTS}
        return pymysql.connect(host="127.0.0.1", port=self.port, user="root", **options)

    def run(self, statements):
        """The rows of the last."""
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(statements)
            while cursor.nextset():
                pass
            return list(cursor.fetchall()) if cursor.description else []

    def make(self, schema, statements):
        """Makes a schema that `reader` may read, and gives the source's settings."""
        if self.scheme == "postgresql":
            grants = (
                f"GRANT USAGE ON SCHEMA {schema} TO reader; GRANT SELECT ON ALL TABLES IN SCHEMA {schema} TO reader"
            )
            self.run(f"CREATE SCHEMA {schema}; SET search_path = {schema}; {statements}; {grants}")
        else:
            self.run(
                f"CREATE DATABASE {schema} CHARACTER SET utf8mb4; USE {schema}; SET sql_mode = ''; {statements}; GRANT SELECT ON {schema}.* TO reader"
            )
        url = f"jdbc:{self.scheme}://127.0.0.1:{self.port}/{'postgres' if self.scheme == 'postgresql' else ''}"
        return {"url": url, "user": "reader", "password": PASSWORD, "schemas": [schema]}

    @property
    def readers(self):
        """A query for the ids of `reader`'s connections, with their statements."""
        if self.scheme == "postgresql":
            return (
                "SELECT pid, query FROM pg_stat_activity WHERE usename = 'reader' AND backend_type = 'client backend'"
            )
        return "SELECT id, coalesce(info, '') FROM information_schema.processlist WHERE user = 'reader'"

    @contextmanager
    def meanwhile(self, step):
        """Calls `step` with a cursor again and again while the block runs."""
        done = threading.Event()

        def repeat():
            with closing(self.connect()) as connection, connection.cursor() as cursor:
                while not done.wait(0.005):
                    step(cursor)

        thread = threading.Thread(target=repeat)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def is_up(self):
        try:
            return self.run("SELECT 1")
        except (psycopg.Error, pymysql.Error):
            return False


@contextmanager
def _running(server, prepare, start):
    """Neither server runs as root."""
    user = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        if user:
            shutil.chown(folder, "nobody")
        subprocess.run(prepare(folder), check=True, stdout=log, stderr=log, **user)
        process = subprocess.Popen(start(folder), stdout=log, stderr=log, **user)
        try:
            wait_for(server.is_up)
            yield server
        finally:
            process.terminate() if server.scheme != "postgresql" else process.send_signal(2)
            process.wait()


@contextmanager
def postgresql_server():
    if not (initdb := max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)):
        pytest.skip("PostgreSQL's server is not installed (Debian's package postgresql)")
    server = Server("postgresql", free_port())

    def start(folder):
        Path(folder, "data/pg_hba.conf").write_text(
            "host all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        settings = ["fsync=off", "timezone=America/St_Johns", "listen_addresses=127.0.0.1", "unix_socket_directories="]
        return [
            initdb.with_name("postgres"),
            "-D",
            f"{folder}/data",
            "-p",
            str(server.port),
            *(f"--{each}" for each in settings),
        ]

    with _running(
        server, lambda folder: [initdb, "-N", "-U", "admin", "-E", "UTF8", "--no-locale", f"{folder}/data"], start
    ):
        server.run(f"CREATE USER reader PASSWORD $q${PASSWORD}$q$")
        yield server


@contextmanager
def mariadb_server():
    if not (daemon := shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.skip("MariaDB's server is not installed (Debian's package mariadb-server)")
    server = Server("mariadb", free_port())

    def prepare(folder):
        return [
            "mariadb-install-db",
            "--no-defaults",
            f"--datadir={folder}/data",
            "--auth-root-authentication-method=normal",
            "--skip-test-db",
        ]

    def start(folder):
        settings = [
            f"datadir={folder}/data",
            f"socket={folder}/socket",
            f"port={server.port}",
            "bind-address=127.0.0.1",
        ]
        return [
            daemon,
            "--no-defaults",
            *(f"--{each}" for each in (*settings, "default-time-zone=-03:30", "innodb-flush-log-at-trx-commit=0")),
        ]

    with _running(server, prepare, start):
        server.run(f'CREATE USER reader IDENTIFIED BY "{PASSWORD}"')
        yield server
