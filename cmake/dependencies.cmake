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
# Of a download only the amalgamated source is used, and that folder has no project to add.
FetchContent_Declare(simdjson
  GIT_REPOSITORY https://github.com/simdjson/simdjson.git GIT_TAG v3.10.1 GIT_SHALLOW ON
  SOURCE_SUBDIR no-project
  FIND_PACKAGE_ARGS CONFIG)
FetchContent_MakeAvailable(fmt CLI11 simdjson)

find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_writer.hpp)
if(NOT PROTOZERO_INCLUDE_DIR)
  FetchContent_Declare(protozero
    GIT_REPOSITORY https://github.com/mapbox/protozero.git GIT_TAG v1.7.1 GIT_SHALLOW ON
    SOURCE_SUBDIR no-project)
  FetchContent_MakeAvailable(protozero)
  set(PROTOZERO_INCLUDE_DIR ${protozero_SOURCE_DIR}/include)
endif()

# Links the system's simdjson, the static one if it has both, or compiles the download into `target`.
function(stepscope_use_simdjson target)
  if(TARGET simdjson::simdjson_static)
    target_link_libraries(${target} PRIVATE simdjson::simdjson_static)
  elseif(TARGET simdjson::simdjson)
    target_link_libraries(${target} PRIVATE simdjson::simdjson)
  else()
    set(folder ${simdjson_SOURCE_DIR}/singleheader)
    target_include_directories(${target} SYSTEM PRIVATE ${folder})
    target_sources(${target} PRIVATE ${folder}/simdjson.cpp)
    set_source_files_properties(${folder}/simdjson.cpp PROPERTIES COMPILE_OPTIONS -w)
  endif()
endfunction()
