# Cila's core as a library: add_subdirectory(THIS_FOLDER cila), then target_link_libraries(YOUR_PROGRAM cila).
cmake_minimum_required(VERSION 3.13)
project(cila LANGUAGES C)

file(GLOB sources CONFIGURE_DEPENDS cila*.c)
add_library(cila STATIC ${sources})
target_include_directories(cila PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_features(cila PUBLIC c_std_11)
target_compile_options(cila PRIVATE -Os -fno-math-errno -ffunction-sections -fdata-sections)
target_link_libraries(cila PUBLIC m)
