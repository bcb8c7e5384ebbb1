"""Draws an S3KeySensor, with its bucket and connection."""

import functools
from typing import Any

from ..case import DS, Case
from ..forwarding import Reply
from . import common

# Each entry has what is sought, a key that meets it, and a key that nearly does.
EXACT = (
    (f"in/{DS}/_SUCCESS", f"in/{DS}/_SUCCESS", f"in/{DS}/_SUCCESS.tmp"),
    ("with space/a+b=c.csv", "with space/a+b=c.csv", "with space/a b=c.csv"),
    ("star*[1].csv", "star*[1].csv", "stars1.csv"),
    ("größe/%20.csv", "größe/%20.csv", "größe/ .csv"),
    ("folder/", "folder/", "folder/x"),
    (".hidden", ".hidden", "hidden"),
)
WILDCARD = (
    (f"in/{DS}/*.csv", f"in/{DS}/deep/a.csv", f"in/{DS}/a.CSV"),
    ("part-[0-9][!a].gz", "part-12.gz", "part-1a.gz"),
    ("*/_SUCCESS", "a/b/_SUCCESS", "_SUCCESS"),
    ("out/*", "out/", "outer/a"),
    ("in/{a,b}*", "in/{a,b}.tmp", "in/a"),
)
REGEX = (
    (r"in/\d+\.csv", "in/12.csv.bak", "x/in/12.csv"),
    (r"^(a|b)/.*\.gz$", "b/c/d.gz", "b/d.gz.tmp"),
    (rf"in/{DS}/\w+", f"in/{DS}/x", f"in/{DS}/-"),
)
DENIED = Reply(403, b"<Error><Code>AccessDenied</Code></Error>")


def draw(case: Case) -> None:
    defers = case.chance(0.2)
    common.sensor(case, defers=defers)
    arguments = case.arguments
    if defers or case.situation == "overdue":
        arguments |= {"deferrable": defers, "soft_fail": False}
        case.expected = "failed" if case.expected == "skipped" else case.expected
    flag, table = case.pick(("", EXACT), ("", EXACT), ("wildcard_match", WILDCARD), ("use_regex", REGEX))
    arguments |= {flag: True} if flag else {}
    entries = case.random.sample(table, case.pick(1, 1, 2))
    bucket = case.place
    put = functools.partial(put_object, case)
    case.before.append(lambda: case.world.s3.create_bucket(Bucket=bucket))
    case.before += [functools.partial(put, near) for _, _, near in entries]
    case.before += [functools.partial(put, key) for _, key, _ in entries[1:]]
    case.when_met(functools.partial(put, entries[0][1]))
    keys = [sought for sought, _, _ in entries]
    if case.chance(0.5):
        arguments["bucket_name"] = case.spell(bucket)
    else:
        keys = [f"s3://{bucket}/{case.pick('', '', '/')}{key}" for key in keys]
    if len(keys) == 1 and case.chance(0.8):
        arguments["bucket_key"] = case.spell(keys[0])
    else:
        arguments["bucket_key"] = case.output(keys) if case.chance(0.4) else [case.spell(key) for key in keys]
    if case.situation == "met" and case.chance(0.15):
        arguments |= {"bucket_key": case.odd_output(), "timeout": 1}
    arguments |= case.some({"metadata_keys": ["Size"]}, 0.1)
    arguments["aws_conn_id"] = case.pick(None, "absent") if case.chance(0.15) else connection(case)
    case.world.recorder.replies[bucket] = lambda: DENIED if is_denied(case) else None
    case.effects["requests"] = lambda: sorted(set(case.world.recorder.requests[bucket]))


def is_denied(case: Case) -> bool:
    if case.situation == "retry":
        return bool(case.world.pitot.get(f"dags/{case.place}/runs/r/tasks/subject")["try"] == 1)
    return case.situation == "error"


def put_object(case: Case, key: str) -> None:
    case.world.s3.put_object(Bucket=case.place, Key=key, Body=b"")


def connection(case: Case) -> str:
    recorder = case.world.recorder
    extra: dict[str, Any] = {"endpoint_url": recorder.url()}
    extra |= case.some({"region_name": "eu-west-1", "aws_session_token": "token-of-the-session"}, 0.4)
    if case.chance(0.25):
        extra |= {"endpoint_url": recorder.url("https"), "verify": case.pick(False, recorder.authority)}
    elif case.chance(0.2):
        extra["role_arn"] = "arn:aws:iam::123456789012:role/reader"
    if case.chance(0.4):
        extra |= {"aws_access_key_id": "key-in-extra", "aws_secret_access_key": "secret-in-extra"}
        return case.connect(conn_type="aws", extra=extra)
    keys = {"login": "key-as-login", "password": "secret-as-password"}
    if "aws_session_token" not in extra and case.chance(0.5):
        keys = {}
    return case.connect(conn_type="aws", extra=extra, **keys)
