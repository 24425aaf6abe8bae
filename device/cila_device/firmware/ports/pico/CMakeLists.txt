# The firmware of a Pico W or a Pico 2 W. `cila flash` gives PICO_SDK_PATH, PICO_BOARD, PIOASM and LAYOUT,
# which is a list of C macros, in cila_device/board/pico/chips.py.
cmake_minimum_required(VERSION 3.17)
set(PICO_NO_PICOTOOL 1) # The build would download it, only to write a UF2 file.
set(CMAKE_BUILD_TYPE MinSizeRel)
include(${PICO_SDK_PATH}/pico_sdk_init.cmake)
project(cila_pico C CXX ASM)
add_executable(pioasm IMPORTED GLOBAL)
set_property(TARGET pioasm PROPERTY IMPORTED_LOCATION ${PIOASM})
add_compile_options(-g0)
pico_sdk_init()
# These 50 files would compile to nothing.
set_property(TARGET pico_lwip_api pico_lwip_core6 pico_lwip_ppp pico_lwip_sixlowpan PROPERTY INTERFACE_SOURCES "")

add_subdirectory(../../core cila)
add_subdirectory(../../member member)

set(sources main.c console.c flash.c sensor.c wifi.c ../../imu/cila_imu.c ../../imu/cila_sampler.c)
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra" COMPILE_DEFINITIONS "${LAYOUT}")
add_executable(firmware ${sources})
target_include_directories(firmware PRIVATE ../../imu)
target_compile_definitions(firmware PRIVATE
    CILA_RAM_SECTION=".time_critical.sampler"
    CYW43_DEFAULT_IP_DNS=0 # Only the name server that DHCP gives, and never a public one.
    CYW43_HOST_NAME="cila"
    PICO_RAND_ROSC_BIT_SAMPLE_COUNT=32 # By default an RP2040 adds one random bit for each 64 that it gives.
    PICO_STDIO_USB_STDOUT_TIMEOUT_US=10000) # For a terminal that is open and not reading.
target_link_libraries(firmware cila_member hardware_flash hardware_i2c pico_cyw43_arch_lwip_poll pico_rand pico_stdlib)
pico_enable_stdio_uart(firmware 0)
pico_enable_stdio_usb(firmware 1)
pico_add_bin_output(firmware)
