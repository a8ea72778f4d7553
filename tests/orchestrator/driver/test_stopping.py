"""Signals as terminals and Slurm send them, and a lease that is taken away."""

import asyncio
import fcntl
import json
import os
import pty
import signal
import subprocess
import termios
import time

import psutil
import pytest

from orchestrator.driver.signals import Interruption, catching_interrupts
from orchestrator.store.folder import Folder
from orchestrator.store.lease import LEASE_FILE, LeaseLost, hold_lease
from tests.orchestrator.harness import (
    COMMAND,
    PATIENCE_S,
    alive,
    family,
    finish,
    generations,
    grid,
    models,
    on_both_placements,
    scripted,
    start,
    wait_until,
)


@pytest.fixture
def server():
    """It answers nothing until `released` is set."""

    async def held(*_):
        while not server.released:
            await asyncio.sleep(0.02)

    with scripted(held) as server:
        server.released = False
        server.command = [*models(server, "m", limits__concurrency=4), *grid(20), "out=run"]
        yield server


@on_both_placements
def test_sigterm_and_warnings_to_every_process_let_the_requests_in_flight_land(tmp_path, server, placement):
    sweep = start(*server.command, *placement, "stop_timeout=120", cwd=tmp_path)
    wait_until(lambda: len(server.bodies) == 4, sweep)
    children = family(sweep)
    for process in [sweep, *children]:
        process.send_signal(signal.SIGTERM)
    while "waiting up to 120 s for 4 requests in flight" not in sweep.stdout.readline():
        assert sweep.poll() is None
    time.sleep(0.5)
    for process in filter(alive, [psutil.Process(sweep.pid), *children]):
        process.send_signal(signal.SIGUSR1)
        process.send_signal(signal.SIGUSR2)
    time.sleep(0.5)
    server.released = True
    finish(sweep, 130)
    assert generations(tmp_path / "run")["status"].to_list() == ["ok"] * 4
    assert len(server.bodies) == 4
    wait_until(lambda: not any(map(alive, children)))


@on_both_placements
def test_a_terminal_that_closes_lets_the_requests_in_flight_land(tmp_path, server, placement):
    def take_the_terminal():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests themselves may run under nohup
        fcntl.ioctl(0, termios.TIOCSCTTY)

    ours, theirs = pty.openpty()
    sweep = subprocess.Popen(
        [COMMAND, *server.command, *placement, "stop_timeout=120"],
        cwd=tmp_path,
        env=os.environ | {"TERM": "xterm"},
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
        preexec_fn=take_the_terminal,
    )
    os.close(theirs)
    wait_until(lambda: os.read(ours, 2**16) and len(server.bodies) == 4, sweep)
    os.close(ours)
    time.sleep(0.5)
    os.killpg(sweep.pid, signal.SIGHUP)  # as the shell then does
    time.sleep(2)
    server.released = True
    assert sweep.wait(PATIENCE_S) == 130
    assert generations(tmp_path / "run")["status"].to_list() == ["ok"] * 4
    assert len(server.bodies) == 4


@on_both_placements
def test_a_sweep_whose_lease_was_taken_stops_and_leaves_the_lease_alone(tmp_path, server, placement):
    sweep = start(*server.command, *placement, cwd=tmp_path)
    wait_until(lambda: len(server.bodies) == 4, sweep)
    taken = take_lease(Folder.at(tmp_path / "run"))
    assert "Another sweep has taken over" in finish(sweep, 1)
    assert (tmp_path / "run" / LEASE_FILE).read_bytes() == taken
    assert len(server.bodies) == 4


def take_lease(folder):
    lease = {"token": "t", "host": "elsewhere", "pid": 1, "process_started": 0, "renewed": time.time()}
    folder.write(LEASE_FILE, json.dumps(lease).encode())
    return folder.read(LEASE_FILE)


def test_a_lease_that_was_taken_is_not_taken_back(tmp_path):
    folder = Folder.at(tmp_path)
    with hold_lease(folder) as lease:
        taken = take_lease(folder)
        lease.renew()
        assert lease.seconds_left == 0
        with pytest.raises(LeaseLost):
            lease.check()
    assert folder.read(LEASE_FILE) == taken


def test_only_a_deliberate_second_signal_stops_at_once():
    interruption = Interruption()
    interruption.on_signal(signal.SIGINT, None)
    interruption.on_signal(signal.SIGINT, None)  # passed on by a wrapper
    assert (interruption.is_set(), interruption.unattended) == (True, False)
    interruption.came_at -= 1
    interruption.on_signal(signal.SIGHUP, None)
    assert interruption.unattended
    with pytest.raises(KeyboardInterrupt):
        interruption.on_signal(signal.SIGTERM, None)


def test_a_sweep_under_nohup_ignores_a_hangup():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with catching_interrupts() as interruption:
            signal.raise_signal(signal.SIGHUP)
    finally:
        signal.signal(signal.SIGHUP, before)
    assert not interruption.is_set()


@pytest.mark.parametrize("warning", [signal.SIGUSR1, signal.SIGUSR2])
def test_a_schedulers_warning_is_a_gentle_stop_unless_the_calling_program_handles_it(warning):
    heard = []
    before = signal.signal(warning, signal.SIG_DFL)
    try:
        with catching_interrupts() as interruption:
            signal.raise_signal(warning)
        assert interruption.is_set() and interruption.unattended
        signal.signal(warning, lambda number, _: heard.append(number))
        with catching_interrupts() as interruption:
            signal.raise_signal(warning)
        assert heard == [warning] and not interruption.is_set()
    finally:
        signal.signal(warning, before)
