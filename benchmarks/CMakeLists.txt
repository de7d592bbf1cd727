find_package(benchmark CONFIG REQUIRED)

add_executable(phase_scope phase_scope.cpp)
stepscope_target(phase_scope)
target_link_libraries(phase_scope PRIVATE stepscope benchmark::benchmark_main)

add_executable(make_trace make_trace.cpp trace_generator.cpp)
stepscope_target(make_trace)
target_link_libraries(make_trace PRIVATE stepscope CLI11::CLI11)

add_executable(trace_speed trace_speed.cpp bare_walk.cpp)
stepscope_target(trace_speed)
stepscope_use_simdjson(trace_speed)
target_link_libraries(trace_speed PRIVATE stepscope_reports CLI11::CLI11)

add_executable(make_run make_run.cpp)
stepscope_target(make_run)
target_link_libraries(make_run PRIVATE stepscope)
