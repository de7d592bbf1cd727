# The system's copy of each library if there is one, else a pinned download.
include(FetchContent)

find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

set(FMT_INSTALL OFF)
FetchContent_Declare(fmt
  GIT_REPOSITORY https://github.com/fmtlib/fmt.git GIT_TAG 9.1.0 GIT_SHALLOW ON
  FIND_PACKAGE_ARGS 9 CONFIG)
FetchContent_Declare(CLI11
  GIT_REPOSITORY https://github.com/CLIUtils/CLI11.git GIT_TAG v2.4.2 GIT_SHALLOW ON
  FIND_PACKAGE_ARGS CONFIG)
FetchContent_MakeAvailable(fmt CLI11)
