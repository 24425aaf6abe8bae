# The interface library `cila_member`: the member, lwIP's MQTT client and its TLS layer, and Mbed TLS, all from
# the Pico SDK at PICO_SDK_PATH. A port adds the target `cila`, lwIP's core and a network interface.
# It must not link the SDK's pico_mbedtls, pico_lwip_mbedtls or pico_lwip_mqtt as well.
set(lwip ${PICO_SDK_PATH}/lib/lwip/src)
set(mbedtls ${PICO_SDK_PATH}/lib/mbedtls)

set(mbedtls_sources
    aes asn1parse asn1write base64 bignum bignum_core cipher cipher_wrap constant_time ctr_drbg ecdh ecdsa ecp
    ecp_curves entropy gcm md oid pem pk pk_ecc pk_wrap pkparse platform platform_util sha256
    ssl_ciphersuites ssl_client ssl_msg ssl_tls ssl_tls12_client x509 x509_crt)
list(TRANSFORM mbedtls_sources REPLACE ".+" "${mbedtls}/library/\\0.c")
file(GLOB member_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)

add_library(cila_member INTERFACE)
target_sources(cila_member INTERFACE
    ${member_sources}
    ${mbedtls_sources}
    ${lwip}/apps/mqtt/mqtt.c
    ${lwip}/apps/altcp_tls/altcp_tls_mbedtls_mem.c
    # lwIP's own copy of this file is for Mbed TLS 2.
    ${PICO_SDK_PATH}/src/rp2_common/pico_lwip/altcp_tls_mbedtls.c)
target_include_directories(cila_member INTERFACE ${CMAKE_CURRENT_LIST_DIR} ${CMAKE_CURRENT_LIST_DIR}/config)
target_include_directories(cila_member SYSTEM INTERFACE
    ${lwip}/include ${lwip}/apps/altcp_tls ${mbedtls}/include ${mbedtls}/library)
target_compile_definitions(cila_member INTERFACE
    MBEDTLS_CONFIG_FILE="cila_mbedtls_config.h" MBEDTLS_ALLOW_PRIVATE_ACCESS=)
target_link_libraries(cila_member INTERFACE cila)
