# A streaming wake-word loop for a Cortex-M55, on QEMU's mps3-an547 board. docs/firmware.md runs it.
cmake_minimum_required(VERSION 3.20)

set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_C_FLAGS_INIT "-mcpu=cortex-m55 -mthumb -mfloat-abi=hard -O2")
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
project(wake_word C)

find_program(ROWCAST rowcast REQUIRED)

# Put a trained model in the place of this one, whose weights are seeded.
add_custom_command(OUTPUT wake-word.onnx COMMAND ${ROWCAST} example wake-word)
add_custom_command(
  OUTPUT model.o model.h
  COMMAND ${ROWCAST} compile wake-word.onnx --state history=next_history
          --target cortex-m55 --memory 8K -o model.o --header model.h
  DEPENDS wake-word.onnx)

# On a real board, its own start-up code and linker script take the place of these two.
set(BOARD ${CMAKE_CURRENT_SOURCE_DIR}/../../compiler/targets/cortex_m)
add_executable(wake_word main.c model.o model.h ${BOARD}/start_up.c)
target_include_directories(wake_word PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_options(wake_word PRIVATE -nostartfiles
  LINKER:--defsym=ram=0x21000000,--defsym=ram_bytes=4M -T${BOARD}/board.ld)

add_custom_target(emulate
  qemu-system-arm -M mps3-an547 -nographic -nic none -semihosting -kernel wake_word
  DEPENDS wake_word)
