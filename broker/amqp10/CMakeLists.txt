quorate_library(amqp10 FRONT_END
  ROOMS codec filters wire links
  PUBLIC quorate_fields quorate_session
  PRIVATE Boost::url)
target_compile_definitions(quorate_amqp10 PRIVATE QUORATE_VERSION="${PROJECT_VERSION}")
