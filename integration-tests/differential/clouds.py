"""The emulators of Google Cloud Storage and Azure Blob Storage, with mocks of the two clouds' sign-in."""

import base64
import dataclasses
import json
import time
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from .forwarding import Reply, Request, forward

# These are the account, its key and a signature, as `Emulator` in the harness has them.
ACCOUNT = "pitot"
ACCOUNT_KEY = "dGhlIGtleSBvZiB0aGUgYWNjb3VudCBpbiB0aGUgdGVzdHM="
SIGNATURE = (
    "se=2099-01-01T00%3A00%3A00Z&sp=rwdlc&sv=2026-10-06&ss=b&srt=sco&sig=mpRdWfyXaERWgu1FlVa0IA6bS/a2cnhXhwSzDLnquAg%3D"
)
GCS_PATHS = "/storage/v1/"
AZURE_PATHS = f"/{ACCOUNT}/"


@dataclasses.dataclass
class Clouds:
    gcs_url: str = ""
    azure_url: str = ""

    def create_bucket(self, is_gcs: bool, bucket: str) -> None:
        if is_gcs:
            body = json.dumps({"name": bucket}).encode()
            self.change(self.gcs_url, "POST", "/storage/v1/b?project=p", {"content-type": "application/json"}, body)
        else:
            self.change(self.azure_url, "PUT", f"/{ACCOUNT}/{bucket}?restype=container&{SIGNATURE}", {})

    def put(self, is_gcs: bool, bucket: str, key: str) -> None:
        if is_gcs:
            self.change(
                self.gcs_url, "POST", f"/upload{GCS_PATHS}b/{bucket}/o?uploadType=media&name={quote(key)}", {}, b"-"
            )
        else:
            path = f"/{ACCOUNT}/{bucket}/{quote(key)}?{SIGNATURE}"
            self.change(self.azure_url, "PUT", path, {"x-ms-blob-type": "BlockBlob"})

    def change(self, url: str, method: str, path: str, headers: dict[str, str], body: bytes = b"") -> None:
        reply = forward(url, Request(method, path, headers, body))
        if reply.status >= 300:
            raise RuntimeError(f"{method} {path}: {reply}")

    def pass_on(self, request: Request) -> Reply | None:
        """Returns None for a request that is to neither store."""
        if request.path.startswith(GCS_PATHS):
            return forward(self.gcs_url, request)
        if not request.path.startswith(AZURE_PATHS):
            return None
        # Azurite checks keys and signatures, but takes no tokens of the mock.
        if request.headers.get("authorization", "").startswith("Bearer"):
            headers = {name: value for name, value in request.headers.items() if name != "authorization"}
            request = request._replace(
                path=f"{request.path}{'&' if '?' in request.path else '?'}{SIGNATURE}", headers=headers
            )
        return forward(self.azure_url, request)

    def caller(self, request: Request) -> str | None:
        """Pitot shares listings between its waits, so of a request to these stores only the sender is compared."""
        if not request.path.startswith((GCS_PATHS, AZURE_PATHS)):
            return None
        authorization = request.headers.get("authorization", "nobody")
        sender = authorization.partition(":")[0] if authorization.startswith("SharedKey") else authorization
        return f"sent by {sender}, with a signature: {'sig=' in request.path}"

    def sign_in(self, request: Request) -> Reply | None:
        """Answers as the clouds' sign-in and metadata servers do. Each token says whom it was given to."""
        url = urlsplit(request.path)
        fields = dict(parse_qsl(url.query) + parse_qsl(request.body.decode(errors="replace")))
        if request.headers.get("metadata-flavor") == "Google":
            return googles_metadata(url.path)
        if url.path == "/google/token":
            claims = json.loads(base64.urlsafe_b64decode(fields["assertion"].split(".")[1] + "=="))
            return grant(claims["iss"], *claims["scope"].split())
        if url.path == "/metadata/identity/oauth2/token":
            return grant("machine", fields.get("client_id", "own"), fields["resource"].rstrip("/"))
        if url.path == "/tenant/v2.0/.well-known/openid-configuration":
            base = f"https://{request.headers['host']}/tenant"
            endpoints = {f"{name}_endpoint": f"{base}/oauth2/v2.0/{name}" for name in ("token", "authorization")}
            return as_json({"issuer": f"{base}/v2.0", **endpoints})
        if url.path == "/tenant/oauth2/v2.0/token":
            return grant(fields["client_id"], fields["client_secret"], fields["scope"])
        return None


def googles_metadata(path: str) -> Reply:
    if path.endswith("/token"):
        reply = grant("machine")
    elif "/service-accounts/" in path:
        reply = as_json({"email": "default", "scopes": []})
    else:
        text = b"googleapis.com" if "universe" in path else b"project"
        reply = Reply(200, text, (("content-type", "application/text"),))
    return reply._replace(headers=(*reply.headers, ("metadata-flavor", "Google")))


def grant(*about: str) -> Reply:
    lifetime = {"expires_in": 3600, "expires_on": int(time.time()) + 3600}
    return as_json({"access_token": "+".join(about), "token_type": "Bearer", **lifetime})


def as_json(value: Any) -> Reply:
    return Reply(200, json.dumps(value).encode(), (("content-type", "application/json"),))
