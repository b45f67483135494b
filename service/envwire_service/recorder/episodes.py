"""Stores and reads episodes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

from sqlalchemy import Connection, bindparam, func, select

from envwire._errors import EnvwireError, Reason, error_for, invalid
from envwire.v1 import recorder_pb2 as pb
from envwire.v1.records_pb2 import RecordedEpisode
from envwire_service.recorder import groups
from envwire_service.recorder.checks import check_id, check_reward, quoted
from envwire_service.recorder.compression import compress, decompress
from envwire_service.recorder.database import ROW_BYTES, Database, Write
from envwire_service.recorder.filters import episodes_meeting
from envwire_service.recorder.paging import AnyRow, read_payloads, reads
from envwire_service.recorder.schema import episodes, late_rewards, payloads, tags
from envwire_service.sessions.recording import Fields

_BY_ID = select(episodes).where(episodes.c.episode_id.in_(bindparam("ids")))


class Entry(NamedTuple):
    """An episode on its way to the database."""

    row: dict[str, Any]
    tags: dict[str, str]
    payload: bytes

    @classmethod
    def of(cls, fields: Fields) -> Self:
        """Refuse here whatever could fail the transaction that it will share."""
        try:
            episode = RecordedEpisode(**fields)
        except (TypeError, ValueError) as error:
            raise invalid(f"the episode cannot be recorded: {error!s:.200}") from None
        check_id("the episode id", episode.episode_id, required=True)
        check_reward(episode.reward, episode.episode_id)
        # A resend is recognised by its bytes, and a map has no order otherwise.
        payload = episode.SerializeToString(deterministic=True)
        row = {
            "episode_id": episode.episode_id,
            "environment": episode.environment,
            "task": episode.task,
            "group_id": episode.group_id or None,
            "group_size": episode.group_size,
            "outcome": episode.outcome,
            "reward": episode.reward,
            "size": len(payload) + ROW_BYTES,
        }
        return cls(row, dict(episode.tags) if episode.tags else {}, payload)


def store(write: Write, entries: Sequence[Entry], timeout: float) -> list[EnvwireError | None]:
    """Store those that can be, and say of each why it was not. `timeout` is for groups."""
    found = find(write.connection, [entry.row["episode_id"] for entry in entries])
    contents = _read(write.connection, found.values()) if found else {}
    known = {episode_id: contents[row.number] for episode_id, row in found.items()}
    refusal = write.refusal()
    new = []
    errors: list[EnvwireError | None] = []
    for entry in entries:
        episode_id = entry.row["episode_id"]
        if episode_id in known:
            errors.append(None if known[episode_id] == entry.payload else taken(episode_id))
            continue
        errors.append(refusal)
        if not refusal:
            known[episode_id] = entry.payload
            new.append(entry)
    _insert(write, new, timeout)
    return errors


def _insert(write: Write, entries: Sequence[Entry], timeout: float) -> None:
    rows, contents, labels = [], [], []
    group_ids = set()
    frames = compress([entry.payload for entry in entries])
    for (row, its_tags, _), frame in zip(entries, frames, strict=True):
        number = write.next_number()
        if grouped := row["group_id"] and row["group_size"] > 1:
            group_ids.add(row["group_id"])
        write.size += row["size"]
        rows.append(
            {**row, "number": number, "stored_at": write.now, "parcel": None if grouped else number}
        )
        contents.append({"number": number, "payload": frame})
        labels += [{"number": number, "name": name, "tag": tag} for name, tag in its_tags.items()]
    if group_ids:
        # First, so that a straggler never joins a group whose time is up.
        groups.seal_overdue(write, timeout)
    write.insert(episodes, rows)
    write.insert(payloads, contents)
    write.insert(tags, labels)
    groups.seal(write, group_ids, timeout)


def find(connection: Connection, episode_ids: Sequence[str]) -> dict[str, AnyRow]:
    return {row.episode_id: row for row in connection.execute(_BY_ID, {"ids": episode_ids})}


def count(database: Database, wanted: pb.EpisodeFilter) -> int:
    query = select(func.count()).select_from(episodes).where(*episodes_meeting(wanted))
    with database.read() as connection:
        return connection.execute(query).scalar_one()


def load(database: Database, rows: Sequence[AnyRow]) -> Iterator[tuple[AnyRow, RecordedEpisode]]:
    """Read episodes as they are wanted, and hold no connection in between."""
    for part in reads(rows):
        late: dict[int, dict[str, float]] = defaultdict(dict)
        query = select(late_rewards).where(late_rewards.c.number.in_([row.number for row in part]))
        with database.read() as connection:
            for given in connection.execute(query):
                late[given.number][given.name] = given.reward
            contents = _read(connection, part)
        for row in part:
            if row.number in contents:
                episode = RecordedEpisode.FromString(contents.pop(row.number))
                episode.late_rewards.update(late[row.number])
                yield row, episode


def _read(connection: Connection, rows: Iterable[AnyRow]) -> dict[int, bytes]:
    frames = read_payloads(connection, rows)
    return dict(zip(frames, decompress(list(frames.values())), strict=True))


def taken(episode_id: str) -> EnvwireError:
    problem = f"another episode is recorded as {quoted(episode_id)}; choose a new episode id"
    return error_for(Reason.CONFLICT, problem)


def unknown(episode_id: str) -> EnvwireError:
    return error_for(
        Reason.UNKNOWN_EPISODE,
        f"no episode is recorded as {quoted(episode_id)}; one is stored when it ends, if it was"
        " reset with record=True",
    )
