"""What takes a Python of its own: the first import, compiling the adapter, Gloo's name, and the exit."""

import concurrent.futures
import os
import shlex
import subprocess
import sys
import textwrap

import pytest
from ranks import LIMIT
from weft_ccl import _adapter

JOIN = """
import os, sys, time, torch, torch.distributed as dist
rank, size = map(int, sys.argv[1:3])
def join(backend):
    dist.init_process_group(backend, store=dist.FileStore("store", -1), rank=rank, world_size=size)
"""


def python(folder, *arguments, **settings):
    environment = {**os.environ, **{name: str(value) for name, value in settings.items()}}
    return subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True, timeout=4 * LIMIT
    )


def job(folder, size, program, **settings):
    def rank(number):
        return python(folder, "-c", JOIN + textwrap.dedent(program), str(number), str(size), **settings)

    with concurrent.futures.ThreadPoolExecutor(size) as threads:
        return list(threads.map(rank, range(size)))


def expect_success(results):
    assert [result.returncode for result in results] == [0] * len(results), "".join(each.stderr for each in results)


def empty_caches(folder):
    return {"TORCH_EXTENSIONS_DIR": "", "XDG_CACHE_HOME": folder / "my cache", "TMPDIR": folder}


def test_ranks_that_start_together_compile_once(tmp_path):
    """The compiler is a stand-in, which is slow to write a copy of the real adapter."""
    compiler = tmp_path / "compiler"
    compiler.write_text(
        f'echo call >>{tmp_path}/calls; while [ "$1" != -o ]; do shift; done; echo half >"$2"; sleep 3\n'
        f'cp {shlex.quote(str(_adapter.build()))} "$2"\n'
    )
    program = """
        assert "libweft" not in open("/proc/self/maps").read()
        join("weft")
        dist.barrier()
    """
    results = job(tmp_path, 2, program, CXX=f"sh {compiler}", **empty_caches(tmp_path))
    expect_success(results)
    assert (tmp_path / "calls").read_text() == "call\n"
    assert sum("compiling the adapter" in result.stderr for result in results) == 1


@pytest.mark.parametrize(
    ("compiler", "words"),
    [("no-such-c++", "'no-such-c++' is not there"), ("sh -c 'echo oops >&2; exit 1'", "oops")],
    ids=["missing", "failing"],
)
def test_a_compiler_in_trouble(tmp_path, monkeypatch, compiler, words):
    monkeypatch.setenv("CXX", compiler)
    with pytest.raises(RuntimeError) as raised:
        _adapter._compile(tmp_path / "adapter.so")
    assert words in str(raised.value) and not list(tmp_path.iterdir())


def test_a_cache_that_others_can_write_is_not_trusted(tmp_path, monkeypatch):
    monkeypatch.delenv("TORCH_EXTENSIONS_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", "/proc/nowhere")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    spare = _adapter._writable_cache()
    assert spare.parent == tmp_path
    spare.chmod(0o777)
    with pytest.raises(RuntimeError, match="TORCH_EXTENSIONS_DIR"):
        _adapter._writable_cache()


def test_a_cache_that_cannot_be_read_is_passed_over(monkeypatch):
    kept = _adapter.build()
    monkeypatch.setattr(_adapter, "_cache_folders", lambda: [kept.parent / ("x" * 300), kept.parent])
    assert _adapter.build() == kept


def test_another_nodes_adapter_stays(tmp_path):
    (target := tmp_path / "target").write_text("theirs")
    (made := tmp_path / "made").write_text("ours")
    _adapter._publish(made, target)
    assert target.read_text() == "theirs"


def test_in_gloos_place(tmp_path):
    program = """
        join("gloo")
        mixed = dist.new_group(backend="cpu:gloo")
        assert (dist.get_backend(), dist.get_backend(mixed)) == ("gloo", "cpu:gloo")
        for group in dist.group.WORLD, mixed:
            assert type(group._get_backend(torch.device("cpu"))).__module__ == "weft_adapter"
            dist.all_reduce(tensor := torch.ones(1), group=group)
            assert tensor == 2
        dist.monitored_barrier()
        exchange = [dist.P2POp(op, tensor + 0, 1 - rank) for op in (dist.isend, dist.irecv)]
        sent, received = dist.batch_isend_irecv(exchange)
        assert sent.wait() and received.wait()
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        model(torch.tensor([2.0 * rank])).backward()
        assert model.module.weight.grad == 1
    """
    expect_success(job(tmp_path, 2, program, WEFT_AS_GLOO=" True"))


def test_gloo_is_left_alone_otherwise(tmp_path):
    program = """
        join("cpu:gloo")
        assert isinstance(dist.group.WORLD._get_backend(torch.device("cpu")), dist.ProcessGroupGloo)
        assert dist.group.WORLD.name() == "gloo" and "libweft" not in open("/proc/self/maps").read()
    """
    expect_success(job(tmp_path, 1, program, WEFT_AS_GLOO="0"))


def test_an_exit_is_no_death_and_waits_for_no_call(tmp_path):
    """Rank 2 exits with its groups open. Rank 1 then fails, with a collective and a callback pending."""
    program = """
        join("weft")
        pair = dist.new_group([0, 1])
        if rank == 2:
            import atexit
            atexit.register(dist.barrier)
            sys.exit()
        dist.barrier()
        time.sleep(2)
        (dist.send, dist.recv)[rank](torch.ones(1), 1 - rank)
        if rank == 1:
            dist.all_reduce(torch.ones(1), group=pair, async_op=True).get_future().then(lambda _: time.sleep(0.3))
            sys.exit(7)
        try:
            dist.recv(torch.ones(1), 1, group=pair)
        except dist.DistBackendError as error:
            print(error)
    """
    results = job(tmp_path, 3, program)
    assert [result.returncode for result in results] == [0, 7, 0], "".join(result.stderr for result in results)
    assert "rank 1 " in results[0].stdout and "Traceback" not in results[2].stderr
