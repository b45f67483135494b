"""Gives each experience to exactly one caller of UpdateReward."""

import hashlib
from collections.abc import Iterator, Sequence

from sqlalchemy import bindparam

from envwire._errors import Reason, error_for, invalid
from envwire.v1 import recorder_pb2 as pb
from envwire.v1.records_pb2 import Experience
from envwire_service.recorder import experiences
from envwire_service.recorder.checks import check_count, check_id, check_reward, quoted
from envwire_service.recorder.database import ROW_BYTES, Database, Write
from envwire_service.recorder.paging import AnyRow
from envwire_service.recorder.schema import claims, consumed

MAX_UPDATE_BYTES = 512 << 20

_ASK_AGAIN = (
    claims.update()
    .where(claims.c.request_id == bindparam("its_id"))
    .returning(*claims.c["number", "request_digest", "answer"])
)


def claim(
    database: Database, request: pb.UpdateRewardRequest
) -> tuple[Iterator[Experience], pb.UpdateRewardResponse]:
    """Return the experiences that the request consumed, and its answer but for them."""
    _check(request)
    msg_ids = list(dict.fromkeys(request.msg_ids))
    digest = hashlib.sha256(request.SerializeToString()).digest()
    with database.write() as write:
        found = experiences.find(write.connection, msg_ids)
        resent = {"its_id": request.request_id, "asked_at": write.now}
        if not (earlier := write.connection.execute(_ASK_AGAIN, resent).first()):
            rows, answer = _consume(write, request, msg_ids, found, digest)
        elif earlier.request_digest == digest:
            rows = [row for row in found.values() if row.claim == earlier.number]
            answer = pb.UpdateRewardResponse.FromString(earlier.answer)
        else:
            problem = f"the request id {quoted(request.request_id)} was used for another request"
            raise error_for(Reason.CONFLICT, f"{problem}; give each its own")
    return _load_all(database, rows), answer


def _consume(
    write: Write,
    request: pb.UpdateRewardRequest,
    msg_ids: list[str],
    found: dict[str, AnyRow],
    digest: bytes,
) -> tuple[list[AnyRow], pb.UpdateRewardResponse]:
    rows = [row for row in found.values() if not row.claim]
    if (size := sum(row.size for row in rows)) > MAX_UPDATE_BYTES:
        problem = f"those experiences have {size:,} bytes; the limit is {MAX_UPDATE_BYTES:,}"
        raise error_for(Reason.TOO_LARGE, f"{problem}, so ask for fewer at a time")
    answer = pb.UpdateRewardResponse(
        unknown_ids=[msg_id for msg_id in msg_ids if msg_id not in found],
        already_consumed_ids=[msg_id for msg_id, row in found.items() if row.claim],
    )
    own_size = answer.ByteSize() + ROW_BYTES
    write.size += own_size
    made = {
        "number": write.next_number(),
        "request_id": request.request_id or None,
        "request_digest": digest,
        "reward": request.reward,
        "run_id": request.run_id,
        "task_id": request.task_id,
        "answer": answer.SerializeToString(),
        "made_at": write.now,
        "asked_at": write.now,
        "size": own_size + size,
    }
    write.insert(claims, [made])
    write.insert(consumed, [{"number": row.number, "claim": made["number"]} for row in rows])
    return rows, answer


def _load_all(database: Database, rows: Sequence[AnyRow]) -> Iterator[Experience]:
    missing = len(rows)
    for experience in experiences.load(database, rows):
        missing -= 1
        yield experience
    if missing:
        # Not retryable: the claim has gone with them, so a resend would call their ids unknown.
        raise error_for(
            Reason.UNSPECIFIED,
            f"retention removed {missing:,} of the experiences before they could be sent;"
            " ask for fewer at a time, or serve with a larger --retain-size or --retain-days",
        )


def _check(request: pb.UpdateRewardRequest) -> None:
    if not request.HasField("reward"):
        raise invalid("the reward is missing; give a finite number")
    check_reward(request.reward, request.msg_ids[0] if request.msg_ids else "")
    check_count("ids", request.msg_ids)
    for field in ("run_id", "task_id", "request_id"):
        check_id(f"the {field}", getattr(request, field))
