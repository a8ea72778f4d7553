from collections import Counter

import pytest

from orchestrator.config.schema import Price
from orchestrator.dispatcher.messages import WorkerUpdate
from orchestrator.planning.tokens import fitted_cap, prompt_size
from providers.failures import AnnouncedLimits, Failure
from providers.messages import Request
from providers.rate_headers import announced_limits
from tests.orchestrator.dispatcher.world import (
    CAP,
    INPUT,
    OUTPUT,
    Bucket,
    SlidingWindow,
    World,
    healthy,
    model,
    use_and_refusals,
)


@pytest.mark.parametrize("server", [Bucket(100, 0.1, 1), SlidingWindow(100, 1, True)])
def test_a_stated_cap_is_used_and_not_passed(server):
    use, refused = use_and_refusals(World([model(rpm=6000)], server, workers=3).run(30), 3000)
    assert use >= 0.97
    assert refused == 0


@pytest.mark.parametrize(
    "server", [Bucket(100), Bucket(100, 1, 1), Bucket(100, 0.1), Bucket(20, 1, 1), SlidingWindow(100)]
)
def test_an_unstated_cap_is_found_and_followed(server):
    world = World([model()], server)
    for _ in ("at first", "after it halves"):
        use, refused = use_and_refusals(world.run(60), 60 * server.rate)
        assert use >= 0.9
        assert refused < 0.05
        server.rate /= 2


def test_the_pace_rises_again_when_the_cap_does():
    server = Bucket(20)
    world = World([model()], server)
    world.run(60)
    server.rate = 200
    world.run(60)
    assert use_and_refusals(world.run(10), 2000)[0] > 0.9


def test_rate_headers_stand_in_for_a_limit_that_was_not_given():
    world = World([model(), model(rpm=600)])
    world.reports["0"] = WorkerUpdate(announced=dict.fromkeys((0, 1), AnnouncedLimits(rpm=1200)))
    sent = Counter(index for _, index, *_ in world.run(10))
    assert sent == {0: pytest.approx(200, abs=4), 1: pytest.approx(100, abs=3)}


@pytest.mark.parametrize(("counts", "each"), [("used", INPUT + OUTPUT), ("cap", INPUT + CAP)])
def test_tokens_a_minute(counts, each):
    sent = World([model(tpm=600_000, tpm_counts=counts)]).run(60)
    assert 0.97 <= len(sent) * each / 600_000 <= 1


def test_retry_after_pauses_every_worker():
    world = World([model()], workers=3)
    world.run(3)
    refusals = [(Failure.THROTTLED, 2.0)]
    world.server = lambda *_: refusals.pop() if refusals else (None, None)
    times = [at for at, *_ in world.run(4)]
    assert not [at for at in times if times[0] + 0.15 < at < times[0] + 2]
    assert times[-1] > times[0] + 2


def test_the_window_is_shared_by_workers_and_stays_full_to_the_end():
    world = World([model(concurrency=10)], jobs=100, workers=3, latency=1.0)
    sent = world.run(12.5)
    assert world.peak == 10
    assert len(world.done) == len(sent) == 100
    assert world.progress_by_model()[0].finished


def test_a_pool_shares_its_pace_evenly():
    sent = World([model(rpm=600), model(), model()], pools=["key"] * 3).run(30)
    assert Counter(index for _, index, *_ in sent) == dict.fromkeys(range(3), pytest.approx(99, abs=3))


def test_a_slow_model_does_not_take_its_pools_whole_window():
    world = World([model(concurrency=8), model(concurrency=8)], pools=["key"] * 2, latency=[100, 0.1])
    sent = Counter(index for _, index, *_ in world.run(20))
    assert world.peak == 8
    assert sent[1] > 400


def test_timeouts_shrink_the_window_to_what_the_server_can_bear():
    world = World([model()], latency=0.5)
    world.server = lambda *_: (Failure.TIMEOUT if world.in_flight >= 8 else None, None)
    world.run(20)
    use, refused = use_and_refusals(world.run(20), 20 * 8 / 0.5)
    assert use > 0.8
    assert refused < 0.15


@pytest.mark.parametrize("failure", [Failure.UNREACHABLE, Failure.SERVER_ERROR])
def test_an_outage_is_probed_and_the_sweep_goes_on_after_it(failure):
    world = World([model()], latency=2)
    world.run(5)
    world.server = lambda *_: (failure, None)
    assert len(world.run(120)) < 64 + 40
    assert world.progress_by_model()[0].state == "down, probing"
    world.server = healthy
    assert len(world.run(20)) > 200


def test_an_outage_that_lasts_stops_the_model():
    world = World([model(outage_timeout=30)])
    world.run(2)
    world.server = lambda *_: (Failure.UNREACHABLE, None)
    world.run(25)
    assert world.progress_by_model()[0].stopped is None
    world.run(15)
    assert "no success in" in world.progress_by_model()[0].stopped


def test_a_wrong_address_stops_only_its_own_model_within_seconds():
    world = World([model("http://wrong"), model()])
    world.server = lambda _, address: (Failure.UNREACHABLE if "wrong" in address else None, None)
    world.run(5)
    assert [bool(progress.stopped) for progress in world.progress_by_model()] == [True, False]


def test_a_model_that_refuses_everything_is_not_sent_its_whole_queue():
    world = World([model()], lambda *_: (Failure.REJECTED, None))
    assert len(world.run(10)) < 120
    assert "no request succeeded" in world.progress_by_model()[0].stopped


def test_quick_refusals_do_not_stop_a_model_whose_successes_are_slow():
    world = World([model()], latency=30)
    world.server = lambda *_: (Failure.REJECTED if len(world.sent) % 10 else None, None)
    world.run(70)
    assert world.progress_by_model()[0].stopped is None
    assert world.progress_by_model()[0].ok > 64


def test_replicas_share_the_work_and_cover_for_each_other():
    world = World([model(("http://a", "http://b"), concurrency=64)])
    shares = Counter(address for *_, address, _ in world.run(5))
    assert shares["http://a"] == pytest.approx(shares["http://b"], rel=0.1)
    world.server = lambda _, address: (Failure.UNREACHABLE if address == "http://b" else None, None)
    served = [failure is None for *_, failure in world.run(5)]
    assert sum(served) > 0.9 * shares.total()
    assert served.count(False) < 50


def test_a_lost_workers_jobs_go_to_the_others():
    world = World([model(concurrency=8)], jobs=200)
    world.run(1)
    world.kill("0")
    world.run(10)
    assert {job for _, job in world.done} == set(range(200))
    assert world.progress_by_model()[0].finished


def test_the_budget_holds_the_worst_case_and_its_record_runs_ahead():
    price = Price(input=10, output=100)
    world = World([model(price=price), model(price=price), model()], budget=5.0, jobs=2000)
    while not all(progress.finished for progress in world.progress_by_model()):
        world.run(0.02)
        billed = sum(index < 2 for _, index, *_ in world.sent) * price.of(INPUT, OUTPUT)
        assert billed <= 5
        assert not billed or world.records[-1].total >= billed - 1e-9
    assert billed > 5 - price.of(2 * INPUT, CAP)
    assert [bool(progress.stopped) for progress in world.progress_by_model()] == [True, True, False]
    world.dispatcher.end_round()
    assert world.records[-1].total == pytest.approx(billed)


def test_a_reply_that_was_cut_counts_against_the_budget():
    price = Price(input=0, output=1000)
    world = World([model(price=price)], lambda *_: (Failure.BROKEN_REPLY, None), budget=5.0)
    assert len(world.run(20)) == 5
    assert world.budget.spent.unconfirmed == pytest.approx(5)


def test_the_cap_leaves_room_for_a_prompt_whose_every_digit_is_a_token():
    prompt = "".join(f"Step {n}: S{n + 2} = S{n + 1} * S{n}\n" for n in range(10, 96))
    size = prompt_size(Request.of(prompt))
    assert 29_000 < fitted_cap(32_000, 32_768, size.likely) < 32_768 - 17 * 86
    assert fitted_cap(100, 32_768, size.likely) == 100


@pytest.mark.parametrize("failure", [Failure.THROTTLED, Failure.OVERLOADED])
def test_a_wait_that_would_pass_the_outage_timeout_stops_the_model_with_the_servers_words(failure):
    world = World([model()], lambda *_: (failure, 7200.0))
    world.run(1)
    assert f"it said {failure} (the server asks for a wait of 7200 s" in world.progress_by_model()[0].stopped


def test_shorter_waits_show_their_cause_and_add_up_to_the_outage_timeout():
    world = World([model(outage_timeout=50)], lambda *_: (Failure.THROTTLED, 20.0))
    world.run(30)
    assert world.progress_by_model()[0].state == "paused by the server: it said throttled"
    world.run(20)
    assert "limits.outage_timeout=50" in world.progress_by_model()[0].stopped


@pytest.mark.parametrize(
    "refusal", [(Failure.THROTTLED, 60.0), (Failure.THROTTLED, None), (Failure.OVERLOADED, None)]
)
def test_one_models_refusals_do_not_slow_another_on_its_key(refusal):
    world = World([model("http://a", concurrency=10), model("http://b")], pools=["key"] * 2, latency=0.5)
    world.server = lambda _, address: refusal if address == "http://a" else (None, None)
    world.run(2)
    alone = 10 * 10 / 0.55
    assert Counter(index for _, index, *_ in world.run(10))[1] > (0.9 if refusal[1] else 0.45) * alone


def test_each_model_on_a_key_keeps_its_own_announced_limit():
    world = World([model("http://a"), model("http://b")], pools=["key"] * 2)
    world.reports["0"] = WorkerUpdate(announced={0: AnnouncedLimits(rpm=3000), 1: AnnouncedLimits(rpm=120)})
    sent = Counter(index for _, index, *_ in world.run(10))
    assert sent == {0: pytest.approx(495, abs=15), 1: pytest.approx(20, abs=1)}


def test_a_given_limit_is_shared_by_different_models_on_a_key():
    sent = World([model("http://a", rpm=1200), model("http://b")], pools=["key"] * 2).run(10)
    assert Counter(index for _, index, *_ in sent) == dict.fromkeys(range(2), pytest.approx(99, abs=6))


@pytest.mark.parametrize(("limits", "each"), [((60_000, 600_000), INPUT), ((600_000, 60_000), OUTPUT)])
def test_input_and_output_tokens_are_limited_apart(limits, each):
    names = [f"anthropic-ratelimit-{kind}tokens-limit" for kind in ("input-", "output-", "")]
    headers = dict(zip(names, map(str, (*limits, sum(limits))), strict=True))
    world = World([model()])
    world.reports["0"] = WorkerUpdate(announced={0: announced_limits(headers, "host")})
    assert 0.95 <= len(world.run(30)) * each / 30_000 <= 1


def test_a_model_that_was_only_refused_stops_when_the_worker_with_its_last_request_dies():
    world = World([model()], workers=1, latency=1000)
    world.server = lambda *_: (Failure.REJECTED if world.sent else None, None)
    world.run(10)
    assert world.progress_by_model()[0].stopped is None
    world.kill("0")
    assert "no request succeeded" in world.progress_by_model()[0].stopped


def test_nothing_is_sent_once_the_lease_may_have_run_out():
    world = World([model()])
    world.dispatcher.progress_by_model(2, lease_s=-1)
    assert not world.run(1)
    world.dispatcher.progress_by_model(2, lease_s=60)
    assert world.run(1)
