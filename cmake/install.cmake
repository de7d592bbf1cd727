# The C++ package, for find_package(stepscope).
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/stepscope)
install(TARGETS stepscope stepscope_torch EXPORT stepscope-targets)
install(FILES ${PROJECT_SOURCE_DIR}/src/bridge/bridge.cpp ${PROJECT_SOURCE_DIR}/src/bridge/bridge.h
        DESTINATION ${CMAKE_INSTALL_DATADIR}/stepscope)
install(TARGETS stepscope_cli)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE)
install(EXPORT stepscope-targets NAMESPACE stepscope:: DESTINATION ${package_dir})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/stepscope-config-version.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_SOURCE_DIR}/cmake/stepscope-config.cmake
              ${PROJECT_BINARY_DIR}/stepscope-config-version.cmake DESTINATION ${package_dir})
