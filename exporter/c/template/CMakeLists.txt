# In your project: add_subdirectory(this folder), then target_link_libraries(your_app @prefix@).
# Exporting again replaces this file.
cmake_minimum_required(VERSION 3.13)
project(@prefix@ C)
option(MODEL_EMBED "Put the weights into the library" OFF)

add_library(@prefix@ STATIC src/runtime.c @variants@)
set_target_properties(@prefix@ PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(@prefix@ INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(@prefix@ PRIVATE -O2) # in a debug build too, or it would be far slower
target_link_libraries(@prefix@ PUBLIC m)
if(MODEL_EMBED)
  target_sources(@prefix@ PRIVATE src/embedded.c)
  target_include_directories(@prefix@ PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(@prefix@ PUBLIC MODEL_EMBEDDED)
endif()

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  add_executable(model_demo demo.c)
  set_target_properties(model_demo PROPERTIES OUTPUT_NAME demo)
  target_link_libraries(model_demo @prefix@)
  configure_file(model.weights model.weights COPYONLY)
  configure_file(samples.bin samples.bin COPYONLY)
endif()
