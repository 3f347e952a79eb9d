# shellcheck shell=bash
# What the tests of a release share. They work outside the checkout, with nothing of the build's on the path.
# shellcheck source=tests/tools/common.sh
source "$(dirname "$0")/../tools/common.sh"
top=$(realpath "$(dirname "$0")/../..") build=$(realpath -m "$build")
PATH=${PATH#*:}
unset LD_LIBRARY_PATH
cd "$work" || exit
touch out err

# quietly COMMAND...: it succeeds, however long it takes.
quietly() {
    "$@" >"$work/out" 2>"$work/err" || fail "$* exited with $?"
}

# build_weft CMAKE_OPTION...: the library and the tools in $build, as the default preset makes them, but sooner.
build_weft() {
    quietly cmake -S "$top" -B "$build" -DCMAKE_C_FLAGS_RELWITHDEBINFO=-O1 -DWEFT_WERROR=ON -DWEFT_TESTS=OFF \
        -DWEFT_CUDA=OFF -DCMAKE_RULE_MESSAGES=OFF "$@"
    quietly cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
}

# expect_sums WEFT HELLO: examples/hello.c adds up within a node, and across two, for which it needs the plugin.
expect_sums() {
    expect 0 'rank 3: the sum is 6' "$1" run -n 4 "$2"
    expect 0 'rank 3: the sum is 6' "$1" run -n 4 --nodes 2 "$2"
}

# expect_usable PREFIX: the tools of an installed tree work, and so do programs that are built against it.
expect_usable() {
    local prefix=$1 flags
    expect 0 '0 OK' "$prefix/bin/weft-bench" all_reduce --nodes 2 -e 8 -n 1
    expect 0 "libweft.so.0 => $prefix" ldd "$prefix/lib/weft/libnccl.so.2"
    expect 0 "$prefix/lib/weft" "$prefix/bin/weft" run --nccl printenv LD_PRELOAD

    read -ra flags < <(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs weft)
    quietly cc -std=c99 -Wall -Wextra -Wpedantic -Werror "$top/examples/hello.c" "${flags[@]}" -o hello
    LD_LIBRARY_PATH=$prefix/lib expect_sums "$prefix/bin/weft" ./hello
}
