quorate_library(amqp091 FRONT_END
  ROOMS codec
  PUBLIC quorate_fields quorate_session)
target_compile_definitions(quorate_amqp091 PRIVATE QUORATE_VERSION="${PROJECT_VERSION}")
