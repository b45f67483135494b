"""Stores experiences, and gives each to exactly one caller of UpdateReward."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, select

from envwire._errors import EnvwireError, Reason, error_for, invalid
from envwire._wire import MAX_MESSAGE_BYTES
from envwire.v1 import recorder_pb2 as pb
from envwire.v1.records_pb2 import Experience
from envwire_service.recorder.checks import check_count, check_id, check_reward, quoted
from envwire_service.recorder.database import ROW_BYTES, Database, Write
from envwire_service.recorder.paging import AnyRow, read_payloads, reads
from envwire_service.recorder.schema import claims, experiences, payloads
from envwire_service.runs import runs

MAX_EXPERIENCE_BYTES = 4_000_000
MAX_BATCH_BYTES = 256 << 20
MAX_UPDATE_BYTES = 512 << 20


def record(database: Database, batch: Iterable[Experience]) -> None:
    rows, contents = _gather(batch)
    with database.write() as write:
        for part in reads(list(_find(write.connection, list(rows)).values())):
            stored = read_payloads(write.connection, part)
            for row in part:
                if stored[row.number] != contents[row.msg_id]:
                    raise _conflict(row.msg_id)
                del rows[row.msg_id]
        if rows and (refusal := write.refusal()):
            raise refusal
        # In parts, as a driver makes several copies of a statement's parameters.
        for new in runs(rows.values(), lambda row: row["size"], 4 * MAX_MESSAGE_BYTES):
            for fields in new:
                fields.update(number=write.next_number(), stored_at=write.now)
                write.size += fields["size"]
            write.insert(experiences, new)
            write.insert(
                payloads,
                [{"number": each["number"], "payload": contents[each["msg_id"]]} for each in new],
            )


def claim(
    database: Database, request: pb.UpdateRewardRequest
) -> tuple[list[AnyRow], pb.UpdateRewardResponse]:
    """Return the rows that the request consumed, and its answer but for them."""
    _check_update(request)
    msg_ids = list(dict.fromkeys(request.msg_ids))
    digest = hashlib.sha256(request.SerializeToString()).digest()
    with database.write() as write:
        resent = select(claims).where(claims.c.request_id == request.request_id)
        if not (earlier := write.connection.execute(resent).first()):
            rows, answer = _consume(write, request, msg_ids, digest)
        elif earlier.request_digest == digest:
            its_own = select(experiences).where(experiences.c.claim == earlier.number)
            rows = {row.msg_id: row for row in write.connection.execute(its_own)}
            answer = pb.UpdateRewardResponse.FromString(earlier.answer)
        else:
            problem = f"the request id {quoted(request.request_id)} was used for another request"
            raise error_for(Reason.CONFLICT, f"{problem}; give each its own")
    return [rows[msg_id] for msg_id in msg_ids if msg_id in rows], answer


def load(database: Database, rows: Sequence[AnyRow]) -> Iterator[Experience]:
    """Read experiences as they are wanted, and hold no connection in between."""
    for part in reads(rows):
        with database.read() as connection:
            contents = read_payloads(connection, part)
        for row in part:
            if row.number in contents:
                experience = Experience.FromString(contents.pop(row.number))
                experience.MergeFrom(
                    Experience(reward=row.reward, run_id=row.run_id, task_id=row.task_id)
                )
                yield experience


def _consume(
    write: Write, request: pb.UpdateRewardRequest, msg_ids: list[str], digest: bytes
) -> tuple[dict[str, AnyRow], pb.UpdateRewardResponse]:
    known = _find(write.connection, msg_ids)
    number = write.next_number()
    # By their keys alone: SQLite would walk all the unclaimed to find those that are named.
    update = experiences.update().where(
        experiences.c.number.in_([row.number for row in known.values()]),
        experiences.c.reward.is_(None),
    )
    update = update.values(
        claim=number, reward=request.reward, run_id=request.run_id, task_id=request.task_id
    )
    rows = {row.msg_id: row for row in write.connection.execute(update.returning(experiences))}
    if (size := sum(row.size for row in rows.values())) > MAX_UPDATE_BYTES:
        problem = f"those experiences have {size:,} bytes; the limit is {MAX_UPDATE_BYTES:,}"
        raise error_for(Reason.TOO_LARGE, f"{problem}, so ask for fewer at a time")
    answer = pb.UpdateRewardResponse(
        unknown_ids=[msg_id for msg_id in msg_ids if msg_id not in known],
        already_consumed_ids=[each for each in msg_ids if each in known and each not in rows],
    )
    own_size = answer.ByteSize() + ROW_BYTES
    write.size += own_size
    made = {
        "number": number,
        "request_id": request.request_id or None,
        "request_digest": digest,
        "answer": answer.SerializeToString(),
        "made_at": write.now,
        "size": own_size + size,
    }
    write.insert(claims, [made])
    return rows, answer


def _find(connection: Connection, msg_ids: list[str]) -> dict[str, AnyRow]:
    query = select(*experiences.c["msg_id", "number", "size"])
    found = connection.execute(query.where(experiences.c.msg_id.in_(msg_ids)))
    return {row.msg_id: row for row in found}


def _gather(batch: Iterable[Experience]) -> tuple[dict[str, dict[str, Any]], dict[str, bytes]]:
    """Check a batch as it arrives. Return its rows and its payloads, by id."""
    rows: dict[str, dict[str, Any]] = {}
    contents: dict[str, bytes] = {}
    total = 0
    for index, experience in enumerate(batch):
        check_id(f"the msg_id of experience {index}", experience.msg_id, required=True)
        payload = experience.SerializeToString()
        _check_experience(experience, len(payload))
        if contents.setdefault(experience.msg_id, payload) != payload:
            raise _conflict(experience.msg_id)
        rows[experience.msg_id] = {
            "msg_id": experience.msg_id,
            "model_version": experience.model_version,
            "episode_id": experience.episode_id or None,
            "step": experience.step if experience.HasField("step") else None,
            "size": len(payload) + ROW_BYTES,
        }
        check_count("experiences", rows)
        if (total := total + len(payload)) > MAX_BATCH_BYTES:
            problem = f"the batch passes {MAX_BATCH_BYTES >> 20} MiB at {quoted(experience.msg_id)}"
            raise error_for(Reason.TOO_LARGE, f"{problem}; send less at a time")
    return rows, contents


def _check_experience(experience: Experience, size: int) -> None:
    name = quoted(experience.msg_id)
    check_id(f"the model_version of {name}", experience.model_version)
    check_id(f"the episode_id of {name}", experience.episode_id)
    if experience.HasField("reward") or experience.run_id or experience.task_id:
        raise invalid(f"{name} has a reward, a run_id or a task_id; set those with UpdateReward")
    if size > MAX_EXPERIENCE_BYTES:
        problem = f"{name} has {size:,} bytes; the limit is {MAX_EXPERIENCE_BYTES:,}"
        raise error_for(Reason.TOO_LARGE, problem)


def _check_update(request: pb.UpdateRewardRequest) -> None:
    if not request.HasField("reward"):
        raise invalid("the reward is missing; give a finite number")
    check_reward(request.reward, request.msg_ids[0] if request.msg_ids else "")
    check_count("ids", request.msg_ids)
    for field in ("run_id", "task_id", "request_id"):
        check_id(f"the {field}", getattr(request, field))


def _conflict(msg_id: str) -> EnvwireError:
    problem = f"two different experiences have the id {quoted(msg_id)}; give each its own"
    return error_for(Reason.CONFLICT, problem)
