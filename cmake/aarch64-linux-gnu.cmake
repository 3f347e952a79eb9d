# A toolchain file for Debian's cross compiler. CMAKE_SYSROOT names a tree with arm64's hwloc, expat and libfabric.
# Without one, they are this machine's own :arm64 packages.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)

set(ENV{PKG_CONFIG_LIBDIR} ${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu/pkgconfig:${CMAKE_SYSROOT}/usr/share/pkgconfig)
set(ENV{PKG_CONFIG_SYSROOT_DIR} "${CMAKE_SYSROOT}")

# The nvcc that would be found compiles for this machine.
set(WEFT_CUDA OFF CACHE BOOL "Build the GPU path if nvcc is found")
