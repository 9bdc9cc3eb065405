quorate_library(stomp FRONT_END
  ROOMS codec
  PUBLIC quorate_fields quorate_session
  PRIVATE OpenSSL::Crypto)
target_compile_definitions(quorate_stomp PRIVATE QUORATE_VERSION="${PROJECT_VERSION}")
