quorate_library(session
  PUBLIC quorate_auth quorate_catalog quorate_fields quorate_message quorate_net
  PRIVATE quorate_cluster quorate_queue)
