quorate_library(stream FRONT_END
  ROOMS codec
  PUBLIC quorate_fields quorate_session)
target_compile_definitions(quorate_stream PRIVATE QUORATE_VERSION="${PROJECT_VERSION}")
