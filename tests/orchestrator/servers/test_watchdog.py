"""The process that guards a managed server."""

import os
import signal
import subprocess
import sys

from orchestrator.servers import watchdog


def test_a_schedulers_warning_ends_neither_the_server_nor_its_guard():
    command = [sys.executable, "-I", watchdog.__file__, "sh", "-c", "echo $$ $PPID; exec sleep 60"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as guard:
        for pid in map(int, guard.stdout.readline().split()):
            os.kill(pid, signal.SIGUSR1)
            os.kill(pid, signal.SIGUSR2)
        assert guard.communicate()[0].strip() == f"{watchdog.EXIT_MARK} {-signal.SIGTERM}"
