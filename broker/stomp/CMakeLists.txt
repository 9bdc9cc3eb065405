quorate_library(stomp FRONT_END
  PUBLIC quorate_fields quorate_session)
set_target_properties(quorate_stomp PROPERTIES LINKER_LANGUAGE CXX)
