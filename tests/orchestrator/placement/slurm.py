"""A real Slurm on the hosts of a test network: the controller on the hub, and a node on each other host."""

import os
import re

from tests.orchestrator.harness import wait_until
from tests.orchestrator.placement.network import HUB, address

CONFIG = """
ClusterName=test
SlurmctldHost=hub({hub})
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/controller.pid
SlurmctldLogFile={folder}/controller.log
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/%n.pid
SlurmdLogFile={folder}/%n.log
{nodes}
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
PartitionName=all Nodes=ALL Default=YES State=UP
PartitionName=urgent Nodes=ALL State=UP PriorityTier=2
"""


class Slurm:
    """Its daemons end with the network."""

    def __init__(self, net):
        self.net, self.folder = net, net.scratch / "slurm"
        names = {host: f"node{host}" if host != HUB else "hub" for host in range(len(net.names))}
        nodes = [f"NodeName={name} NodeAddr={address(host)} CPUs=1" for host, name in names.items()][1:]
        (self.folder / "tmp").mkdir(parents=True)
        config = CONFIG.format(hub=address(HUB), folder=self.folder, nodes="\n".join(nodes))
        (self.folder / "slurm.conf").write_text(config)
        # Nothing here uses cgroups. Naming a version keeps slurmd from looking for them.
        (self.folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        hosts = "".join(f"{address(host)} {name}\n" for host, name in names.items())
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost\n{hosts}")
        # A job must set Ray up by itself, as it would for a user.
        net.env = {name: value for name, value in net.env.items() if not name.startswith("RAY_")}
        net.env |= {"SLURM_CONF": f"{self.folder}/slurm.conf", "TMPDIR": f"{self.folder}/tmp"}

        self._start_munge()
        self._start(HUB, "hub", "slurmctld", "-D")
        for host, name in list(names.items())[1:]:
            self._start(host, name, "slurmd", "-D", "-N", name)
        wait_until(lambda: self.run("sinfo", "-hN", "-p", "all", "-o", "%t").split() == ["idle"] * len(nodes))

    def run(self, *command):
        return self.net.run(HUB, *command).stdout

    def submit(self, *arguments):
        return self.run("sbatch", "--parsable", f"--output={self.folder}/job-%j.out", *arguments).strip()

    def signal(self, job, name):
        self.run("scancel", "--batch", f"--signal={name}", job)

    def field(self, job, name):
        return re.search(rf"\b{name}=(\S+)", self.run("scontrol", "show", "job", job))[1]

    def is_over(self, job):
        return self.field(job, "JobState") not in ("PENDING", "RUNNING", "COMPLETING")

    def ending(self, job):
        """Waits until the job is over or requeued, and gives its state, exit status and restarts."""
        wait_until(lambda: self.field(job, "JobState") not in ("RUNNING", "COMPLETING"))
        return tuple(self.field(job, name) for name in ("JobState", "ExitCode", "Restarts"))

    def output(self, job):
        return (self.folder / f"job-{job}.out").read_text()

    def _start_munge(self):
        key = self.folder / "munge.key"
        key.touch(0o600)
        key.write_bytes(os.urandom(128))
        files = [f"--{name}-file={self.folder}/munge.{name}" for name in ("key", "pid", "seed", "log")]
        socket = self.folder / "munge.socket"
        self.net.spawn(HUB, "/usr/sbin/munged", "--foreground", "--force", f"--socket={socket}", *files)
        wait_until(socket.exists)

    def _start(self, host, name, daemon, *options):
        """Each host has its own name and temporary folder. The mounts last as long as the daemon."""
        (own := self.folder / f"tmp-{name}").mkdir()
        mounts = f"mount --bind {self.folder}/hosts /etc/hosts && mount --bind {own} {self.folder}/tmp"
        script = f'hostname {name} && {mounts} && exec "$@"'
        self.net.spawn(host, "unshare", "--uts", "sh", "-c", script, "sh", f"/usr/sbin/{daemon}", *options)
