# Two sensors for QEMU's mps2-an386, a Cortex-M4F. docs/guides/firmware.md says how to run them.
cmake_minimum_required(VERSION 3.16)
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_C_FLAGS_INIT "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 --specs=nano.specs")
project(stapes_example LANGUAGES C)

add_compile_options(-O2 -ffunction-sections -fdata-sections -Wall -Wextra -Wdouble-promotion)
add_link_options(-nostartfiles -Wl,--gc-sections "-T${CMAKE_CURRENT_SOURCE_DIR}/qemu.ld")
add_subdirectory(../../csrc stapes)

add_library(board OBJECT board_qemu.c report.c)
target_link_libraries(board PUBLIC stapes)

foreach(codec digest mel)
    add_executable(${codec}.elf ${codec}_sensor.c)
    target_link_libraries(${codec}.elf board)
endforeach()
