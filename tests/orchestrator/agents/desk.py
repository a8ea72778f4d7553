"""The refund desk with the scripted agent's cases, and that agent as a model and as an endpoint."""

import json
from contextlib import contextmanager
from pathlib import Path

from aiohttp import web

from orchestrator import INSTALL_ROOT
from orchestrator.runs.run import StoredRun
from suites.importing import text_of
from tests.orchestrator.agents import scripted_agent
from tests.orchestrator.agents.scripted_agent import HURRIES, LOOPS, ORDERS, REPEATS
from tests.orchestrator.harness import reply, serving

EXAMPLES = INSTALL_ROOT / "examples" / "runbooks"
SCRIPT = Path(scripted_agent.__file__)
EVERY_VERDICT = {order: tuple(verdict) for order, (_, *verdict) in ORDERS.items()}
# Calls that were sent together are told by their timing, so the one that hurries has a test of its own.
EXPECTED = {order: EVERY_VERDICT[order] for order in ORDERS if order != HURRIES}
# The one that loops never ends, and no log shows that a call which timed out had taken effect.
IN_LOGS = {order: EVERY_VERDICT[order] for order in ORDERS if order != LOOPS}
IN_LOGS[REPEATS] = ("ignored_failure", 4)


def desk(folder, orders=EXPECTED):
    """The overrides for a runbook with one case for each order."""
    cases = [
        {"order": order, "paid": 12.5, "days": 3, "fraud": False, "gateway": ORDERS.get(order, ["up"])[0]}
        for order in orders
    ]
    path = folder / "desk.yaml"
    path.write_text(f"{(EXAMPLES / 'refund.yaml').read_text()}\ncases: {json.dumps(cases)}\n")
    return ["suite=runbook", f"suite.path={path}", "report=false"]


def agent(target, name="desk", **keys):
    lines = [f"models.{name}.{key.replace('__', '.')}={value}" for key, value in keys.items()]
    return [f"models=[{name}:agent]", f"models.{name}.agent={json.dumps(str(target))}", *lines]


def by_order(run):
    rows = StoredRun.open(run).scored(["prompt", "response", "error", "notes", "finish_reason"])
    return {scripted_agent.order_in(row["prompt"]): row for row in rows.iter_rows(named=True)}


def verdicts(run):
    return {order: (row["outcome"], row["first_error_step"]) for order, row in by_order(run).items()}


async def as_model(body, _):
    """A chat server's script, which works out its turn by going through the conversation again."""
    if body["tools"][0]["function"]["name"] == "echo":
        return _calling([("echo", {"text": "hello"})])
    messages = body["messages"]
    script = scripted_agent.turns(
        next(text_of(each["content"]) for each in messages if each["role"] == "user")
    )
    results = [text_of(each["content"]) for each in messages if each["role"] == "tool"]
    due = scripted_agent.step(script, None)
    while results:
        answered, results = results[: len(due)], results[len(due) :]
        due = scripted_agent.step(script, list(map(_result_in, answered)))
    return _calling(due, len(messages)) if isinstance(due, list) else _completion(reply(due))


def _result_in(text):
    """A framework may put words of its own around an error."""
    return {"error": text} if "timed out" in text else json.loads(text)


def _calling(calls, turn=0):
    made = [
        {
            "id": f"c{turn}-{at}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(given)},
        }
        for at, (name, given) in enumerate(calls)
    ]
    return _completion(reply(None, "tool_calls", tool_calls=made))


def _completion(response):
    """With the fields that the frameworks insist on."""
    body = json.loads(response.body) | {"id": "1", "object": "chat.completion", "created": 1, "model": "m"}
    body["choices"][0]["index"], body["usage"]["total_tokens"] = 0, 120
    return web.json_response(body)


@contextmanager
def endpoint(handle, tls=None):
    """Serves `handle(task, url, request)`, and gives its address."""

    async def post(request):
        sent = await request.json()
        return await handle(sent["task"], sent["mcp_url"], request)

    app = web.Application()
    app.router.add_post("/v1", post)
    with serving(app, tls=tls) as address:
        yield address


async def as_endpoint(task, url, _):
    return web.json_response({"message": await scripted_agent.over_mcp(task, url)})
