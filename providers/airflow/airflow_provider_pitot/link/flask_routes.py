"""Serves the routes in Airflow 2's web server, with the sign-in and the permissions of its REST API."""

from typing import Any

from airflow.api_connexion.exceptions import Unauthenticated
from airflow.api_connexion.security import check_authentication
from airflow.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.www.app import csrf
from airflow.www.extensions.init_auth_manager import get_auth_manager
from flask import Blueprint, Response, request
from werkzeug.wsgi import get_input_stream

from . import routes
from .messages import Problem

NOT_SIGNED_IN = ({"detail": "none of Airflow's [api] auth_backends accepts the credentials"}, 401)


def blueprint(url_prefix: str) -> Blueprint:
    served = Blueprint("pitot", __name__, url_prefix=url_prefix)
    served.add_url_rule("/<name>", view_func=serve, methods=["POST"])
    # As in the REST API, a client has no form token. `routes.admit` refuses what a form could send.
    csrf.exempt(served)
    return served


def serve(name: str) -> Any:
    try:
        check_authentication()
        routes.admit(name, request.content_type or "", is_allowed)
        return Response(routes.answer(name, read_body()), content_type="application/json")
    except Unauthenticated:
        return NOT_SIGNED_IN
    except Problem as problem:
        # Airflow gives its public role to a request whose credentials are wrong.
        if problem.status == 403 and not get_auth_manager().is_logged_in():
            return NOT_SIGNED_IN
        return {"detail": str(problem)}, problem.status


def read_body() -> bytes:
    """Reads up to the link's own limit. One run can be larger than the web server's limit for forms, which is 1 MiB."""
    stream = get_input_stream(request.environ)
    body = bytearray()
    while len(body) <= routes.LARGEST_BODY and (chunk := stream.read(2**20)):
        body += chunk
    return bytes(body)


def is_allowed(right: routes.Right) -> bool:
    manager = get_auth_manager()
    if right.subject == "ASSET":
        return bool(manager.is_authorized_dataset(method=right.method))
    entity = None if right.subject == "DAG" else DagAccessEntity[right.subject]
    return bool(
        manager.is_authorized_dag(method=right.method, access_entity=entity, details=DagDetails(routes.ANY_DAG))
    )
