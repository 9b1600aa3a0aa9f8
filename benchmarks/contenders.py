"""lakestow, with the same methods as its peers."""

import os

import yaml

from lakestow.config.loader import load_project
from lakestow.jobs.options import StoreOptions
from lakestow.jobs.readable import stored_tables
from lakestow.jobs.store import store


class Lakestow:
    """The whole job: project file, discovery, checks, ledger, change log and table."""

    def __init__(self, spark, folder, producer="dms", **table):
        self.spark, self.config = spark, folder / "lakestow.yaml"
        self.landing = folder / ("landing/SHOP/ORDERS" if producer == "dms" else "landing/orders")
        self.landing.mkdir(parents=True)
        project = {
            "project": "bench",
            "landing": {"path": "landing", "producer": producer},
            "storage": {"path": "storage"} | ({"database": folder.name} if "format" in table else {}),
            "tables": {"orders": {"keys": ["id"], **table}},
        }
        self.config.write_text(yaml.safe_dump(project))

    def load(self, files):
        for number, file in enumerate(files, start=1):
            os.link(file, self.landing / f"LOAD{number:08X}{_extension(file)}")
        self.store()

    def land(self, file, number):
        os.link(file, self.landing / f"20270102-000000{number:03d}{_extension(file)}")

    def apply(self, file, number):
        self.land(file, number)
        self.store()

    def read(self, name="orders"):
        return stored_tables(load_project(self.config))[name].read(self.spark)

    def store(self, **options):
        result = store(load_project(self.config), StoreOptions(**options), self.spark)
        if not result.ok:
            raise SystemExit(result.tables[0].error)


class History(Lakestow):
    def __init__(self, spark, folder):
        super().__init__(spark, folder, keep=["history"])

    def read(self):
        return super().read("orders_history").where("stow_valid_to IS NULL")


def _extension(file):
    return "".join(file.suffixes).removeprefix(".snappy")
