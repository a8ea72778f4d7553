"""Runs a suite against a scripted or simulated model: one strategy alone, or the whole command."""

import asyncio
import json
import pickle
import random
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from providers.messages import Reply


def converse(suite, strategy, item, answer):
    """The generation and the prompt. Strategy and item first take the form in which they reach a worker."""
    prompts = []

    async def ask(request):
        prompts.append(request.messages[-1].content)
        reply = answer(request)
        return reply if isinstance(reply, Reply) else Reply(reply)

    run = pickle.loads(pickle.dumps(suite.strategies()[strategy]())).run
    stored = replace(item, data=json.loads(json.dumps(item.data, allow_nan=False)))
    return asyncio.run(run(stored, ask)), prompts[0]


def simulated_scores(suite, strategy, item, faults):
    rng = random.Random(f"{item.dataset} {item.item_id}")
    generation, _ = converse(suite, strategy, item, lambda request: suite.simulate(request, faults, rng))
    return suite.grade(item, generation)


def stepsweep(folder, *words):
    """Runs the installed command."""
    command = [str(Path(sys.executable).with_name("stepsweep")), *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300, check=False)


def scripted_sweep(folder, answer, *overrides):
    """Sweeps into `folder`/run against a server that replies to each prompt with `answer(prompt)`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            message = {"role": "assistant", "content": answer(request["messages"][-1]["content"])}
            body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        model = [
            "models=[endpoint]",
            f"models.endpoint.base_url=http://127.0.0.1:{server.server_port}/v1",
            "models.endpoint.model=scripted",
            "models.endpoint.limits.concurrency=4",
        ]
        result = stepsweep(folder, *overrides, *model, "out=run", "report=false")
        server.shutdown()
    assert result.returncode == 0, result.stderr


def exported(folder):
    result = stepsweep(folder, "export", "run", "rows.jsonl")
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in (folder / "rows.jsonl").read_text(encoding="utf-8").splitlines()]
