"""One file of a bag, in each of the three formats: its topics, and its messages still as bytes.

The message definitions that a file carries are never read, so a bad one spoils nothing. Damage is
raised only after all the messages that can be reached.
"""

from __future__ import annotations

import io
import shutil
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, NamedTuple, TypeVar

import zstandard
from mcap.data_stream import ReadDataStream
from mcap.exceptions import EndOfFile
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, McapRecord, Message, Schema
from mcap.stream_reader import StreamReader, breakup_chunk
from rosbags import rosbag1

T = TypeVar("T")
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_RECORD_HEAD_BYTES = 9  # of MCAP: the opcode and the length


class Damage(Exception):
    """A part of a bag cannot be read."""


@contextmanager
def parsing() -> Iterator[None]:
    """Only for calls of a format's library, which may answer bad bytes with any error at all."""
    try:
        yield
    except Exception as error:
        raise Damage(str(error) or "it is cut short") from error


def _parsed(items: Iterable[T]) -> Iterator[T]:
    """For a library's iterator. An error in the loop that reads it is not caught."""
    with parsing():
        yield from items


class Topic(NamedTuple):
    name: str
    type_name: str
    is_ros1: bool = False

    @classmethod
    def of(cls, name: str, type_name: str, is_ros1: bool = False) -> Topic:
        """Spelled as ROS 2 does."""
        type_name = type_name.replace("/msg/", "/").replace("/", "/msg/", 1)
        return cls(absolute_topic(name), type_name, is_ros1)


Record = tuple[Topic, int, bytes]  # with the time of recording, in nanoseconds


class BagFile:
    topics: set[Topic]  # those with a message
    start_ns: int

    def records(self, topics: Collection[Topic]) -> Iterator[Record]:
        raise NotImplementedError

    def _survey(self, records: Iterator[tuple[Topic, int, object]]) -> None:
        self.topics, self.start_ns = set(), 2**63
        with suppress(Damage):  # reading the messages meets the same damage, and reports it
            for topic, time_ns, _ in records:
                self.topics.add(topic)
                self.start_ns = min(self.start_ns, time_ns)
        if not self.topics:
            raise Damage("it holds no whole message")


def open_bag_file(path: Path, stack: ExitStack) -> BagFile:
    """By its first bytes, whatever its name. It stays open for as long as `stack`."""
    start = _first_bytes(path)
    if start.startswith(ZSTD_MAGIC):
        plain = Path(stack.enter_context(TemporaryDirectory()), "plain")
        # Damage to the packing shows as a file that is cut short.
        with path.open("rb") as packed, plain.open("wb") as file, suppress(zstandard.ZstdError):
            zstandard.ZstdDecompressor().copy_stream(packed, file)
        if not plain.stat().st_size:
            raise Damage("it is cut short or damaged, and none of it unpacks")
        return open_bag_file(plain, stack)
    for magic, kind in _KINDS.items():
        if start.startswith(magic):
            return kind(path, stack)
    raise Damage("it is not MCAP, SQLite or a ROS 1 bag" if start else "it is empty")


def starts_as_a_bag(path: Path) -> bool:
    return path.is_file() and _first_bytes(path).startswith((ZSTD_MAGIC, *_KINDS))


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


def absolute_topic(topic: str) -> str:
    return "/" + topic.lstrip("/")


class _Mcap(BagFile):
    """By its index, which is written last; without that, from the front."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._file = stack.enter_context(path.open("rb"))
        self._channels: dict[int, tuple[str, Topic]] = {}  # with its name in the file
        summary = None
        with (
            suppress(Damage),
            parsing(),
        ):  # what stands in the place of a lost index can be anything
            self._reader = SeekingReader(self._file, validate_crcs=True)
            summary = self._reader.get_summary()
        if summary and summary.statistics and summary.chunk_indexes:
            counts = summary.statistics.channel_message_counts
            self._channels = {
                key: (channel.topic, _mcap_topic(channel, summary.schemas))
                for key, channel in summary.channels.items()
                if counts.get(key)
            }
            self.topics = {topic for _, topic in self._channels.values()}
            self.start_ns = summary.statistics.message_start_time
            self._chunk_ends_ns = sorted(x.message_end_time for x in summary.chunk_indexes)
        if not self._channels:
            self._survey(self._from_the_front())

    def records(self, topics: Collection[Topic]) -> Iterator[Record]:
        if not self._channels:
            yield from (record for record in self._from_the_front() if record[0] in topics)
        elif names := [name for name, topic in self._channels.values() if topic in topics]:
            yield from (record for record in self._by_the_index(names) if record[0] in topics)

    def _by_the_index(self, names: list[str]) -> Iterator[Record]:
        """A damaged chunk costs only its own messages."""
        from_ns, damage = 0, None
        while from_ns <= self._chunk_ends_ns[-1]:
            try:
                messages = self._reader.iter_messages(names, starting_at=from_ns)
                for _, channel, message in _parsed(messages):
                    from_ns = message.log_time + 1
                    if channel.id in self._channels:
                        yield self._channels[channel.id][1], message.log_time, message.data
                break
            except Damage as error:
                damage = error
                from_ns = 1 + next((x for x in self._chunk_ends_ns if x >= from_ns), from_ns)
        if damage:
            raise damage

    def _from_the_front(self) -> Iterator[Record]:
        schemas: dict[int, Schema] = {}
        topics: dict[int, Topic] = {}
        for record in _parsed(_mcap_records(self._file)):
            if isinstance(record, Schema):
                schemas[record.id] = record
            elif isinstance(record, Channel):
                topics[record.id] = _mcap_topic(record, schemas)
            elif isinstance(record, Message):
                if record.channel_id not in topics:
                    raise Damage("a message belongs to no topic")
                yield topics[record.channel_id], record.log_time, record.data


def _mcap_topic(channel: Channel, schemas: dict[int, Schema]) -> Topic:
    type_name = schemas[channel.schema_id].name if channel.schema_id in schemas else ""
    return Topic.of(channel.topic, type_name, channel.message_encoding == "ros1")


def _mcap_records(file: BinaryIO) -> Iterator[McapRecord]:
    whole_bytes = file.seek(0)
    try:
        for record in StreamReader(file, emit_chunks=True).records:
            whole_bytes = file.tell()
            yield from breakup_chunk(record, True) if isinstance(record, Chunk) else [record]
    except EndOfFile:
        # The chunk that was cut may hold many small frames, or all that there are.
        file.seek(whole_bytes)
        if file.read(_RECORD_HEAD_BYTES)[:1] == bytes([Opcode.CHUNK]):
            chunk = Chunk.read(ReadDataStream(file))
            if not chunk.compression:
                yield from StreamReader(io.BytesIO(chunk.data), skip_magic=True).records
        raise


class _Sqlite(BagFile):
    def __init__(self, path: Path, stack: ExitStack) -> None:
        options, log = "?immutable=1", Path(f"{path}-wal")
        if log.is_file() and log.stat().st_size:
            # A killed recorder's last messages are in this log, and merging it changes both files.
            scratch = stack.enter_context(TemporaryDirectory())
            shutil.copyfile(log, Path(scratch, log.name))
            path, options = shutil.copyfile(path, Path(scratch, path.name)), ""
        database = sqlite3.connect(path.absolute().as_uri() + options, uri=True)
        self._database = stack.enter_context(closing(database))
        list(self._query("PRAGMA writable_schema = ON"))  # or a file cut short is refused whole
        rows = self._query("SELECT id, CAST(name AS TEXT), CAST(type AS TEXT) FROM topics")
        self._topics = {key: Topic.of(name or "", kind or "") for key, name, kind in rows}
        self._survey(self._rows())

    def records(self, topics: Collection[Topic]) -> Iterator[Record]:
        rows, damage = [], None
        try:
            for row in self._rows():
                if row[0] in topics:
                    rows.append(row)
        except Damage as error:
            damage = error
        for topic, time_ns, key in sorted(rows, key=lambda row: row[1]):
            for [data] in self._query("SELECT CAST(data AS BLOB) FROM messages WHERE id = ?", key):
                yield topic, time_ns, data or b""
        if damage:
            raise damage

    def _rows(self) -> Iterator[tuple[Topic, int, int]]:
        """In the order of writing, since the index of times may lie in a part that is lost."""
        query = "SELECT topic_id, timestamp, id FROM messages ORDER BY id"
        for topic_key, time_ns, key in self._query(query):
            if topic_key not in self._topics or not isinstance(time_ns, int):
                raise Damage("a message has no topic or no time")
            yield self._topics[topic_key], time_ns, key

    def _query(self, query: str, *parameters: object) -> Iterator[Any]:
        with parsing():
            yield from iter(self._database.execute(query, parameters).fetchone, None)


class _Ros1(BagFile):
    def __init__(self, path: Path, stack: ExitStack) -> None:
        try:
            with parsing():
                self._reader = reader = stack.enter_context(rosbag1.Reader(path))
        except Damage as error:
            raise Damage(
                f"it is a ROS 1 bag with a fault ({error}); try `rosbag reindex`"
            ) from error
        self._topics = {
            item.id: Topic.of(item.topic, item.msgtype, is_ros1=True)
            for item in reader.connections
            if item.msgcount
        }
        if not self._topics:
            raise Damage("it holds no whole message")
        self.topics, self.start_ns = set(self._topics.values()), reader.start_time

    def records(self, topics: Collection[Topic]) -> Iterator[Record]:
        wanted = [item for item in self._reader.connections if self._topics.get(item.id) in topics]
        for item, time_ns, data in _parsed(self._reader.messages(wanted) if wanted else ()):
            if item in wanted:  # a damaged record may name another connection
                yield self._topics[item.id], time_ns, data


_KINDS: dict[bytes, Callable[[Path, ExitStack], BagFile]] = {
    b"\x89MCAP": _Mcap,
    b"SQLite": _Sqlite,
    b"#ROSBAG": _Ros1,
}
