quorate_library(mqtt FRONT_END
  PUBLIC quorate_fields quorate_session)
set_target_properties(quorate_mqtt PROPERTIES LINKER_LANGUAGE CXX)
