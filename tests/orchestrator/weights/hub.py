"""A small model hub on loopback, which the real client talks to."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_loopback"


def described(layers, heads, cache_heads, width, window, **others):
    """A config.json."""
    names = ("num_hidden_layers", "num_attention_heads", "num_key_value_heads", "hidden_size")
    sizes = dict(zip(names, (layers, heads, cache_heads, width), strict=True))
    return sizes | {"max_position_embeddings": window} | others


SMALL = described(36, 32, 8, 4096, 40_960)
LARGE = described(80, 64, 8, 8192, 131_072)


def files_of(config=SMALL, weights=b"weights"):
    """A number in place of the weights is a size that is only listed."""
    return {"config.json": json.dumps(config).encode(), "tokenizer.json": b"{}", "model.safetensors": weights}


@dataclass
class Hub:
    models: dict = field(default_factory=dict)  # each one's files
    gated: set = field(default_factory=set)
    broken: set = field(default_factory=set)  # the names of files that cannot be downloaded
    sent: list = field(default_factory=list)  # the files that were
    requests: int = 0
    url: str = ""

    def commit(self, name):
        return hashlib.sha1(repr([name, self.models[name]]).encode()).hexdigest()

    def answer(self, method, path, token):
        self.requests += 1
        found = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)/(revision|tree|resolve)/([^/]+)/?(.*)", path)
        if not found or found[1] not in self.models:
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        name, route, revision, file = found.groups()
        files, commit = self.models[name], self.commit(name)
        if revision not in ("main", commit):
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if route == "revision":
            return 200, {}, json.dumps({"id": name, "sha": commit}).encode()
        if route == "tree":
            sizes = {each: size if isinstance(size, int) else len(size) for each, size in files.items()}
            entries = [{"type": "file", "path": each, "size": sizes[each], "oid": "0"} for each in files]
            return 200, {}, json.dumps([*entries, {"type": "directory", "path": "onnx", "oid": "0"}]).encode()
        if name in self.gated and token != f"Bearer {TOKEN}":
            return 401, {"X-Error-Code": "GatedRepo"}, b""
        if method == "GET" and file in self.broken:
            return 400, {}, b""
        if method == "GET":
            self.sent.append(file)
        content = b"" if isinstance(files[file], int) else files[file]
        return 200, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(content).hexdigest()}, content


@contextmanager
def serving_hub(monkeypatch, cache):
    """The process and its children use it, with an empty cache and no GPU in sight."""
    hub = Hub()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = unquote(urlsplit(self.path).path)
            status, headers, body = hub.answer(self.command, path, self.headers["Authorization"])
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        hub.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HUB_CACHE", str(cache))
        monkeypatch.setenv("HF_TOKEN", "hf_nobody")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.setattr("orchestrator.weights.sizing.cards_here", lambda: None)
        try:
            yield hub
        finally:
            server.shutdown()
