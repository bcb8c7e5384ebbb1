"""Answers the requests of Airflow's task runner, by asking Pitot. Each module has the requests of one subject."""

from ... import Json
from .base import Refused, error_reply, reply
from .endings import Endings
from .runs import Runs
from .secrets import Secrets


class Answers(Endings, Runs, Secrets):
    """Has a method for each request, under the request's name."""

    def reply_to(self, request: Json) -> tuple[Json | None, Json | None]:
        """Returns the reply's body and its error, of which at most one is set."""
        kind = request["type"]
        try:
            if not hasattr(self, kind):
                raise Refused(f"Pitot does not support Airflow's request {kind}")
            return getattr(self, kind)(request), None
        except Refused as refusal:
            return None, error_reply("GENERIC_ERROR", message=str(refusal))

    def ignore(self, request: Json) -> None:
        pass

    SetRenderedFields = SetRenderedMapIndex = ignore

    def ResendLoggingFD(self, request: Json) -> Json:
        return reply("SentFDs", fds=[0])
