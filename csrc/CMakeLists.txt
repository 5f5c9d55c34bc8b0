# The encoder as a library for any CMake project, and as a component for ESP-IDF. docs/guides/firmware.md is its manual.
set(stapes_sources
    core/digest_model.c
    core/mel_model.c
    core/range_coder.c
    encoder/bands.c
    encoder/digest_encoder.c
    encoder/digest_fields.c
    encoder/envelope.c
    encoder/explain.c
    encoder/file_head.c
    encoder/intake.c
    encoder/lines.c
    encoder/mel_blocks.c
    encoder/mel_encoder.c
    encoder/mel_rate.c
    encoder/resampler.c
    encoder/spectrum.c
    encoder/transients.c
)

if(ESP_PLATFORM)
    idf_component_register(SRCS ${stapes_sources} INCLUDE_DIRS encoder/include)
    return()
endif()

cmake_minimum_required(VERSION 3.16)
project(stapes LANGUAGES C)

add_library(stapes STATIC ${stapes_sources})
target_include_directories(stapes PUBLIC encoder/include)
target_compile_features(stapes PRIVATE c_std_99) # PUBLIC would fail in a project that enables only C++
if(NOT MSVC)
    target_link_libraries(stapes PUBLIC m)
endif()
