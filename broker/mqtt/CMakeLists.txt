quorate_library(mqtt FRONT_END
  ROOMS codec flows
  PUBLIC quorate_fields quorate_session)
