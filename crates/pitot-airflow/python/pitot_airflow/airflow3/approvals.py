"""Tasks that wait for a person: the question that Pitot is given, and the event with which the task goes on."""

from datetime import datetime, timedelta, timezone

import msgspec

from .. import Json

TIMED_OUT = {"error": "The Human-in-the-loop response timeout has passed without a response.", "error_type": "timeout"}


def awaiting(question: Json, ending: Json) -> Json:
    """Returns Rust's `Ending`, from the task runner's `CreateHITLDetailPayload` and `AwaitInputTask`."""
    timeout = ending.get("timeout")
    deadline = None if timeout is None else datetime.now(timezone.utc) + msgspec.convert(timeout, timedelta)
    request = {
        "message": question["subject"],
        "description": question.get("body"),
        "options": question["options"],
        "multiple": bool(question.get("multiple")),
        "defaults": question.get("defaults"),
        "params": [param(name, declared) for name, declared in (question.get("params") or {}).items()],
        "assignees": [{"id": user["id"], "name": user["name"]} for user in question.get("assigned_users") or []],
        "deadline": deadline,
    }
    resume = {"next_method": ending["next_method"], "next_kwargs": ending.get("next_kwargs")}
    outcome: Json = msgspec.to_builtins({"awaits_answer": {"request": request, "resume": resume}})
    return outcome


def param(name: str, declared: object) -> Json:
    spec = declared if isinstance(declared, dict) and "value" in declared else {"value": declared}
    schema = spec.get("schema") or {}
    return {"name": name, "value": spec["value"], "description": spec.get("description"), "schema": schema}


def event(approval: Json) -> Json:
    """Returns what Airflow's API server gives a task for an answer, or its scheduler for a timeout."""
    request = approval["request"]
    if answer := approval["answer"]:
        return {
            "chosen_options": answer["options"],
            "params_input": answer["params"],
            "responded_at": msgspec.convert(answer["at"], datetime),
            "responded_by_user": answer["by"],
            "timedout": False,
        }
    if request["defaults"] is None:
        return TIMED_OUT
    return {
        "chosen_options": request["defaults"],
        "params_input": {param["name"]: param["value"] for param in request["params"]},
        "responded_at": datetime.now(timezone.utc),
        "responded_by_user": None,
        "timedout": True,
    }
