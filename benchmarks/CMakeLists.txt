find_package(benchmark CONFIG REQUIRED)

add_executable(phase_scope phase_scope.cpp)
stepscope_target(phase_scope)
target_link_libraries(phase_scope PRIVATE stepscope benchmark::benchmark_main)
