"""CPU time and peak memory of reading each format, beside the reader library alone, at 1x and 10x.

python benchmarks/formats.py [--rows 5000] [--columns 561] [--formats parquet,csv]
python benchmarks/formats.py --in_memory    # Kafka's messages and the estimators' frames, at 1x
python benchmarks/formats.py --exports      # layouts of text and of nested data, as far as the features
python benchmarks/formats.py --time         # local windows, --resample and --summaries, beside pandas
"""

import argparse
import gc
import json
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from collections import deque
from functools import partial
from pathlib import Path

import fastavro
import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

FORMATS = ("parquet", "arrow", "csv", "jsonl", "delta", "avro")


def readings(rows, columns, seed):
    """float32 with a fifth of the cells null, from 30 sources."""
    rng = np.random.default_rng(seed)
    keys = {
        "device": (np.arange(rows) % 30).astype(str),
        "at": pa.array(1_767_225_600_000 + (seed * rows + np.arange(rows)) * 100, pa.timestamp("ms")),
    }
    cells = (pa.array(rng.standard_normal(rows, np.float32), mask=rng.random(rows) < 0.2) for _ in range(columns))
    return pa.table(keys | {f"x{place}": column for place, column in enumerate(cells)})


def avro_schema(table):
    kinds = {"device": "string", "at": {"type": "long", "logicalType": "timestamp-millis"}}
    fields = [{"name": name, "type": kinds.get(name, ["null", "float"])} for name in table.column_names]
    return {"type": "record", "name": "Reading", "fields": fields}


def write(table, path):
    match path.suffix:
        case ".delta":
            from deltalake import write_deltalake

            write_deltalake(path, table)
        case ".avro":
            with path.open("wb") as file:
                records = (record for batch in table.to_batches(1000) for record in batch.to_pylist())
                fastavro.writer(file, avro_schema(table), records, "snappy")
        case ".parquet":
            pyarrow.parquet.write_table(table, path)
        case ".arrow":
            with pa.ipc.new_file(path, table.schema) as writer:
                writer.write_table(table, 5000)
        case ".csv":
            pyarrow.csv.write_csv(table, path)
        case ".jsonl":
            import duckdb

            with duckdb.connect() as database:
                database.from_arrow(table).query("readings", f"COPY readings TO '{path}' (FORMAT json)")


def with_sihd(path):
    from sihd.transforms.io.readers.files import find_files, read_file
    from sihd.transforms.settings.layout import Layout

    layout = Layout(source_column="device", time_column=("at",))
    return sum(len(block) for file in find_files(str(path), layout) for block in read_file(file, layout))


def alone(path):
    """The library's own streaming read, which gives columns or dicts and not yet a matrix."""
    match path.suffix:
        case ".delta":
            from deltalake import DeltaTable

            return sum(batch.num_rows for batch in DeltaTable(path).scan())
        case ".avro":
            with path.open("rb") as file:
                return sum(1 for _ in fastavro.reader(file))
        case ".parquet":
            file = pyarrow.parquet.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)
            return sum(map(len, file.iter_batches(10_000)))
        case ".arrow":
            file = pa.ipc.open_file(pa.OSFile(str(path)))
            return sum(len(file.get_batch(place)) for place in range(file.num_record_batches))
        case ".csv":
            return sum(map(len, pyarrow.csv.open_csv(path, pyarrow.csv.ReadOptions(block_size=16 << 20))))
    with path.open("rb") as lines:
        return sum(bool(orjson.loads(line)) for line in lines)


def kafka_messages(table):
    """For each form: its messages, what the library alone makes of one, and the registry that has its schema."""
    from confluent_kafka.schema_registry import SchemaRegistryClient, avro, json_schema, protobuf
    from confluent_kafka.serialization import MessageField, SerializationContext
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    at = table["at"].cast(pa.int64())
    rows = table.set_column(1, "at", at).to_pylist()
    events = [{"before": None, "after": row, "source": {"connector": "mysql"}, "op": "c"} for row in rows]
    fields = [{"type": "float", "optional": True, "field": name} for name in table.column_names]
    images = [{"type": "struct", "fields": fields, "field": name} for name in ("before", "after")]
    wrapped = [{"schema": {"type": "struct", "fields": images}, "payload": event} for event in events]
    for name, records in {"JSON": rows, "Debezium": events, "Debezium with schema": wrapped}.items():
        yield name, list(map(orjson.dumps, records)), orjson.loads, None

    file = descriptor_pb2.FileDescriptorProto(name="reading.proto")
    declared = file.message_type.add(name="Reading")
    for number, name in enumerate(table.column_names, 1):
        declared.field.add(name=name, number=number, type={1: "TYPE_STRING", 2: "TYPE_INT64"}.get(number, "TYPE_FLOAT"))
    (pool := descriptor_pool.DescriptorPool()).Add(file)
    kind = message_factory.GetMessageClass(pool.FindMessageTypeByName("Reading"))
    client, context = SchemaRegistryClient.new_client({"url": "mock://"}), SerializationContext("t", MessageField.VALUE)
    any_json = '{"title": "Reading"}'
    for name, records, serialiser, deserialiser in (
        ("Avro", rows, avro.AvroSerializer(client, json.dumps(avro_schema(table))), avro.AvroDeserializer(client)),
        (
            "Protobuf",
            [kind(**row) for row in rows],
            protobuf.ProtobufSerializer(kind, client),
            protobuf.ProtobufDeserializer(kind),
        ),
        ("JSON", rows, json_schema.JSONSerializer(any_json, client), json_schema.JSONDeserializer(any_json)),
    ):
        messages = [serialiser(record, context) for record in records]
        # Only JSON's needs a context, with which the others would also look for rules.
        yield f"registry, {name}", messages, partial(deserialiser, ctx=context if name == "JSON" else None), client


def from_kafka(messages, client):
    from sihd.runners.flink.schema_registry import SchemaRegistry
    from sihd.transforms.io.readers.messages import Message, decode_messages
    from sihd.transforms.rows.block import Block
    from sihd.transforms.settings.layout import Layout

    messages = [Message(data, str(offset), 0) for offset, data in enumerate(messages)]
    if client:
        registry = SchemaRegistry({"url": "mock://"})
        registry.client = registry.compiled = client
        messages = list(map(registry.as_json, messages))
    decoded = decode_messages(messages, Layout(source_column="device", time_column=("at",)))
    assert sum(len(block) for block in decoded if isinstance(block, Block)) == len(messages)


def from_frame(frame):
    from sihd.transforms.io.readers.data_frames import FrameReader

    FrameReader("SIHD").read(frame, None, 0)


def in_memory(table):
    import polars
    from sklearn.utils import check_array

    def row(name, ours, theirs):
        ours, theirs = (least_seconds(call) / len(table) * 1e6 for call in (ours, theirs))
        print(f"| {name} | {ours:.1f} | {theirs:.1f} |", flush=True)

    print("| input | sihd µs/row | alone µs/row |\n|---|--:|--:|")
    for name, messages, read, client in kafka_messages(table):
        row(name, partial(from_kafka, messages, client), lambda r=read, m=messages: deque(map(r, m), 0))
    sensors = table.drop_columns(["device", "at"])
    frame = sensors.to_pandas()
    array = np.ascontiguousarray(frame)
    frames = {"array": array, "masked array": np.ma.masked_invalid(array), "pandas": frame}
    frames |= {"pandas, objects": frame.astype(object), "polars": polars.from_arrow(sensors), "Arrow": sensors}
    for name, frame in frames.items():
        row(name, partial(from_frame, frame), partial(check_array, frame, order="C", ensure_all_finite=False))


def exports(table):
    """For each layout: its file's name, its text or table, and its flags. Numbers have three decimals."""
    frame = table.to_pandas().astype({"at": str})
    sensors = frame.columns[2:]
    frame[sensors] = frame[sensors].astype(float).round(3)
    plain, timed = frame.to_csv(index=False), {"time_column": "at"}
    yield "CSV", "a.csv", plain, timed
    yield "CSV, `--source_from_file`", "a.csv", plain, timed | {"source_from_file": True}
    yield "CSV, padded", "a.dat", frame.to_csv(index=False, sep="|", na_rep="NaN").replace("|", "   "), timed
    sections = (frame.iloc[row : row + 1000, :: (-1) ** (row // 1000)] for row in range(0, len(frame), 1000))
    yield "CSV, a new header every 1,000 rows", "a.csv", "".join(part.to_csv(index=False) for part in sections), timed
    parts = {name: getattr(table["at"].to_pandas().dt, name) for name in ("year", "month", "day", "hour", "minute")}
    apart = frame.drop(columns="at").join(pa.table(parts).to_pandas())
    yield "CSV, time in five columns", "a.csv", apart.to_csv(index=False), {"time_column": tuple(parts)}
    yield "CSV, a unit in every cell", "a.csv", frame.to_csv(index=False, float_format="%.3f bar"), timed
    lines = frame.to_json(orient="records", lines=True)
    yield "JSON Lines", "a.json", lines, timed
    yield "JSON, no line breaks", "a.json", lines.replace("\n", ""), timed
    records = [
        {"at": row["at"], "metrics": [{"name": name, "value": row[name]} for name in sensors if row[name] is not None]}
        for row in map(orjson.loads, lines.splitlines())
    ]
    yield "JSON Lines, named readings", "a.json", b"\n".join(map(orjson.dumps, records)).decode(), timed
    yield "Parquet, named readings", "a.parquet", pa.Table.from_pylist(records), timed
    events = {"after": table.to_struct_array(), "op": pa.repeat("c", len(table))}
    yield "Parquet, Debezium events", "a.parquet", pa.table(events), timed


def as_features(path, flags):
    from sihd.transforms.features.encoding import encode
    from sihd.transforms.io.readers.files import find_files, read_file
    from sihd.transforms.rows.block import Block
    from sihd.transforms.settings.layout import Layout

    layout = Layout(**flags)
    block = Block.concat([block for file in find_files(str(path), layout) for block in read_file(file, layout)])
    return encode(None, block.without({"device"}), layout)[2]


def time_exports(table):
    print("| layout | µs/row |\n|---|--:|")
    for layout, name, content, flags in exports(table):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name)
            path.write_text(content) if isinstance(content, str) else write(content, path)
            assert as_features(path, flags).shape == (len(table), table.num_columns - 2)
            seconds = least_seconds(partial(as_features, path, flags))
            print(f"| {layout} | {seconds / len(table) * 1e6:,.0f} |", flush=True)


def in_windows(blocks, settings):
    return [part for block in blocks for part in settings.windows.split(block)]


def resampled(parts, settings):
    from sihd.transforms.stages.source import SourceStage, SourceState

    return SourceStage(settings, "keep").prepare(SourceState(0), parts).rows.values


def time_resampling(rows, columns):
    """One source's signals at 100 Hz, already decoded, as far as the features of one window."""
    from sihd.transforms.io.readers.elements import decode_records
    from sihd.transforms.settings.job import Settings

    frame = readings(rows, columns, 0).drop_columns("device").to_pandas()
    frame["at"] = frame["at"][0] + np.arange(rows) * np.timedelta64(10, "ms")
    frame = frame.dropna(thresh=2)
    long = frame.melt("at", var_name="name").dropna()
    long["at"] += long["name"].str[1:].astype(int) * np.timedelta64(1, "ms")
    wide, four = frame.set_index("at"), ["mean", "std", "min", "max"]
    keys, by_name = {"sensor_column": "name", "value_column": "value"}, long.set_index("at").groupby("name")["value"]
    print("| step | sihd ns/reading | pandas ns/reading | sihd peak MB |\n|---|--:|--:|--:|")
    for step, records, flags, alone_call in (
        ("UTC days", frame, {}, lambda: wide.index.floor("D")),
        ("local days", frame, {"time_zone": "Europe/Rome"}, wide.index.tz_localize("UTC").tz_convert("CET").normalize),
        ("`--resample 1s`", frame, {"resample": "1s"}, lambda: wide.resample("1s").mean()),
        ("in long form", long, {"resample": "1s", **keys}, lambda: by_name.resample("1s").mean().unstack(0)),
        ("`mean,std,min,max`", frame, {"resample": "1s", "summaries": four}, lambda: wide.resample("1s").agg(four)),
        ("`bands`", frame, {"resample": "1s", "summaries": "bands"}, None),
    ):
        settings = Settings.of(time_column="at", window="1d", **flags)
        tables = pa.Table.from_pandas(records, preserve_index=False).to_batches(100_000)
        blocks = [block for table in tables for block in decode_records([table], [0], settings.layout, exact=False)]
        call = partial(in_windows, blocks, settings)
        call = partial(resampled, call(), settings) if settings.resample else call
        ours, theirs = (f"{least_seconds(own) / len(long) * 1e9:.0f}" if own else "" for own in (call, alone_call))
        tracemalloc.start()
        call()
        print(f"| {step} | {ours} | {theirs} | {tracemalloc.get_traced_memory()[1] / 1e6:.0f} |", flush=True)
        tracemalloc.stop()


def least_seconds(call):
    """The best of three, since the kernel's time for fresh pages varies widely."""
    return min(
        timeit.repeat(call, timer=time.process_time, repeat=3, number=1, setup="gc.enable()", globals={"gc": gc})
    )


def peak_megabytes():
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def measure(reader, path):
    """Runs in a process of its own. A tiny file goes first, to pay for imports and for loading kernels."""
    read = {"sihd": with_sihd, "alone": alone}[reader]
    read(path.with_stem("tiny"))
    memory, counts = peak_megabytes(), []
    seconds = least_seconds(lambda: counts.append(read(path)))
    print(json.dumps([counts[0], seconds / counts[0] * 1e6, max(0, peak_megabytes() - memory)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--columns", type=int, default=561)
    parser.add_argument("--formats", default=",".join(FORMATS))
    parser.add_argument("--in_memory", action="store_true")
    parser.add_argument("--exports", action="store_true")
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        return measure(args.measure[0], Path(args.measure[1]))
    if args.time:
        return time_resampling(args.rows, args.columns)
    if args.exports:
        return time_exports(readings(args.rows, args.columns, 1))
    if args.in_memory:
        return in_memory(readings(args.rows, args.columns, 1))
    print("| format | rows | file MB | sihd µs/row | alone µs/row | ratio | sihd peak MB | alone peak MB |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for kind in args.formats.split(","):
        for rows in (args.rows, 10 * args.rows):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, f"readings.{kind}")
                write(readings(rows, args.columns, 1), path)
                write(readings(20, args.columns, 0), path.with_stem("tiny"))
                commands = ([sys.executable, __file__, "--measure", reader, path] for reader in ("sihd", "alone"))
                ours, theirs = (json.loads(subprocess.check_output(command)) for command in commands)
                assert ours[0] == theirs[0] == rows
                size = sum(file.stat().st_size for file in (path.rglob("*.*") if path.is_dir() else [path]))
                print(
                    f"| {kind} | {rows:,} | {size / 1e6:.0f} | {ours[1]:.1f} | {theirs[1]:.1f} "
                    f"| {ours[1] / theirs[1]:.2f} | {ours[2]:.0f} | {theirs[2]:.0f} |",
                    flush=True,
                )
    return None


if __name__ == "__main__":
    main()
