"""The C++ adapter. PyTorch has no stable ABI for backends, so it is compiled once for each PyTorch and Python."""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import torch

PACKAGE = Path(__file__).absolute().parent
SOURCES = PACKAGE / "adapter"
LIBRARY = PACKAGE / "lib" / "libweft.so.0"
OLDEST_PYTORCH = "2.11.0.dev0"

_lock = threading.Lock()
_loaded: ModuleType | None = None


def load() -> ModuleType:
    global _loaded
    with _lock:
        if _loaded is None:
            load_library()
            _loaded = _import(build())
        return _loaded


def close_all() -> None:
    """Takes leave of the other ranks, to whom a process that merely exits has died."""
    if _loaded is not None:
        _loaded.close_all()


def build() -> Path:
    """The compiled adapter. Of the processes that come together, one compiles and the others wait."""
    if torch.__version__ < OLDEST_PYTORCH:
        raise RuntimeError(f"Weft needs PyTorch 2.11 or later, not {torch.__version__}")
    name = f"adapter-{_fingerprint()}.so"
    for folder in _cache_folders():
        if os.path.exists(folder / name):  # which, unlike Path's, takes a closed folder for an empty one
            return folder / name
    target = _writable_cache() / name
    with _exclusively(target.with_suffix(".lock")):
        if not target.exists():
            _compile(target)
    return target


def compiler_flags() -> list[str]:
    headers = Path(torch.__file__).parent / "include"
    gathers = "> gather_single(" in (headers / "torch/csrc/distributed/c10d/Backend.hpp").read_text(encoding="utf-8")
    return [
        "-std=c++20",
        f"-I{PACKAGE / 'include'}",
        f"-isystem{headers}",
        f"-isystem{headers / 'torch/csrc/api/include'}",
        f"-isystem{sysconfig.get_path('include')}",
        "-DUSE_DISTRIBUTED",
        f"-DWEFT_TORCH_GATHERS_INTO_TENSORS={int(gathers)}",
    ]


def unit() -> str:
    """All the sources as one, since PyTorch's headers take most of the time."""
    return "".join(f'#include "{source.name}"\n' for source in sorted(SOURCES.glob("*.cpp")))


def load_library() -> ctypes.CDLL:
    """The Weft that the adapter binds to: the package's, unless the process has loaded another before it."""
    try:
        ctypes.CDLL(str(LIBRARY))
        return ctypes.CDLL(LIBRARY.name)
    except OSError as error:
        raise RuntimeError(
            f"Weft's library does not load: {error}. It needs hwloc 2 and expat (Debian: libhwloc15, libexpat1)."
        ) from None


def _import(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location("weft_adapter", path)
    assert spec is not None and spec.loader is not None
    try:
        module = importlib.util.module_from_spec(spec)
    except ImportError as error:
        raise RuntimeError(f"Weft's adapter does not load: {error}. Delete {path} to compile it anew.") from None
    spec.loader.exec_module(module)
    return module


def _fingerprint() -> str:
    versions = [torch.__version__, torch.version.git_version, sysconfig.get_config_var("SOABI"), _libc()]
    digest = hashlib.sha256(repr(versions).encode())
    for path in [*sorted(SOURCES.glob("*.?pp")), *sorted(PACKAGE.glob("include/weft/*.h")), Path(__file__)]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _libc() -> str | None:
    """Containers of different ages may share one home."""
    return os.confstr("CS_GNU_LIBC_VERSION") if "CS_GNU_LIBC_VERSION" in os.confstr_names else None


def _cache_folders() -> Iterator[Path]:
    if chosen := os.environ.get("TORCH_EXTENSIONS_DIR"):
        yield Path(chosen).expanduser() / "weft"
    yield Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "weft"
    # Anybody can make this one, and what it holds is run.
    spare = Path(tempfile.gettempdir()) / f"weft-{os.getuid()}"
    with contextlib.suppress(OSError):
        spare.mkdir(mode=0o700, exist_ok=True)
        status = spare.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o022:
            yield spare


def _writable_cache() -> Path:
    for folder in _cache_folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    raise RuntimeError("Weft has no folder to keep its adapter in: set TORCH_EXTENSIONS_DIR to a writable one")


@contextlib.contextmanager
def _exclusively(path: Path) -> Iterator[None]:
    """The lock ends with its process. Where the file system has none, each compiles, which is only slower."""
    with path.open("a") as file:
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _compiler() -> list[str]:
    command = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    found = shutil.which(command[0])
    if not found:
        raise RuntimeError(
            f"Weft must compile its adapter for PyTorch {torch.__version__}, but the compiler {command[0]!r} is not "
            "there. Install g++, or name another in CXX."
        )
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        raise RuntimeError("Weft must compile its adapter, but Python's headers are missing (Debian: python3-dev)")
    return [os.path.abspath(found), *command[1:]]


def _compile(target: Path) -> None:
    libraries = Path(torch.__file__).parent / "lib"
    command = [*_compiler(), *compiler_flags(), f"-iquote{SOURCES}", "-O2", "-fPIC", "-fvisibility=hidden", "-shared"]
    linked = [str(LIBRARY), f"-L{libraries}", "-lc10", "-ltorch_cpu", "-ltorch_python", "-pthread"]
    print(f"weft: compiling the adapter for PyTorch {torch.__version__}, once, into {target}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        made = Path(folder).absolute() / target.name
        result = subprocess.run(
            [*command, "-o", str(made), "-x", "c++", "-", "-x", "none", *linked],
            input=unit(),
            cwd=folder,  # a quoted name is sought there first
            capture_output=True,
            text=True,
            check=False,
        )
        if result.returncode != 0:
            raise RuntimeError(
                f"Weft's adapter does not compile for PyTorch {torch.__version__}:\n{result.stderr[:6000]}"
            )
        _publish(made, target)


def _publish(made: Path, target: Path) -> None:
    """Nobody finds half of it, and another node's copy stays, since that node may have it mapped over NFS."""
    try:
        os.link(made, target)
    except FileExistsError:
        pass
    except OSError:
        made.replace(target)
