"""JSON, ORC, Avro, SequenceFile and RCFile. Hadoop's and Hive's own writers make the containers."""

import bz2
import io
from datetime import UTC, date, datetime
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.orc
import pyspark
import pytest

from zones import SAMPLES, bag, needs_samples

GZIP = "Gzip" if pyspark.__version__ >= "4" else "Deflate"  # which older Hadoop writes only with its native library
MOMENT = datetime(2027, 3, 28, 2, 30, 0, 123456, UTC)


def test_json_numbers_keep_every_digit(zone):
    long = "123456789876543212345678987654321.110"
    first = f'{{"id": 1, "exact": {long}, "ratio": 0.1, "on": true, "zip": "007", "nested": {{"a": [1.10, "2"]}}}}'
    zone.land("t/1.jsonl.bz2", bz2.compress(f'{first}\r\n\n{{"ID": 2, "ratio": 3, "zip": "say \\"1\\""}}'.encode()))
    assert zone.configure("files").parse("t") == [
        (1, long, 0.1, True, "007", '{"a":[1.10,"2"]}'),
        (2, None, 3.0, None, 'say "1"', None),
    ]


@pytest.mark.parametrize("line", ['{"id": 2}{"id": 3}', '{"id": 2', "5"])
def test_a_line_that_is_not_one_object_is_refused(zone, line):
    zone.land("t/1.json", f'{{"id": 1}}\n{line}\n')
    assert "t/1.json, row 2: the row is not one JSON object" in zone.configure("files").parse("t")


def avro(codec):
    kinds = {
        "n": "long",
        "at": {"type": "long", "logicalType": "timestamp-micros"},
        "time": {"type": "int", "logicalType": "time-millis"},
    }
    schema = {
        "type": "record",
        "name": "r",
        "fields": [{"name": name, "type": ["null", kind]} for name, kind in kinds.items()],
    }
    fastavro.writer(stream := io.BytesIO(), schema, [{"n": 1, "at": MOMENT, "time": 1500}], codec=codec)
    return stream.getvalue()


def test_avro_and_orc_share_a_batch(zone):
    zone.land("t/1.avro", avro("deflate"))
    zone.land("t/2", avro("bzip2"))
    table = pa.table({"AT": pa.array([MOMENT], pa.timestamp("us")), "n": pa.array([2], pa.int32())})
    pyarrow.orc.write_table(table, zone.landing / "t/3", compression="snappy")
    assert zone.configure("files").parse("t") == [(1, MOMENT, "00:00:01.500000")] * 2 + [(2, MOMENT, None)]
    zone.land("t/1.avro", avro("null")[:-5])
    assert "t/1.avro: the file cannot be read (it is cut short)" in zone.parse("t")


@needs_samples
def test_hives_samples(zone):
    for name in ("kv1.txt", "kv1.seq", "smbbucket_1.rc", "smbbucket_1.txt", "null.txt"):
        zone.land(f"{name.replace('.', '_')}/{name}", (SAMPLES / "hive" / name).read_bytes())
    four = {"column_names": list("abcd")}
    zone.configure(
        "files", defaults={"column_names": ["key", "value"], "columns": {"key": "int"}}, tables={"null_txt": four}
    )
    rows = zone.parse("kv1_seq")
    assert (len(rows), len(set(rows)), sum(key for key, _ in rows), rows) == (500, 309, 130091, zone.parse("kv1_txt"))
    assert (
        zone.parse("smbbucket_1_rc")
        == zone.parse("smbbucket_1_txt")
        == [(key, f"val_{key}") for key in (1, 3, 4, 5, 10)]
    )
    assert [sum(value is None for value in column) for column in zip(*zone.parse("null_txt"), strict=True)] == [
        2,
        2,
        0,
        0,
    ]


@pytest.fixture
def hadoop(spark):
    java = spark._jvm.org.apache.hadoop
    conf = spark._jsc.hadoopConfiguration()

    def codec(name):
        return java.util.ReflectionUtils.newInstance(
            conf.getClassByName(f"org.apache.hadoop.io.compress.{name}Codec"), conf
        )

    return java, conf, codec


def test_sequence_files_and_snappy_text(zone, hadoop):
    java, conf, codec = hadoop
    (zone.landing / "t").mkdir()
    files, rows = (
        java.fs.FileSystem.getLocal(conf),
        [(str(n), None if n % 7 else "two\nlines é" * n) for n in range(40)],
    )
    kinds = [("NONE", "Default"), ("RECORD", "Default"), ("RECORD", GZIP), ("BLOCK", "BZip2"), ("BLOCK", "Snappy")]
    for kind, name in kinds:
        path, text = java.fs.Path(f"{zone.landing}/t/{kind}_{name}"), java.io.Text().getClass()
        writer = java.io.SequenceFile.createWriter(
            files, conf, path, text, text, java.io.SequenceFile.CompressionType.valueOf(kind), codec(name)
        )
        for key, value in rows:
            writer.append(java.io.Text("ignored"), java.io.Text(key + "\x01" + ("\\N" if value is None else value)))
            if key == "20":
                writer.sync()
        writer.close()
    stream = codec("Snappy").createOutputStream(files.create(java.fs.Path(f"{zone.landing}/t/z.snappy")))
    stream.write(bytearray(b"last\x01row\n"))
    stream.close()
    zone.configure("files", defaults={"column_names": ["k", "v"]})
    assert zone.parse("t") == rows * len(kinds) + [("last", "row")]

    damaged = zone.landing / "t/RECORD_Default"
    damaged.write_bytes(damaged.read_bytes()[:-9])
    assert "t/RECORD_Default: the file cannot be read (it is cut short)" in zone.parse("t")


def test_an_rcfile_of_binary_cells(zone, spark, hadoop):
    java, conf, codec = hadoop
    jvm, serde2 = spark._jvm, java.hive.serde2
    kinds = {"n": "bigint", "s": "string", "d": "decimal(20,3)", "at": "timestamp", "day": "date", "x": "double"}
    texts = [
        "-5000000000\x01é\x01-12.345\x012027-03-28 02:30:00.123456\x011969-12-31\x010.1",
        "\\N\x01\x01\\N\x011901-01-01 00:00:00\x01\\N\x01\\N",
    ]
    properties = jvm.java.util.Properties()
    properties.update({"columns": ",".join(kinds), "columns.types": ":".join(kinds.values())})
    reader, serde = serde2.lazy.LazySimpleSerDe(), serde2.columnar.LazyBinaryColumnarSerDe()
    reader.initialize(conf, properties)
    serde.initialize(conf, properties)
    conf = java.conf.Configuration(conf)
    conf.setInt("hive.io.rcfile.column.number.conf", len(kinds))
    writer = java.hive.ql.io.RCFile.Writer(
        java.fs.FileSystem.getLocal(conf), conf, java.fs.Path(f"{zone.landing}/t/000000_0"), None, codec(GZIP)
    )
    for text in texts:
        writer.append(serde.serialize(reader.deserialize(java.io.Text(text)), reader.getObjectInspector()))
    writer.close()

    assert "give each its Hive type" in zone.configure("files", defaults={"column_names": list(kinds)}).parse("t")
    assert zone.configure("files", defaults={"column_names": list(kinds), "columns": kinds}).parse("t") == [
        (-5000000000, "é", Decimal("-12.345"), MOMENT, date(1969, 12, 31), 0.1),
        (None, "", None, datetime(1901, 1, 1, tzinfo=UTC), None, None),
    ]


def test_replicates_typed_headers(zone):
    zone.land("S.T/LOAD1.csv", 'Position:DECIMAL(38,0),Color:VARCHAR(10)\n7,"007"\n')
    zone.land("S.U/LOAD1.csv", 'DECIMAL(38,0),VARCHAR(10)\n7,"007"\n')
    types_only = {"column_names": ["Position", "Color"], "landing": {"text": {"header": "types"}}}
    zone.configure("replicate", tables={"u": types_only})
    assert zone.parse("t") == zone.parse("u") == [(Decimal(7), "007")]


def test_each_arrangement_of_a_headerless_dms_file(zone):
    stamp = "2027-01-02 08:00:00"
    zone.land("S/T/LOAD00000001.csv", f"{stamp},1,load\n")
    zone.land("S/T/LOAD00000002.csv", f"I,{stamp},2,load with op\n")
    zone.land("S/T/20270102-000000001.csv", f"u,{stamp},3,change\n")
    zone.land("S/T/20270102-000000002.csv", f"{stamp},4,inserts only\n")
    zone.land("S/T/20270102-000000003.csv", f"I,{stamp},5,wider,x\n")
    table = {"keys": ["id"], "column_names": [["id", "v"], ["id", "v", "added"]]}
    rows = zone.configure("dms", landing={"timestamp_column": "at"}, defaults=table).parse("t")
    assert rows == [
        ("1", "load", None),
        ("2", "load with op", None),
        ("3", "change", None),
        ("4", "inserts only", None),
        ("5", "wider", "x"),
    ]


def test_replicates_json_takes_its_types_from_the_dfm(zone):
    columns = [("id", "INT4"), ("amount", "NUMERIC", 38, 2), ("unsent", "DATE")]
    zone.land_described("S.T/LOAD1.json", columns, [f'{{"ID": 1, "amount": {"9" * 36}.10}}'], ["id"])
    zone.configure("replicate").store()
    assert zone.rows("t") == bag((1, Decimal("9" * 36 + ".10"), None))
