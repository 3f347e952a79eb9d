"""How each library's program is built and started, and what keeps its traffic where a layout wants it."""

import re
import subprocess
from pathlib import Path

from .method import Failure, Layout, Library

HERE = Path(__file__).resolve().parent
TOP = HERE.parent.parent


def output_of(*command: str | Path) -> str:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode != 0:
        raise Failure(f"{' '.join(map(str, command))} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def version_in(text: str) -> str:
    found = re.search(r"\d+(\.\d+)+", text)
    return found[0] if found else ""


class Workshop:
    """Builds the programs in a folder, all on one copy of the loop."""

    def __init__(self, folder: Path, build: Path) -> None:
        self.folder, self.build = folder, build
        self.launcher = str(build / "bin/weft")
        self.loop = folder / "loop.so"
        self.programs = 0
        output_of("cc", "-O3", "-D_GNU_SOURCE", "-fPIC", "-shared", HERE / "loop.c", "-o", self.loop)

    def compile(self, compiler: str, source: str, *flags: str) -> str:
        self.programs += 1
        program = str(self.folder / f"{Path(source).stem}-{self.programs}")
        output_of(compiler, "-O2", HERE / source, self.loop, *flags, "-o", program)
        return program

    def weft(self) -> Library:
        version = version_in(output_of(self.launcher, "--version"))
        lib = self.build / "lib"
        program = self.compile("cc", "weft.c", f"-I{TOP}/include", f"-L{lib}", "-lweft", f"-Wl,-rpath,{lib}")

        def command(layout: Layout) -> list[str]:
            nodes = layout.ranks if layout.name == "net" else 1
            return [self.launcher, "run", "-n", str(layout.ranks), "--nodes", str(nodes), program]

        return Library("Weft", version, command, lambda _: {"WEFT_SOCKET_IFNAME": "=lo", "WEFT_PROVIDER": "tcp"})

    def mpi(self, name: str, mpicc: str, mpirun: str, bears_crowds: bool = True) -> Library:
        banner = output_of(mpirun, "--version")
        program = self.compile(mpicc, "mpi.c")

        def command(layout: Layout) -> list[str]:
            return [mpirun, *launcher_flags(banner, layout), "-n", str(layout.ranks), program]

        return Library(name, version_in(banner), command, mpi_environment, bears_crowds)

    def gloo(self, python: str) -> Library:
        version = output_of(python, "-c", "import importlib.metadata as m; print(m.version('torch'))").strip()
        environment = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "WEFT_AS_GLOO": "off"}

        def command(layout: Layout) -> list[str]:
            return [self.launcher, "run", "-n", str(layout.ranks), python, str(HERE / "gloo.py"), str(self.loop)]

        return Library("Gloo", f"of PyTorch {version}", command, lambda _: environment)


def launcher_flags(banner: str, layout: Layout) -> list[str]:
    """All ranks are on this machine, and the loop binds them."""
    if re.search("Open MPI|OpenRTE", banner):
        return ["--allow-run-as-root", "--host", f"localhost:{layout.ranks}", "--oversubscribe", "--bind-to", "none"]
    if re.search("HYDRA|Intel", banner):
        return ["-launcher", "fork", "-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
    return []


def mpi_environment(layout: Layout) -> dict[str, str]:
    """For Open MPI, MPICH and Intel MPI, and for UCX and libfabric below them. Each ignores the others' settings."""
    net, crowded = layout.name == "net", str(int(layout.is_crowded))
    return {
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,tcp" if net else "self,vader",
        "OMPI_MCA_btl_tcp_if_include": "lo",
        "OMPI_MCA_oob_tcp_if_include": "lo",
        "OMPI_MCA_mpi_yield_when_idle": crowded,
        "MPIR_CVAR_NOLOCAL": str(int(net)),
        "I_MPI_FABRICS": "ofi" if net else "shm",
        "I_MPI_PIN": "0",
        "I_MPI_WAIT_MODE": crowded,
        "UCX_TLS": "self,tcp" if net else "self,sm",
        "UCX_NET_DEVICES": "lo",
        "FI_PROVIDER": "tcp",
        "FI_TCP_IFACE": "lo",
    }
