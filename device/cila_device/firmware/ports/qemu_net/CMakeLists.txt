# qemu-m4 as a member of a fleet. Give PICO_SDK_PATH, for the SDK's lwIP and Mbed TLS.
cmake_minimum_required(VERSION 3.13)
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_C_FLAGS "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 --specs=nano.specs")
project(qemu_net C)

add_compile_options(-Os -ffunction-sections -fdata-sections)
add_subdirectory(../../core cila)
add_subdirectory(../../member member)

set(lwip_sources
    core/altcp core/altcp_alloc core/altcp_tcp core/def core/dns core/inet_chksum core/init core/ip core/mem
    core/memp core/netif core/pbuf core/tcp core/tcp_in core/tcp_out core/timeouts core/udp core/ipv4/dhcp
    core/ipv4/etharp core/ipv4/icmp core/ipv4/ip4 core/ipv4/ip4_addr core/ipv4/ip4_frag netif/ethernet)
list(TRANSFORM lwip_sources REPLACE ".+" "${PICO_SDK_PATH}/lib/lwip/src/\\0.c")

add_executable(member.elf main.c lan9118.c ../cortex_m.c ../qemu_m4.c ${lwip_sources})
target_include_directories(member.elf PRIVATE . ..)
target_link_libraries(member.elf cila_member)
target_link_options(member.elf PRIVATE
    -nostartfiles --specs=nosys.specs -Wl,--gc-sections -Wl,--defsym=stack_bytes=8192 -Wl,-Map=member.map
    -L${CMAKE_CURRENT_SOURCE_DIR}/.. -T${CMAKE_CURRENT_SOURCE_DIR}/qemu_net.ld)
