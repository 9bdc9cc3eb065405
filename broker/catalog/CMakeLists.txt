quorate_library(catalog PURE
  PUBLIC quorate_base quorate_proto quorate_amqp quorate_auth quorate_routing
  PRIVATE ${XXHASH_LIBRARY})
