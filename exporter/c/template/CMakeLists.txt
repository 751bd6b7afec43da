# In your project: add_subdirectory(this folder), then target_link_libraries(your_app @prefix@).
# Exporting again replaces this file.
cmake_minimum_required(VERSION 3.13)
project(@prefix@ C)
option(MODEL_EMBED "Put the weights into the library" OFF)
option(MODEL_POOL "Put a pool of threads into the library" OFF)

add_library(@prefix@ STATIC src/runtime.c @variants@)
set_target_properties(@prefix@ PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(@prefix@ INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(@prefix@ PRIVATE -O2) # in a debug build too, or it would be far slower
if(NOT WIN32)
  target_link_libraries(@prefix@ PUBLIC m)
endif()

# Some x86 processors run a loop a tenth slower if its branch crosses 32 bytes.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT APPLE)
  include(CheckCCompilerFlag)
  set(align -mbranches-within-32B-boundaries)
  if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
    set(align -Wa,${align})
  endif()
  check_c_compiler_flag(${align} NETBREW_ALIGNS_BRANCHES)
  target_compile_options(@prefix@ PRIVATE $<$<BOOL:${NETBREW_ALIGNS_BRANCHES}>:${align}>)
endif()

if(MODEL_EMBED)
  target_sources(@prefix@ PRIVATE src/embedded.c)
  target_include_directories(@prefix@ PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(@prefix@ PUBLIC MODEL_EMBEDDED)
endif()

if(MODEL_POOL)
  find_package(Threads REQUIRED)
  target_sources(@prefix@ PRIVATE src/pool.c)
  target_link_libraries(@prefix@ PUBLIC Threads::Threads)
  target_compile_definitions(@prefix@ PUBLIC MODEL_HAS_POOL)
endif()

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  add_executable(model_demo demo.c)
  set_target_properties(model_demo PROPERTIES OUTPUT_NAME demo)
  target_link_libraries(model_demo @prefix@)
  configure_file(model.weights model.weights COPYONLY)
  configure_file(samples.bin samples.bin COPYONLY)
endif()
