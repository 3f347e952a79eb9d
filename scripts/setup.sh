# shellcheck shell=bash
# What the benchmarks, tests/run and tests/gpu/bundle share. Source it from the top of the checkout.

# A package, and a command that succeeds if it is there already.
declare -A probes=(
    [gcc]="command -v cc"
    [g++]="command -v g++"
    [libc6-dev]="cc -E -include stdio.h -x c /dev/null"
    [make]="command -v make"
    [cmake]="command -v cmake"
    [pkg-config]="command -v pkg-config"
    [libhwloc-dev]="pkg-config --exists hwloc"
    [libexpat1-dev]="pkg-config --exists expat"
    [libfabric-dev]="pkg-config --exists libfabric"
    [libcmocka-dev]="pkg-config --exists cmocka"
    [jq]="command -v jq"
    [valgrind]="command -v valgrind"
    [iproute2]="command -v ip"
    [qemu-system-x86]="command -v qemu-system-x86_64"
    [ibverbs-providers]="test -e /etc/libibverbs.d/rxe.driver"
    [xz-utils]="command -v xz"
    [curl]="command -v curl"
    [zstd]="command -v zstd"
    [nftables]="command -v nft"
    [qemu-user]="command -v qemu-aarch64"
    [gcc-aarch64-linux-gnu]="command -v aarch64-linux-gnu-gcc"
    [libc6-dev-arm64-cross]="aarch64-linux-gnu-gcc -E -include stdio.h -x c /dev/null"
    [libsimde-dev]="test -d /usr/include/simde"
    [clang]="command -v clang"
    [libclang-rt-dev]="dpkg -s libclang-rt-dev"
    [clang-format]="command -v clang-format"
    [clang-tidy]="command -v clang-tidy"
    [shellcheck]="command -v shellcheck"
    [git]="command -v git"
    [munge]="test -x /usr/sbin/munged"
    [slurmctld]="test -x /usr/sbin/slurmctld"
    [slurmd]="test -x /usr/sbin/slurmd"
    [slurm-client]="command -v srun"
    [openmpi-bin]="command -v mpirun.openmpi"
    [mpich]="command -v mpiexec.hydra"
    [libopenmpi-dev]="mpicc.openmpi -E -include mpi.h -x c /dev/null"
    [libmpich-dev]="mpicc.mpich -E -include mpi.h -x c /dev/null"
    [dpkg-dev]="command -v dpkg-shlibdeps"
    [file]="command -v file"
    [prometheus]="command -v prometheus"
    [python3-dev]="python3-config --includes"
    [python3-venv]="python3 -m ensurepip --version"
)

# The tests start daemons of their own. So those that come with newly installed packages are stopped and disabled.
# disable_daemons PACKAGE...
disable_daemons() {
    local daemon as_root=()
    ((EUID == 0)) || as_root=(sudo)
    for daemon in slurmd slurmctld munge prometheus; do
        [[ " $* " == *" $daemon "* ]] || continue
        if [[ -d /run/systemd/system ]]; then
            "${as_root[@]}" systemctl --quiet disable --now "$daemon"
        else
            "${as_root[@]}" update-rc.d "$daemon" disable
            "${as_root[@]}" invoke-rc.d --quiet "$daemon" stop || true
        fi
    done
}

# require PACKAGE...: installs those that are missing, and what building needs.
require() {
    local package missing=() as_root=()
    for package in gcc libc6-dev make cmake pkg-config libhwloc-dev libexpat1-dev libfabric-dev "$@"; do
        ${probes[$package]} >/dev/null 2>&1 || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    ((EUID == 0)) || as_root=(sudo)
    if ! command -v apt-get >/dev/null || ! command -v "${as_root[0]:-true}" >/dev/null; then
        echo "Please install these packages, or your system's equivalents: ${missing[*]}" >&2
        return 1
    fi
    echo "Installing: ${missing[*]}"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
    disable_daemons "${missing[@]}"
}

# The launchers' tests need root.
require_launchers() {
    ((EUID == 0)) && command -v apt-get >/dev/null || return 0
    require munge slurmctld slurmd slurm-client openmpi-bin mpich
}

# require_python PACKAGE...: puts them in an environment under build/, and that first on the path.
require_python() {
    [[ -x build/venv/bin/pip ]] || python3 -m venv build/venv
    build/venv/bin/pip install --quiet --disable-pip-version-check "$@"
    export VIRTUAL_ENV=$PWD/build/venv PATH=$PWD/build/venv/bin:$PATH
}

# Where CUDA 13 is missing, puts NVIDIA's compiler and runtime in that environment, where CMake looks first. The
# versions are fixed, since the double of CUDA stops at any PTX that it does not know.
require_nvcc() {
    local toolkit
    [[ $(uname -m) == x86_64 || $(uname -m) == aarch64 ]] || return 0
    [[ ! $(PATH=$PATH:/usr/local/cuda/bin nvcc --version 2>/dev/null) =~ release\ 13\. ]] || return 0
    require_python nvidia-{cuda-nvcc,cuda-crt,nvvm}==13.0.88 nvidia-cuda-runtime==13.0.96 nvidia-{cuda-cccl,nvtx}==13.0.85
    # A wheel cannot hold the links that an installed toolkit has.
    for toolkit in build/venv/lib/python3*/site-packages/nvidia/cu13; do
        ln -sfn lib "$toolkit/lib64"
        ln -sf libcudart.so.13 "$toolkit/lib/libcudart.so"
    done
}

# configure PRESET [CMAKE_OPTION...]
configure() {
    cmake --preset "$1" --log-level=WARNING -DCMAKE_RULE_MESSAGES=OFF "${@:2}" >/dev/null
}

# build PRESET [CMAKE_OPTION...]
build() {
    echo "Building the $1 preset"
    configure "$@"
    cmake --build --preset "$1" --parallel "$(nproc)" --target "${targets[@]:-all}" |
        { grep -v 'Built target' || true; }
}
