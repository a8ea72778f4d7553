"""What is said of a server that does not start. The messages are those in vLLM 0.35's source."""

import shlex
import sys

import pytest

from orchestrator.config.schema import ModelConfig, Serve
from orchestrator.servers.exit_cause import exit_cause, may_pass
from orchestrator.servers.process import ServerFailed, ServerProcess

ENGINE = "(EngineCore pid=7) ERROR 12-26 10:00:00 [core.py:1] "
FRAMES = ['  File "core.py", line 1, in run', "    raise ValueError("] * 300
ENDING = [
    *FRAMES,
    f"{ENGINE}Exception: WorkerProc initialization failed due to an exception in a background process. "
    "See stack trace for root cause.",
    *FRAMES,
    "(APIServer pid=5) RuntimeError: Engine core initialization failed. See root cause above. ",
    "UserWarning: resource_tracker: There appear to be 1 leaked shared_memory objects",
]
HARMLESS = "WARNING [import_utils.py:1] ModuleNotFoundError: No module named 'deep_gemm'"
OUT_OF_MEMORY = [
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.45 GiB.",
    "ValueError: No available memory for the cache blocks.",
    "ValueError: Free memory on device cuda:0 (3.1/79.2 GiB) on startup is less than desired GPU memory",
    "ValueError: To serve at least one request with the model's max seq len (32768), (6.0 GiB KV cache is "
    "needed, which is larger than the available KV cache memory (2.5 GiB).",
]


@pytest.mark.parametrize("cause", OUT_OF_MEMORY)
def test_running_out_of_memory_is_named_with_its_remedy(cause):
    said = exit_cause([HARMLESS, ENGINE + cause, f"{ENGINE}RuntimeError: NCCL error", *ENDING])
    assert said == f"it ran out of memory; raise serve.gpus or lower context: {cause}"
    assert not may_pass(said)


def test_any_other_cause_is_found_behind_the_lines_that_point_to_it():
    cause = "ValueError: Total number of attention heads (28) must be divisible by tensor parallel size (8)."
    assert exit_cause([HARMLESS, ENGINE + cause, *ENDING]) == cause


def test_an_error_that_the_server_lived_through_is_not_the_cause():
    assert exit_cause([OUT_OF_MEMORY[0], *["POST /v1/chat/completions 200"] * 50, "Killed"]) == "Killed"


@pytest.mark.parametrize(
    ("line", "passes"),
    [
        ("httpx.ReadTimeout: The read operation timed out", True),
        ("OSError: [Errno 98] Address already in use", True),
        ("HfHubHTTPError: 503 Server Error: Service Unavailable", True),
        ("GatedRepoError: 401 Client Error.", False),
        ("vllm serve: error: unrecognized arguments: --no-such-flag", False),
    ],
)
def test_only_a_fault_that_may_pass_earns_a_second_first_start(line, passes):
    assert may_pass(exit_cause([line])) is passes


def failure_of(serve, folder):
    server = ServerProcess(ModelConfig("a/model", serve=serve), {"HF_HUB_CACHE": str(folder)}, loopback=True)
    try:
        with pytest.raises(ServerFailed) as caught:
            server.start(str(folder))
    finally:
        server.stop()
    return str(caught.value)


def test_the_cause_is_read_from_a_real_process(tmp_path):
    (tmp_path / "log").write_text("\n".join([ENGINE + OUT_OF_MEMORY[0], *ENDING]))
    said = failure_of(Serve("sh -c 'cat log; exit 1'"), tmp_path)
    assert said.startswith("it exited with status 1: it ran out of memory") and "1.45 GiB" in said


def test_a_download_is_given_time_beyond_the_startup_timeout(tmp_path):
    command = shlex.join([sys.executable, "-c", "import time; time.sleep(0.7); print('downloaded')"])
    serve = Serve(command, startup_timeout=0.1, download_gb=1)
    assert failure_of(serve, tmp_path).endswith("downloaded")

    branch = tmp_path / "models--a--model/refs/main"
    branch.parent.mkdir(parents=True)
    branch.write_text("abc")
    assert failure_of(serve, tmp_path).endswith("serve.startup_timeout=0.1 s")
