# Always lib, never lib64: the tools and the plugins find the library by their own place in this tree.
install(TARGETS weft EXPORT weft LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(TARGETS weft_cli weft-bench RUNTIME DESTINATION bin)
install(TARGETS weft_nccl LIBRARY DESTINATION lib/weft)
if(TARGET weft-ofi)
    install(TARGETS weft-ofi LIBRARY DESTINATION lib/weft)
endif()
install(DIRECTORY include/weft DESTINATION include)
install(FILES LICENSE README.md DESTINATION share/doc/weft)
install(DIRECTORY docs DESTINATION share/doc/weft)
install(DIRECTORY monitoring DESTINATION share/weft)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT weft NAMESPACE weft:: FILE weft-config.cmake DESTINATION lib/cmake/weft)
install(FILES ${PROJECT_BINARY_DIR}/weft-config-version.cmake DESTINATION lib/cmake/weft)

configure_file(cmake/weft.pc.in weft.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/weft.pc DESTINATION lib/pkgconfig)
