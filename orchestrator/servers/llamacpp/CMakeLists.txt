# Builds llama.cpp's server for this machine's CPU. SOURCE is llama.cpp's folder.
cmake_minimum_required(VERSION 3.18)
project(stepsweep_llamacpp C CXX)

set(CMAKE_BUILD_TYPE Release)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
foreach(name GGML_NATIVE LLAMA_BUILD_COMMON LLAMA_BUILD_TOOLS LLAMA_BUILD_SERVER)
  set(${name} ON CACHE BOOL "")
endforeach()
foreach(name BUILD_SHARED_LIBS LLAMA_CURL LLAMA_ALL_WARNINGS GGML_CCACHE)
  set(${name} OFF CACHE BOOL "")
endforeach()
add_subdirectory(${SOURCE} llama.cpp EXCLUDE_FROM_ALL)

# Optimising the code that runs once for a request would take most of the build's time.
foreach(target llama common mtmd llama-server llama-quantize)
  target_compile_options(${target} PRIVATE -O0)
endforeach()
# These files run for every token, as do ggml's kernels, which keep their own flags.
set_source_files_properties(
  ${SOURCE}/src/llama-sampling.cpp ${SOURCE}/src/llama-grammar.cpp ${SOURCE}/src/llama-kv-cache-unified.cpp
  ${SOURCE}/common/sampling.cpp
  TARGET_DIRECTORY llama common
  PROPERTIES COMPILE_OPTIONS -O2)
