import asyncio

from suites.base import Embedder
from tests.suites.manual.support import play, suite_of


async def embed_by_meaning(texts):
    return [[float("Burglary" in text or "housebreaking" in text), 0.1] for text in texts]


def test_the_manual_is_embedded_inside_a_running_event_loop_too(tmp_path):
    cases = "input,answer\nhousebreaking,10\n"
    suite = suite_of(tmp_path, cases, embedder=Embedder("meaning", embed_by_meaning), top_k=1)

    async def in_a_notebook():
        suite.strategies()["rag"]()

    asyncio.run(in_a_notebook())
    assert play(suite, "rag", "<answer>10</answer>")[2]["opened"] == ["2.1"]
