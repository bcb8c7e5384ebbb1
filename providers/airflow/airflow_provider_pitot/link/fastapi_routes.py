"""Serves the routes in Airflow 3's API server, with the sign-in and the permissions of its REST API."""

from functools import partial
from typing import Annotated, Any

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import get_user
from airflow.configuration import conf
from fastapi import Depends, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from sqlalchemy import select

from . import routes
from .messages import Problem
from .transactions import new_session


def application() -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_api_route("/{name}", serve, methods=["POST"])
    return app


async def serve(name: str, request: Request, user: Annotated[Any, Depends(get_user)]) -> Response:
    try:
        await run_in_threadpool(admit, name, request.headers.get("content-type", ""), user)
        reply = await run_in_threadpool(routes.answer, name, await read_body(request))
    except Problem as problem:
        return JSONResponse({"detail": str(problem)}, problem.status)
    return Response(reply, media_type="application/json")


async def read_body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > routes.LARGEST_BODY:
            break
    return bytes(body)


def admit(name: str, content_type: str, user: Any) -> None:
    all_dags = [DagDetails(id=routes.ANY_DAG), *(DagDetails(id=routes.ANY_DAG, team_name=team) for team in teams())]
    routes.admit(name, content_type, partial(is_allowed, user, all_dags))


def teams() -> list[str]:
    """Returns the teams of an Airflow that has several. A right to all DAGs must hold in each."""
    if not conf.getboolean("core", "multi_team", fallback=False):
        return []
    from airflow.models.team import Team

    with new_session() as session:
        return list(session.scalars(select(Team.name)))


def is_allowed(user: Any, all_dags: list[Any], right: routes.Right) -> bool:
    manager = get_auth_manager()
    if right.subject == "ASSET":
        return bool(manager.is_authorized_asset(method=right.method, user=user))
    entity = None if right.subject == "DAG" else DagAccessEntity[right.subject]
    question = {"method": right.method, "access_entity": entity, "user": user}
    return all(manager.is_authorized_dag(details=details, **question) for details in all_dags)
