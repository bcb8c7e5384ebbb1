"""Just enough of an S3 client to upload files, so that there is nothing to install."""

import hashlib
import hmac
import os
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urlsplit
from urllib.request import Request, urlopen

REGION = "us-east-1"
SETTINGS = ["AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]


class UploadError(Exception):
    pass


@dataclass
class Bucket:
    name: str
    endpoint: str
    access_key: str
    secret_key: str = field(repr=False)

    @classmethod
    def from_environment(cls, name: str) -> "Bucket":
        if missing := [setting for setting in SETTINGS if setting not in os.environ]:
            raise UploadError(f"set {', '.join(missing)}")
        return cls(name, *(os.environ[setting] for setting in SETTINGS))

    def create(self) -> None:
        try:
            self._put(f"/{self.name}", b"")
        except UploadError as error:
            if "BucketAlready" not in str(error):
                raise

    def put(self, key: str, body: bytes) -> None:
        self._put(f"/{self.name}/{quote(key)}", body)

    def _put(self, path: str, body: bytes) -> None:
        url = self.endpoint.rstrip("/") + path
        request = Request(url, body, self._signed_headers(path, body), method="PUT")
        try:
            urlopen(request, timeout=60).close()
        except HTTPError as error:
            raise UploadError(f"{url}: {error}: {error.read().decode()}") from error
        except URLError as error:
            raise UploadError(f"{url}: {error.reason}") from error

    def _signed_headers(self, path: str, body: bytes) -> dict[str, str]:
        """The headers of a PUT under AWS Signature Version 4."""
        now = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
        headers = {
            "content-type": "application/octet-stream",
            "host": urlsplit(self.endpoint).netloc,
            "x-amz-content-sha256": sha256(body),
            "x-amz-date": now,
        }
        names = ";".join(headers)
        lines = "".join(f"{name}:{value}\n" for name, value in headers.items())
        request = f"PUT\n{path}\n\n{lines}\n{names}\n{sha256(body)}"
        scope = f"{now[:8]}/{REGION}/s3/aws4_request"
        statement = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{sha256(request.encode())}"
        signature = f"AWS4{self.secret_key}".encode()
        for part in [*scope.split("/"), statement]:
            signature = hmac.digest(signature, part.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self.access_key}/{scope}, SignedHeaders={names}, Signature={signature.hex()}"
        )
        return headers


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
