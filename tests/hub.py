"""A stand-in for the Hugging Face Hub on loopback: enough of its API to create, upload and download."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import transformers.utils.hub
from huggingface_hub import constants

TOKEN = "hf_for_the_mock"
API = re.compile(r"/api/(?P<kind>model|space)s/(?P<id>[^/]+/[^/]+)(?:/(?P<action>\w+)/?(?P<revision>[^/]*).*)?")
FILE = re.compile(r"/(?P<id>[^/]+/[^/]+)/resolve/(?P<revision>[^/]+)/(?P<name>.+)")


@dataclass
class Repo:
    private: bool = False
    sdk: str | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    branches: dict[str, Repo] = field(default_factory=dict)

    def at(self, revision):
        """The files of a branch or commit."""
        return next((branch for name, branch in self.branches.items() if revision in (name, branch.commit)), self)

    @property
    def commit(self):
        return _digest(b"".join(name.encode() + content for name, content in sorted(self.files.items())))


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}  # by (kind, id)
        self.requests = []  # the paths of GET and HEAD requests
        self.has_paid_plan = True

    def add_folder(self, repo_id, folder, private=False, branch=None):
        """Add a model's repository. With a `branch` the files lie there, and main is empty."""
        repo = Repo(private, files={path.name: path.read_bytes() for path in Path(folder).iterdir()})
        self.repos["model", repo_id] = Repo(private, branches={branch: repo}) if branch else repo
        return repo


@contextmanager
def serving_hub(cache):
    """A running `Hub` that huggingface_hub and transformers talk to, with `cache` as their default cache."""
    with Hub() as server, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        patch.setattr(constants, "ENDPOINT", server.url)
        patch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        patch.setattr(constants, "HF_HUB_CACHE", str(cache))
        patch.setattr(constants, "HF_HUB_OFFLINE", False)
        patch.setattr(transformers.utils.hub, "_hf_api", None)
        try:
            yield server
        finally:
            server.shutdown()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        self.server.requests.append(path)
        route = API.fullmatch(path) or FILE.fullmatch(path)
        repo = route and self.server.repos.get((route.groupdict().get("kind", "model"), route["id"]))
        repo = repo and repo.at(route["revision"])
        if not repo or (repo.private and not self.signed_in):
            self.reply({}, 404, {"X-Error-Code": "RepoNotFound"})
        elif route.re is FILE:
            self.send_file(repo, route["name"])
        elif route["action"] == "tree":
            files = repo.files.items() if path.count("/") == 6 else ()
            self.reply(
                [{"type": "file", "path": name, "size": len(data), "oid": _digest(data)} for name, data in files]
            )
        else:
            siblings = [{"rfilename": name} for name in repo.files]
            self.reply({"id": route["id"], "sha": repo.commit, "private": repo.private, "siblings": siblings})

    def do_HEAD(self):
        self.do_GET()

    def do_POST(self):
        path, body = urlsplit(self.path).path, self.rfile.read(int(self.headers["Content-Length"]))
        route = API.fullmatch(path)
        if not self.signed_in:
            self.reply({}, 401)
        elif path == "/api/repos/create":
            self.create(json.loads(body))
        elif path == "/api/validate-yaml":
            self.reply({})
        elif route["action"] == "preupload":
            files = json.loads(body)["files"]
            self.reply({"files": [{**file, "uploadMode": "regular", "shouldIgnore": False} for file in files]})
        else:
            repo = self.server.repos[route["kind"], route["id"]]
            files = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
            repo.files |= {file["path"]: base64.b64decode(file["content"]) for file in files}
            self.reply(
                {"commitUrl": f"{self.server.url}/{route['id']}/commit/{repo.commit}", "commitOid": repo.commit}
            )

    @property
    def signed_in(self):
        return self.headers["Authorization"] == f"Bearer {TOKEN}"

    def create(self, request):
        kind, repo_id = request.get("type", "model"), f"{request['organization']}/{request['name']}"
        if kind == "space" and not self.server.has_paid_plan:
            self.reply({"error": "Payment required"}, 402)
            return
        status = 409 if (kind, repo_id) in self.server.repos else 200
        self.server.repos.setdefault((kind, repo_id), Repo(request.get("visibility") == "private", request.get("sdk")))
        self.reply({"url": f"{self.server.url}/{'spaces/' * (kind == 'space')}{repo_id}"}, status)

    def send_file(self, repo, name):
        if name in repo.files:
            self.reply(repo.files[name], 200, {"X-Repo-Commit": repo.commit, "ETag": _digest(repo.files[name])})
        else:
            self.reply({}, 404, {"X-Repo-Commit": repo.commit, "X-Error-Code": "EntryNotFound"})

    def reply(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def _digest(content):
    return hashlib.sha1(content).hexdigest()
