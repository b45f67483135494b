from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    REASON_UNSPECIFIED: _ClassVar[Reason]
    REASON_INVALID_REQUEST: _ClassVar[Reason]
    REASON_TOO_LARGE: _ClassVar[Reason]
    REASON_UNKNOWN_ENVIRONMENT: _ClassVar[Reason]
    REASON_UNKNOWN_TASK: _ClassVar[Reason]
    REASON_UNKNOWN_SESSION: _ClassVar[Reason]
    REASON_SESSION_EXPIRED: _ClassVar[Reason]
    REASON_SESSION_CLOSED: _ClassVar[Reason]
    REASON_SESSION_FINISHED: _ClassVar[Reason]
    REASON_CONFLICT: _ClassVar[Reason]
    REASON_WRONG_INDEX: _ClassVar[Reason]
    REASON_SESSION_FAILED: _ClassVar[Reason]
    REASON_SESSION_LOST: _ClassVar[Reason]
    REASON_ENVIRONMENT_UNAVAILABLE: _ClassVar[Reason]
    REASON_SERVER_FULL: _ClassVar[Reason]
    REASON_SERVER_BUSY: _ClassVar[Reason]
    REASON_SERVER_DRAINING: _ClassVar[Reason]
    REASON_UNREACHABLE: _ClassVar[Reason]
    REASON_DEADLINE_EXCEEDED: _ClassVar[Reason]
    REASON_UNAUTHENTICATED: _ClassVar[Reason]
    REASON_PERMISSION_DENIED: _ClassVar[Reason]
    REASON_RECORDER_UNAVAILABLE: _ClassVar[Reason]
    REASON_UNKNOWN_EPISODE: _ClassVar[Reason]
    REASON_DIVERGED: _ClassVar[Reason]
REASON_UNSPECIFIED: Reason
REASON_INVALID_REQUEST: Reason
REASON_TOO_LARGE: Reason
REASON_UNKNOWN_ENVIRONMENT: Reason
REASON_UNKNOWN_TASK: Reason
REASON_UNKNOWN_SESSION: Reason
REASON_SESSION_EXPIRED: Reason
REASON_SESSION_CLOSED: Reason
REASON_SESSION_FINISHED: Reason
REASON_CONFLICT: Reason
REASON_WRONG_INDEX: Reason
REASON_SESSION_FAILED: Reason
REASON_SESSION_LOST: Reason
REASON_ENVIRONMENT_UNAVAILABLE: Reason
REASON_SERVER_FULL: Reason
REASON_SERVER_BUSY: Reason
REASON_SERVER_DRAINING: Reason
REASON_UNREACHABLE: Reason
REASON_DEADLINE_EXCEEDED: Reason
REASON_UNAUTHENTICATED: Reason
REASON_PERMISSION_DENIED: Reason
REASON_RECORDER_UNAVAILABLE: Reason
REASON_UNKNOWN_EPISODE: Reason
REASON_DIVERGED: Reason

class Error(_message.Message):
    __slots__ = ("reason", "code", "message", "retryable", "next_index")
    REASON_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    RETRYABLE_FIELD_NUMBER: _ClassVar[int]
    NEXT_INDEX_FIELD_NUMBER: _ClassVar[int]
    reason: Reason
    code: int
    message: str
    retryable: bool
    next_index: int
    def __init__(self, reason: _Optional[_Union[Reason, str]] = ..., code: _Optional[int] = ..., message: _Optional[str] = ..., retryable: bool = ..., next_index: _Optional[int] = ...) -> None: ...
