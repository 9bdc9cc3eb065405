quorate_library(links
  ROOMS settings client carriers bridge
  PUBLIC quorate_amqp091 quorate_amqp10 quorate_fields quorate_session
  PRIVATE ${XXHASH_LIBRARY} quorate_cluster Boost::url)
