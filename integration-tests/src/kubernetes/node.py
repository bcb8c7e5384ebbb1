"""Stands in for Kubernetes' scheduler and one kubelet. It runs each pod's first container as a process.

The image decides what happens: `missing` cannot be pulled, `empty` lacks the command, and any other runs it.
Each pod that the node is offered is appended to pods.jsonl.
"""

import collections
import contextlib
import http.server
import json
import os
import signal
import ssl
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from pathlib import Path

API, TOKEN, PORT = sys.argv[1:4]
NODE = "stand-in"
LABELS = {"pool": "ordinary"}
TLS = ssl.create_default_context(cafile="ca.pem")
TLS.verify_flags &= ~ssl.VERIFY_X509_STRICT
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=TLS))


def request(method, path, body=None):
    kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": kind}
    data = body and json.dumps(body).encode()
    return OPENER.open(urllib.request.Request(API + path, data, headers, method=method))


def family(root):
    """Returns a process and all its descendants."""
    children = collections.defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            parent = Path(f"/proc/{pid}/stat").read_bytes().split(b")")[-1].split()[1]
            children[int(parent)].append(int(pid))
    found = [root]
    for pid in found:
        found += children[pid]
    return found


def resident_bytes(pid):
    with contextlib.suppress(OSError):
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return 0


class Pod(threading.Thread):
    def __init__(self, pod):
        super().__init__(daemon=True)
        self.pod = pod
        self.uid = pod["metadata"]["uid"]
        self.path = "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])
        self.container = pod["spec"]["containers"][0]
        self.folder = Path("pods", pod["metadata"]["name"]).absolute()
        self.deleted = threading.Event()
        self.kill_at = float("inf")

    def delete(self, grace):
        self.kill_at = min(self.kill_at, time.monotonic() + grace)
        self.deleted.set()

    def run(self):
        try:
            self.live()
        except urllib.error.HTTPError as error:
            print(self.path, error.code, error.read(), flush=True)
        self.deleted.wait()
        with contextlib.suppress(urllib.error.HTTPError):
            request("DELETE", self.path, {"gracePeriodSeconds": 0, "preconditions": {"uid": self.uid}})

    def live(self):
        if not self.pod["spec"].get("nodeSelector", {}).items() <= LABELS.items():
            message = "0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector."
            condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
            request("PATCH", f"{self.path}/status", {"status": {"conditions": [condition]}})
            return
        name = self.pod["metadata"]["name"]
        request("POST", f"{self.path}/binding", {"metadata": {"name": name}, "target": {"name": NODE}})
        image = self.container["image"]
        if image == "missing":
            self.report("Pending", waiting={"reason": "ErrImagePull", "message": f'"{image}": not found'})
        elif image == "empty":
            message = 'exec: "pitot": executable file not found in $PATH'
            self.report("Failed", terminated={"reason": "StartError", "exitCode": 128, "message": message})
        else:
            ended = self.run_container()
            has_sidecar = len(self.pod["spec"]["containers"]) > 1 and not self.deleted.is_set()
            self.report("Running" if has_sidecar else "Failed" if ended["exitCode"] else "Succeeded", terminated=ended)

    def run_container(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        environment = {"PATH": os.environ["PATH"], "HOME": self.folder, "TMPDIR": self.folder}
        environment["AWS_EC2_METADATA_DISABLED"] = "true"
        environment |= {"GCE_METADATA_HOST": "127.0.0.1:0", "GCE_METADATA_IP": "127.0.0.1:0"}
        environment["AZURE_POD_IDENTITY_AUTHORITY_HOST"] = "http://127.0.0.1:0"
        environment |= {variable["name"]: variable.get("value", "") for variable in self.container.get("env", [])}
        command = self.container["command"] + self.container.get("args", [])
        limit = self.container["resources"].get("limits", {}).get("memory", "")
        limit = int(limit.removesuffix("Mi")) << 20 if limit.endswith("Mi") else None
        self.report("Running", running={})
        with open(self.folder / "output", "wb") as output:
            process = subprocess.Popen(command, env=environment, cwd=self.folder, stdout=output, stderr=output)
        reason = "Error"
        is_told_to_stop = False
        while process.poll() is None:
            if limit and sum(map(resident_bytes, family(process.pid))) > limit:
                reason = "OOMKilled"
            if reason == "OOMKilled" or self.kill_at <= time.monotonic():
                for pid in family(process.pid):
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)
            elif self.deleted.is_set() and not is_told_to_stop:
                is_told_to_stop = True
                process.terminate()
            time.sleep(0.05)
        code = process.returncode if process.returncode >= 0 else 128 - process.returncode
        message = (self.folder / "output").read_text(errors="replace")[-2048:] if code else ""
        return {"reason": reason if code else "Completed", "exitCode": code, "message": message}

    def report(self, phase, **state):
        container = self.container
        status = {"name": container["name"], "image": container["image"], "state": state}
        request("PATCH", f"{self.path}/status", {"status": {"phase": phase, "containerStatuses": [status]}})


class Logs(http.server.BaseHTTPRequestHandler):
    """Answers /containerLogs/NAMESPACE/POD/CONTAINER, which the API server asks of a kubelet."""

    def do_GET(self):
        output = Path("pods", self.path.split("/")[3], "output")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(output.read_bytes() if output.exists() else b"")


def serve_logs():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.pem", "server.key")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", int(PORT)), Logs)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def main():
    serve_logs()
    status = {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": int(PORT)}},
    }
    request("POST", "/api/v1/nodes", {"metadata": {"name": NODE, "labels": LABELS}, "status": status})
    pods = {}
    while True:
        for line in request("GET", "/api/v1/pods?watch=true&resourceVersion=0"):
            event = json.loads(line)
            if event["type"] == "ERROR":
                break
            metadata = event["object"]["metadata"]
            if metadata["uid"] not in pods:
                with open("pods.jsonl", "a") as record:
                    print(json.dumps(event["object"]), file=record)
                pods[metadata["uid"]] = Pod(event["object"])
                pods[metadata["uid"]].start()
            if "deletionTimestamp" in metadata or event["type"] == "DELETED":
                pods[metadata["uid"]].delete(metadata.get("deletionGracePeriodSeconds", 0))


main()
