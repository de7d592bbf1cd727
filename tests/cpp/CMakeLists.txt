FetchContent_Declare(GTest
  GIT_REPOSITORY https://github.com/google/googletest.git GIT_TAG v1.15.2 GIT_SHALLOW ON
  FIND_PACKAGE_ARGS CONFIG)
FetchContent_MakeAvailable(GTest)
find_package(rapidcheck CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP tests)
add_executable(stepscope_tests ${sources})
stepscope_target(stepscope_tests)
target_include_directories(stepscope_tests PRIVATE .)
target_compile_definitions(stepscope_tests PRIVATE STEPSCOPE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(stepscope_tests PRIVATE -O0) # They build in half the time.
target_link_options(stepscope_tests PRIVATE LINKER:--wrap=clock_gettime) # for FakeClock
target_link_libraries(stepscope_tests PRIVATE stepscope_reports GTest::gmock_main rapidcheck
                                              ZLIB::ZLIB)

include(GoogleTest)
gtest_discover_tests(stepscope_tests PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
