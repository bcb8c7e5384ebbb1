"""The servers and folders that cases use."""

import dataclasses
import functools
import sqlite3
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .pitot import Pitot
from .recorder import Recorder


@dataclasses.dataclass
class World:
    root: Path
    # The first number of Airflow's release.
    airflow: int
    pitot: Pitot
    recorder: Recorder
    # The URL of each database server that Airflow's side can reach, by connection type.
    databases: dict[str, str]

    @functools.cached_property
    def s3(self) -> Any:
        import boto3  # type: ignore[import-untyped]

        keys = {"aws_access_key_id": "harness", "aws_secret_access_key": "harness", "region_name": "us-east-1"}
        return boto3.Session().client("s3", endpoint_url=self.recorder.s3_url, **keys)

    def write(self, path: str, text: str = "") -> None:
        """Makes a file, or a folder if the path ends with a slash."""
        file = self.root / path
        (file if path.endswith("/") else file.parent).mkdir(parents=True, exist_ok=True)
        if not path.endswith("/"):
            file.write_text(text)

    def lines(self, path: str) -> list[str]:
        file = self.root / path
        return file.read_text(errors="backslashreplace").split("\n")[:-1] if file.exists() else []

    def database(self, conn_type: str, place: str) -> dict[str, Any]:
        """Returns the fields of a connection."""
        if conn_type == "sqlite":
            return {"host": f"{self.root}/{place}.db"}
        url = urlsplit(self.databases[conn_type])
        fields = {"host": url.hostname, "port": url.port, "login": url.username, "password": url.password}
        return {**fields, "schema": url.path[1:]}

    def execute(self, conn_type: str, place: str, statement: str) -> None:
        fields = self.database(conn_type, place)
        session: Any
        if conn_type == "sqlite":
            session = sqlite3.connect(fields["host"], timeout=60)
        elif conn_type == "postgres":
            import psycopg2  # type: ignore[import-untyped]

            session = psycopg2.connect(self.databases[conn_type])
        else:
            import MySQLdb  # type: ignore[import-untyped]

            session = MySQLdb.connect(fields["host"], fields["login"], "", fields["schema"], fields["port"])
        session.cursor().execute(statement)
        session.commit()
        session.close()
