"""Hosts in network namespaces of our own, joined by a bridge, with no route out."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.orchestrator.harness import COMMAND, start, wait_until

BIN = Path(sys.executable).parent
HUB = 0  # holds the bridge, the simulator and S3
S3_KEYS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "s3-sentinel-secret"}


def address(host):
    return f"10.77.0.{10 + host}"


class Network:
    def __init__(self, hosts, scratch):
        self.names = [f"stepsweep-{os.getpid()}-{host}" for host in range(hosts + 1)]
        self.scratch, self.started = scratch, []
        (scratch / "ray_bootstrap_config.yaml").write_text("{}")
        self.env = {
            "HOME": str(scratch),
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "RAY_health_check_period_ms": "1000",
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def build(self):
        hub = self.names[HUB]
        steps = [f"netns add {name}" for name in self.names]
        steps += [f"-n {name} link set lo up" for name in self.names]
        steps += [f"-n {hub} link add bridge0 type bridge", f"-n {hub} link set bridge0 up"]
        steps += [f"-n {hub} addr add {address(HUB)}/24 dev bridge0"]
        for host, name in list(enumerate(self.names))[1:]:
            steps += [
                f"-n {hub} link add port{host} type veth peer name eth0 netns {name}",
                f"-n {hub} link set port{host} master bridge0 up",
                f"-n {name} addr add {address(host)}/24 dev eth0",
                f"-n {name} link set eth0 up",
            ]
        for step in steps:
            subprocess.run(["ip", *step.split()], check=True)

    def on(self, host):
        return ["ip", "netns", "exec", self.names[host]]

    def run(self, host, *command, check=True):
        words = [*self.on(host), *map(str, command)]
        done = subprocess.run(
            words, env=self.env, cwd=self.scratch, capture_output=True, text=True, timeout=240
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def spawn(self, host, *command, env=None):
        words, quiet = [*self.on(host), *map(str, command)], subprocess.DEVNULL
        environment = self.env | (env or {})
        self.started.append(
            subprocess.Popen(words, env=environment, cwd=self.scratch, stdout=quiet, stderr=quiet)
        )

    def http(self, url, *options):
        return self.run(HUB, "curl", "-sf", "-m", "5", *options, url, check=False)

    def stepsweep(self, host, *arguments, cwd, env=None):
        return start(*arguments, cwd=cwd, env=self.env | (env or {}), command=[*self.on(host), COMMAND])

    def simulator(self, *settings):
        root = f"http://{address(HUB)}:8000"
        self.spawn(HUB, COMMAND, "simulate", "--host", address(HUB), *settings)
        wait_until(lambda: not self.http(f"{root}/health").returncode)
        return f"{root}/v1"

    def served(self):
        stats = json.loads(self.http(f"http://{address(HUB)}:8000/sim/stats").stdout)
        return sum(model["served"] for model in stats["models"].values())

    def ray_head(self, host, *options, dashboard=False):
        head = ["--head", "--port=6379", f"--include-dashboard={dashboard}", f"--temp-dir={self.scratch}/ray"]
        self.run(host, *self._ray_start(host), *head, *options)
        return f"{address(host)}:6379"

    def ray_node(self, host, head, *options, hiding=None):
        # `ip netns exec` gives each command its own mounts, so each node has its own disk for Ray's files.
        own = self.scratch / f"ray-{host}"
        own.mkdir(exist_ok=True)
        mounts = f"mount --bind {own} {self.scratch}/ray" + f" && mount -t tmpfs none {hiding}" * bool(hiding)
        start_ray = [*self._ray_start(host), f"--address={head}", *options]
        self.run(host, "sh", "-c", f'{mounts} && exec "$@"', "sh", *start_ray)

    def s3(self, weed):
        keys = {"accessKey": S3_KEYS["AWS_ACCESS_KEY_ID"], "secretKey": S3_KEYS["AWS_SECRET_ACCESS_KEY"]}
        identity = {"name": "tester", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (self.scratch / "s3.json").write_text(json.dumps({"identities": [identity]}))
        (self.scratch / "weed").mkdir()
        options = [
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=64",
            "-volume.max=20",
            "-volume.port=8081",
        ]
        self.spawn(
            HUB, weed, "server", f"-ip={address(HUB)}", "-dir=weed", "-s3", "-s3.config=s3.json", *options
        )
        endpoint = f"http://{address(HUB)}:8333"
        signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", ":".join(S3_KEYS.values()), "-X", "PUT"]
        wait_until(lambda: not self.http(f"{endpoint}/bucket", *signed).returncode)
        return S3_KEYS | {"AWS_ENDPOINT_URL": endpoint, "AWS_REGION": "us-east-1"}

    def processes(self, host):
        listing = subprocess.run(["ip", "netns", "pids", self.names[host]], capture_output=True, text=True)
        pids = [int(pid) for pid in listing.stdout.split()]
        assert os.getpid() not in pids, "the namespace is the machine's own, so nothing in it may be killed"
        return pids

    def titled(self, host, title):
        found = []
        for pid in self.processes(host):
            with suppress(OSError):
                found += [pid] * (title in Path(f"/proc/{pid}/cmdline").read_text())
        return found

    def kill(self, host):
        while pids := self.processes(host):
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def _ray_start(self, host):
        small = ["--num-cpus=1", "--object-store-memory=200000000"]
        return [BIN / "ray", "start", "--disable-usage-stats", f"--node-ip-address={address(host)}", *small]


@contextmanager
def network(hosts):
    # Short, because Ray's sockets live under it.
    made = Network(hosts, Path(tempfile.mkdtemp(dir="/tmp")))
    try:
        made.build()
        yield made
    finally:
        for host, name in enumerate(made.names):
            made.kill(host)
            subprocess.run(["ip", "netns", "delete", name], check=False)
        for process in made.started:
            process.wait()
        shutil.rmtree(made.scratch, ignore_errors=True)
