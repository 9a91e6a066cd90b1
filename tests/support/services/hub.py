"""A Hugging Face hub on loopback, whose branches move."""

import hashlib
import json
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, unquote, urlsplit

API = re.compile(r"/api/(models|datasets)/([^/]+/[^/]+)(?:/(revision|tree|paths-info)/([^/]+)/?(.*))?")
FILE = re.compile(r"/(?:(datasets)/)?([^/]+/[^/]+)/(resolve)/([^/]+)/(.*)")


def _sha1(content):
    return hashlib.sha1(content).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.paths.append(path := urlsplit(self.path).path)
        if self.command == "GET":
            self.server.downloads.append(path)
        status, headers, content = self.server.answer(path, parse_qs(body.decode()).get("paths"))
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content * (self.command != "HEAD"))

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.paths = f"http://127.0.0.1:{self.server_port}", []
        self.downloads, self._repositories = [], {}
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def push(self, name, folder, kind="models", branch="main"):
        """Makes a commit of a folder's files, and returns it."""
        files = {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}
        commit = _sha1(repr(sorted(files.items())).encode())
        self._repositories.setdefault((kind, name), {}).update(dict.fromkeys([branch, commit], (commit, files)))
        return commit

    def stop(self):
        self.shutdown()
        self.server_close()

    def answer(self, path, wanted):
        found = API.fullmatch(path) or FILE.fullmatch(path)
        if not found or not (revisions := self._repositories.get((found[1] or "models", found[2]))):
            return 404, {"X-Error-Code": "RepoNotFound"}, {}
        if (revision := unquote(found[4] or "main")) not in revisions:
            return 404, {"X-Error-Code": "RevisionNotFound"}, {}
        (commit, files), name = revisions[revision], unquote(found[5] or "")
        if found[3] in (None, "revision"):
            return 200, {}, {"id": found[2], "sha": commit, "siblings": [{"rfilename": file} for file in files]}
        if found[3] == "resolve" and name in files:
            return 200, {"X-Repo-Commit": commit, "ETag": _sha1(files[name])}, files[name]
        if name:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, {}
        listed = {file: content for file, content in files.items() if not wanted or file in wanted}
        return 200, {}, [{"type": "file", "path": n, "size": len(c), "oid": _sha1(c)} for n, c in listed.items()]


@contextmanager
def local_hub(monkeypatch, home):
    """For this process, whose libraries have read their variables already, and for those that it starts."""
    import datasets.config
    import huggingface_hub
    import transformers.utils.hub

    hub, constants = Hub(), huggingface_hub.constants
    variables = {"HF_ENDPOINT": hub.url, "HF_HOME": home, "HF_HUB_CACHE": home / "hub", "HF_HUB_OFFLINE": 0}
    for name, value in (variables | {"HF_UPDATE_DOWNLOAD_COUNTS": 0}).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.delenv("HF_TOKEN", raising=False)
    template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
    patches = {
        constants: {"ENDPOINT": hub.url, "HUGGINGFACE_CO_URL_TEMPLATE": template, "HF_HUB_OFFLINE": False}
        | {"HF_HUB_CACHE": str(home / "hub"), "HF_HUB_DISABLE_IMPLICIT_TOKEN": True},
        huggingface_hub.utils._http: {"time": SimpleNamespace(**vars(time) | {"sleep": lambda seconds: None})},
        transformers.utils.hub: {"_hf_api": None},
        huggingface_hub.hf_api.api: {"endpoint": hub.url},
        datasets.config: {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": False, "HF_DATASETS_CACHE": home / "datasets"}
        | {"DOWNLOADED_DATASETS_PATH": home / "downloads"}
        | {"HF_UPDATE_DOWNLOAD_COUNTS": False, "USE_PARQUET_EXPORT": False},  # these two ask other hosts
    }
    for owner, values in patches.items():
        for name, value in values.items():
            monkeypatch.setattr(owner, name, value)
    try:
        yield hub
    finally:
        hub.stop()
