# `cpack` in the build directory makes one Debian package of all that is installed.
set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_CONTACT "The Weft project" CACHE STRING "The Maintainer field of the Debian package")
set(CPACK_STRIP_FILES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "All-reduce, all-to-all and the other collectives, over shared memory within a
node and libfabric between nodes. The package holds the library, its headers,
its tools, and a libnccl.so.2 that lies off the loader's path.")

# dpkg-shlibdeps finds the libraries that are linked, but not those that are opened at run time.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
if(TARGET weft-ofi)
    set(CPACK_DEBIAN_PACKAGE_DEPENDS "libfabric1 (>= 1.11)")
endif()
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libpmix2 | libpmix2t64")

# CPack's own shlibs file would offer libnccl.so.2 as well, so that NCCL's clients came to depend on this package.
set(control ${PROJECT_BINARY_DIR}/debian)
get_target_property(soversion weft SOVERSION)
file(WRITE ${control}/shlibs "libweft ${soversion} weft (>= ${PROJECT_VERSION})\n")
file(WRITE ${control}/triggers "activate-noawait ldconfig\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${control}/shlibs ${control}/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

# Directories would have the builder's umask, so that a package could bring folders that only root may enter.
file(WRITE ${control}/modes.cmake
     [[execute_process(COMMAND chmod -R u=rwX,go=rX "${CPACK_TEMPORARY_DIRECTORY}" COMMAND_ERROR_IS_FATAL ANY)]])
set(CPACK_PRE_BUILD_SCRIPTS ${control}/modes.cmake)

include(CPack)
