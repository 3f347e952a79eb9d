"""The examples under torchrun, on CPUs. Each agent stands for a node."""

import contextlib
import importlib.util
import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.long

EXAMPLES = Path(__file__).parents[2] / "examples/pytorch"
LIMIT = 600
ROUNDING = 2e-5
PLACE = re.compile(r":(\d+) trace: rank (\d+) of (\d+) is on node (\d+) of (\d+)")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Job:
    def __init__(self, folder, nodes, ranks_per_node, command, restarts=0, **variables):
        folder.mkdir()
        self.log, self.wefts_log = folder / "log", folder / "weft.log"
        self.wefts_log.touch()
        self.nodes, self.ranks_per_node = nodes, ranks_per_node
        self.deadline = time.monotonic() + LIMIT
        torchrun = [
            *(sys.executable, "-m", "torch.distributed.run", f"--log-dir={folder}", f"--max-restarts={restarts}"),
            *(f"--nnodes={nodes}", f"--nproc-per-node={ranks_per_node}", "--local-addr=127.0.0.1"),
            *("--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{free_port()}"),
        ]
        environment = {**os.environ, "CUDA_VISIBLE_DEVICES": "", **variables}
        environment |= {"WEFT_DEBUG": "trace", "WEFT_DEBUG_FILE": str(self.wefts_log)}
        with self.log.open("a") as log:
            self.agents = [
                subprocess.Popen(
                    [*torchrun, f"--rdzv-conf=is_host={node == 0}", EXAMPLES / command[0], *command[1:]],
                    env={**environment, "WEFT_HOSTID": f"node{node}"},
                    stdout=log,
                    stderr=log,
                )
                for node in range(nodes)
            ]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for agent in self.agents:
            agent.terminate()  # upon which it ends its workers
        for agent in self.agents:
            with contextlib.suppress(subprocess.TimeoutExpired):
                agent.wait(60)
            agent.kill()
        print(self.output())  # which pytest shows if the test fails

    def output(self):
        return self.log.read_text(errors="replace")

    def wait_until(self, is_reached):
        while True:
            codes = [agent.poll() for agent in self.agents]
            if is_reached():
                return
            assert not any(codes) and None in codes, f"the agents ended with {codes}"
            assert time.monotonic() < self.deadline, "the job hangs"
            time.sleep(0.02)

    def finish(self):
        self.wait_until(lambda: all(agent.returncode == 0 for agent in self.agents))

    def losses(self):
        """By step. Of a step that was repeated, the last."""
        return {int(step): float(loss) for step, loss in re.findall(r"step (\d+): loss (\S+)\n", self.output())}

    def places(self):
        """What Weft has logged of each process that it served: its rank, of how many, and its node, of how many."""
        return {int(pid): tuple(map(int, place)) for pid, *place in PLACE.findall(self.wefts_log.read_text())}

    def expected_places(self):
        size = self.nodes * self.ranks_per_node
        return [(rank, size, rank // self.ranks_per_node, self.nodes) for rank in range(size)]


def finished(*arguments, **variables):
    with Job(*arguments, **variables) as job:
        job.finish()
    return job


def assert_learns_as_on_gloo(weft, gloo, steps):
    assert sorted(weft.places().values()) == weft.expected_places()
    assert gloo.places() == {}
    losses = weft.losses()
    assert list(losses) == list(range(1, steps + 1))
    assert losses == pytest.approx(gloo.losses(), abs=ROUNDING)
    assert losses[steps] < 0.8 * losses[1]


@pytest.mark.parametrize("layout", [(1, 3), (2, 2)], ids=["one_node", "two_nodes"])
@pytest.mark.parametrize("parallel", ["ddp", "fsdp"])
def test_training_a_transformer(tmp_path, parallel, layout):
    command = ["train.py", f"--parallel={parallel}", "--steps=20"]
    weft = finished(tmp_path / "weft", *layout, command)
    gloo = finished(tmp_path / "gloo", *layout, [*command, "--backend=gloo"])
    assert_learns_as_on_gloo(weft, gloo, steps=20)


@pytest.fixture(scope="module")
def distilgpt2():
    """Its folder, so that the jobs need no network."""
    if not all(importlib.util.find_spec(module) for module in ("accelerate", "transformers")):
        pytest.skip("accelerate or transformers is not installed")
    from huggingface_hub import hf_hub_download

    names = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
    try:
        paths = [hf_hub_download("distilbert/distilgpt2", name) for name in names]
    except OSError as error:
        pytest.skip(f"distilgpt2 cannot be downloaded: {error}")
    return Path(paths[0]).parent


@pytest.mark.parametrize("layout", [(1, 2), (2, 1)], ids=["one_node", "two_nodes"])
def test_fine_tuning_with_accelerate(tmp_path, distilgpt2, layout):
    # Each step sees the whole text, so that its loss compares with the first step's.
    command = ["finetune.py", f"--model={distilgpt2}", "--batch=4", "--epochs=4"]
    weft = finished(tmp_path / "weft", *layout, command, WEFT_AS_GLOO="1")
    gloo = finished(tmp_path / "gloo", *layout, command)
    assert_learns_as_on_gloo(weft, gloo, steps=4)


@pytest.mark.parametrize(("nodes", "way"), [(1, "shared memory"), (2, "the network")], ids=["one_node", "two_nodes"])
def test_decoding_from_a_transferred_kv_cache(distilgpt2, nodes, way):
    command = [sys.executable, EXAMPLES / "kv_cache.py", f"--model={distilgpt2}", f"--nodes={nodes}", "--device=cpu"]
    environment = {**os.environ, "WEFT_DEBUG": "info"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=LIMIT)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("same as one process") == 3
    assert f"over {way}" in result.stderr


@pytest.mark.parametrize(
    ("parallel", "layout", "victim"), [("ddp", (1, 3), 0), ("fsdp", (2, 2), 3)], ids=["one_node", "two_nodes"]
)
def test_an_elastic_job_survives_a_killed_worker(tmp_path, parallel, layout, victim):
    steps = 60
    command = ["train.py", f"--parallel={parallel}", f"--steps={steps}", "--save-every=10"]
    with Job(tmp_path / "disturbed", *layout, [*command, f"--checkpoints={tmp_path}/saved"], restarts=3) as job:
        job.wait_until(lambda: 12 in job.losses())
        first_workers = job.places()
        (pid,) = (pid for pid, (rank, *_) in first_workers.items() if rank == victim)
        os.kill(pid, signal.SIGKILL)
        job.finish()

    resumed_after = [int(step) for step in re.findall(r"resuming after step (\d+)", job.output())]
    assert resumed_after and 10 <= resumed_after[0] < steps
    later_places = {place for pid, place in job.places().items() if pid not in first_workers}
    assert sorted(later_places) == job.expected_places()
    undisturbed = finished(tmp_path / "undisturbed", *layout, command)
    assert job.losses() == pytest.approx(undisturbed.losses(), abs=ROUNDING)
    assert job.losses()[steps] < 0.8 * job.losses()[1]
