"""Starts or joins Ray. The Ray that we start talks only to loopback."""

import logging
import os
import secrets
import shutil
import signal
import site
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from orchestrator.config.schema import RayConfig
from suites.errors import InputError

# Ray reads these as it is imported, so nothing imports it before `ray_session` is entered.
_ALWAYS = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
_EMBEDDED = {
    # Otherwise it learns its address by way of a public DNS server's, and listens on the network.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_enable_timeline": "0",
    "RAY_prestart_worker_first_driver": "0",
}
_JOINING = {"RAY_py_gcs_connect_timeout_s": "5", "RAY_gcs_rpc_server_reconnect_timeout_s": "20"}
_OBJECT_STORE_BYTES = 2**30
# A Unix socket's path holds 107 bytes, and Ray adds about 70.
_LONGEST_TEMP_DIR = 16


def names_cluster(config: RayConfig) -> bool:
    """Whether the user has said where Ray is, or has started it in this process."""
    return bool(_address(config)) or ("ray" in sys.modules and sys.modules["ray"].is_initialized())


@contextmanager
def ray_session(config: RayConfig, user_module: str) -> Iterator[bool]:
    """Keeps Ray up for a block, and gives whether it is a Ray of our own."""
    address = _address(config)
    if address and address.startswith(("ray://", "http")):
        raise InputError(
            "ray.address takes auto or HOST:PORT. From outside the cluster, use `ray job submit`."
        )
    with ExitStack() as stack:
        stack.enter_context(_environment(_ALWAYS | (_JOINING if address else _EMBEDDED)))
        imported_before = "ray" in sys.modules
        import ray

        _ship_by_value(user_module)
        if ray.is_initialized():
            yield False
            return
        if imported_before and not address:
            # The user's script imported Ray first. Only these private names can still keep it on loopback.
            ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
            ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
        short = tempfile.gettempdir() if len(tempfile.gettempdir()) <= _LONGEST_TEMP_DIR else "/tmp"
        scratch = Path(tempfile.mkdtemp(prefix="stepsweep-", dir=short))
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        _forget_token(ray)
        stack.callback(_forget_token, ray)
        stack.callback(ray.shutdown)
        # Ray puts the current folder on its workers' import path, and takes SIGTERM for itself.
        with chdir(scratch if not address else "/"), _keeping_sigterm():
            if address:
                _join(ray, address)
            else:
                _embed(ray, scratch, config.gpus)
        yield not address


def _address(config: RayConfig) -> str | None:
    # `ray job submit` says where its cluster is through these two.
    return config.address or (os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR") and os.environ.get("RAY_ADDRESS"))


def _embed(ray: Any, scratch: Path, gpus: int | None) -> None:
    # With this file in its home, Ray does not ask cloud metadata services what it runs on.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    # Ray would make the token itself, and announce it on the user's terminal.
    token = scratch / ".ray" / "auth_token"
    token.parent.mkdir(0o700)
    token.touch(0o600)
    token.write_text(secrets.token_hex(32))
    private = {"HOME": str(scratch), "RAY_TMPDIR": str(scratch), "PYTHONUSERBASE": site.getuserbase()}
    with _environment(private), _blocking_stop_signals():
        ray.init(
            address="local",
            num_gpus=gpus,
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            log_to_driver=False,
            logging_level=logging.ERROR,
        )
    # Its processes now block SIGTERM, so at shutdown Ray would wait in vain for each to obey it.
    node = ray._private.worker._global_node
    kill_all = node.kill_all_processes

    def kill_at_once(**options: Any) -> None:
        # A raylet that is killed leaves its agents behind for a minute.
        raylets = [each.process.pid for each in node.all_processes.get("raylet", ())]
        agents = [child for child in psutil.Process().children(recursive=True) if _parent(child) in raylets]
        kill_all(**options | {"allow_graceful": False})
        for agent in agents:
            with suppress(psutil.Error):
                agent.kill()

    node.kill_all_processes = kill_at_once


def _parent(process: psutil.Process) -> int | None:
    with suppress(psutil.Error):
        return process.ppid()
    return None


def _forget_token(ray: Any) -> None:
    """Ray keeps its first token for the life of the process, and has no public way to drop it."""
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()


def _join(ray: Any, address: str) -> None:
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"Cannot join Ray at ray.address={address}: {str(error).splitlines()[0]}") from None


def _ship_by_value(module: str) -> None:
    """A user's suite may live only in the driver's folder, so its code travels with it."""
    from ray import cloudpickle

    if not module.startswith(("suites.", "orchestrator.")):
        cloudpickle.register_pickle_by_value(sys.modules[module.partition(".")[0]])


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _blocking_stop_signals() -> Iterator[None]:
    """Ray's processes inherit the block. A terminal and Slurm signal them too, and they must outlive that."""
    numbers = {signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
