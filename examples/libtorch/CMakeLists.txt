# cmake -S . -B build -DCMAKE_PREFIX_PATH="STEPSCOPE_PREFIX;LIBTORCH_OR_THE_FOLDER_OF_PIPS_TORCH"
cmake_minimum_required(VERSION 3.24)
project(libtorch_example LANGUAGES CXX)

find_package(stepscope REQUIRED)

# find_package(Torch) does as well, but for a CUDA build of torch it insists on the CUDA toolkit.
find_path(torch_include ATen/ATen.h REQUIRED)
find_library(torch_cpu torch_cpu REQUIRED)
find_library(c10 c10 REQUIRED)

add_executable(train train.cpp)
target_include_directories(train SYSTEM PRIVATE ${torch_include} ${torch_include}/torch/csrc/api/include)
target_link_libraries(train PRIVATE stepscope::torch ${torch_cpu} ${c10})
