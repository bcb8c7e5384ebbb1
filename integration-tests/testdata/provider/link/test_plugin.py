"""The plugin guards its routes, and its listener tells Pitot of changes."""

import base64
import http.server
import json
import os
import queue
import threading
import time
import unittest
from unittest import mock

from airflow.listeners.listener import get_listener_manager
from airflow_provider_pitot import listener
from airflow_provider_pitot.plugin import PitotPlugin
from support import ON_3


class Plugin(unittest.TestCase):
    def test_the_routes_need_credentials_and_rights(self):
        admin, viewer, post_to = clients()
        self.assertEqual(post_to("changes", {}, json={}).status_code, 401)
        self.assertEqual(post_to("changes", viewer, json={}).status_code, 200)
        self.assertEqual(post_to("resume", viewer, json={}).status_code, 403)
        self.assertEqual(post_to("runs", admin, json={"padding": "x" * 2**21}).status_code, 200)
        self.assertEqual(post_to("runs", admin, data={"as": "form"}).status_code, 415)
        self.assertEqual(json.loads(post_to("stop", admin, json={}).text), {"detail": "body.since must be text"})

    def test_the_listener_coalesces_its_rings_and_never_waits_for_pitot(self):
        rings = queue.Queue()
        may_answer = threading.Event()

        class Pitot(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                rings.put((self.path, self.headers["Authorization"]))
                may_answer.wait()
                self.send_response_only(204)
                self.end_headers()

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Pitot)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        manager = get_listener_manager()
        for other in manager.pm.get_plugins() - {listener}:
            manager.pm.unregister(other)
        hooks = manager.hook
        listener.replace_bell()
        with mock.patch.dict(os.environ, AIRFLOW_CONN_PITOT_DEFAULT=f"http://:token@127.0.0.1:{server.server_port}"):
            hooks.on_dag_run_success(dag_run=None, msg="")
            self.assertEqual(rings.get(timeout=60), ("/api/v1/airflow/changed", "Bearer token"))
        thread = listener.bell.thread
        began = time.monotonic()
        for _ in range(100):
            hooks.on_dag_run_failed(dag_run=None, msg="")
        hooks.before_stopping(component=None)
        self.assertLess(time.monotonic() - began, 3)
        may_answer.set()
        thread.join(60)
        self.assertEqual(rings.qsize(), 1)
        listener.replace_bell()


def clients():
    """Returns the headers of an admin and of a viewer, and the way to post to a route."""
    if ON_3:
        from airflow.api_fastapi.app import init_auth_manager
        from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
        from fastapi.testclient import TestClient

        manager = init_auth_manager()
        tokens = [manager.generate_jwt(SimpleAuthManagerUser(username=role, role=role)) for role in ("admin", "viewer")]
        credentials = [f"Bearer {token}" for token in tokens]
        client = TestClient(PitotPlugin().fastapi_apps[0]["app"])
        prefix = ""
    else:
        from airflow.www.app import create_app
        from werkzeug.security import generate_password_hash

        app = create_app()
        users = app.appbuilder.sm
        with app.app_context():
            for role in ("Op", "Viewer"):
                hashed = generate_password_hash("password", "pbkdf2:sha256:1")
                users.add_user(role, role, role, f"{role}@example.com", users.find_role(role), hashed_password=hashed)
        credentials = [f"Basic {base64.b64encode(f'{role}:password'.encode()).decode()}" for role in ("Op", "Viewer")]
        client = app.test_client(use_cookies=False)
        prefix = "/pitot/v1"
    admin, viewer = ({"Authorization": one} for one in credentials)
    return admin, viewer, lambda route, headers, **body: client.post(f"{prefix}/{route}", headers=headers, **body)
