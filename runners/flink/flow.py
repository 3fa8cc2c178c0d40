# pyright: reportMissingImports=false
"""Records between Flink operators: a key, and the bytes that the codec makes.

PyFlink's `key_by` and `get_side_output` each put in a further Python operator, which copies every element and cannot be
given an id. So these go straight to the Java stream.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, TypeAlias

from pyflink.common import Row, Types, WatermarkStrategy
from pyflink.datastream import DataStream, KeyedProcessFunction, KeyedStream, OutputTag, ProcessFunction
from pyflink.datastream.connectors.number_seq import NumberSequenceSource
from pyflink.datastream.state import State
from pyflink.datastream.stream_execution_environment import StreamExecutionEnvironment
from pyflink.java_gateway import get_gateway

from ...algorithms.base import Record
from ...transforms.state.codec import pack, unpack

BYTES = Types.PRIMITIVE_ARRAY(Types.BYTE())
ELEMENT = Types.ROW([Types.STRING(), BYTES])
STAMPED = Types.TUPLE([ELEMENT, Types.LONG()])

Aside = tuple[OutputTag, Row]  # an element for a side output
Stamped = tuple[Row, int]  # an element and its time
Context: TypeAlias = KeyedProcessFunction.Context


def element(key: object, record: Record | bytes) -> Row:
    return Row(json.dumps(key), record if isinstance(record, bytes) else pack(record))


def aside(name: str, key: object, record: Record | bytes) -> Aside:
    return OutputTag(name, ELEMENT), element(key, record)


def key_of(context: Context) -> Any:
    """Keys travel as JSON, which is ASCII, so that any name comes through JNI as it was."""
    return json.loads(context.get_current_key())


def record_of(value: Row | bytes) -> Any:
    """In a keyed operator, PyFlink has taken the key off."""
    return unpack(value[1] if isinstance(value, Row) else value)  # pyright: ignore[reportArgumentType]


def named(stream: DataStream, name: str) -> DataStream:
    """A savepoint finds an operator's state by this name: keep it."""
    return stream.name(name).uid(f"sihd-{name}")


@dataclass(frozen=True)
class Flow:
    stream: DataStream

    def __or__(self, other: Flow) -> Flow:
        return Flow(self.stream.union(other.stream))

    def each(self, name: str, function: ProcessFunction, *, stamps: bool = False, apart: bool = False) -> Flow:
        """With `stamps`, the function yields pairs of an element and its time, and `clocked` must follow.

        Straight after another Python operator it must be `apart`: with both in one thread, Arrow deadlocks.
        """
        stream = named(self.stream.process(function, STAMPED if stamps else ELEMENT), name)
        return Flow(stream.start_new_chain() if apart else stream)

    def by_key(self, name: str, function: KeyedProcessFunction) -> Flow:
        keys = Types.ROW([Types.STRING()]).get_java_type_info()
        keyed = self.stream._j_data_stream.keyBy(get_gateway().jvm.KeyByKeySelector(), keys)
        return Flow(named(KeyedStream(keyed, BYTES, self.stream).process(function, ELEMENT), name))

    def side(self, name: str) -> Flow:
        return Flow(
            DataStream(self.stream._j_data_stream.getSideOutput(OutputTag(name, ELEMENT).get_java_output_tag()))
        )

    def clocked(self) -> Flow:
        """Elements take their stamps as timestamps, and the watermark follows just behind them."""
        helpers = get_gateway().jvm.org.apache.flink.streaming.api.functions.python.eventtime
        strategy = WatermarkStrategy.for_monotonous_timestamps()._j_watermark_strategy
        name, parallelism = self.stream.get_name(), self.stream._j_data_stream.getParallelism()
        stamped = self.stream._j_data_stream.assignTimestampsAndWatermarks(
            strategy.withTimestampAssigner(helpers.CustomTimestampAssigner())
        )
        bare = named(stamped, f"{name}-clock").map(helpers.RemoveTimestampMapFunction(), ELEMENT.get_java_type_info())
        return Flow(DataStream(named(bare, f"{name}-bare").setParallelism(parallelism)))

    def single(self, beside: str | None = None) -> Flow:
        """In one task. Those that are given the same `beside` share a process."""
        self.stream.set_parallelism(1)
        if beside:
            self.stream._j_data_stream.getTransformation().setCoLocationGroupKey(beside)
        return self

    def broadcast(self) -> Flow:
        return Flow(self.stream.broadcast())

    def end(self) -> None:
        discard = get_gateway().jvm.org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink()
        sink = self.stream._j_data_stream.sinkTo(discard).setParallelism(self.stream._j_data_stream.getParallelism())
        named(sink, f"{self.stream.get_name()}-end")


def counting(environment: StreamExecutionEnvironment, name: str, last: int) -> Flow:
    """The numbers from 0 to `last`."""
    source, never = NumberSequenceSource(0, last), WatermarkStrategy.no_watermarks()
    return Flow(named(environment.from_source(source, never, name, Types.LONG()), name))


def raw(state: State) -> Any:
    """The Java state behind PyFlink's, which would turn each byte into a Python object. Reads and writes bytes."""
    return state._state
