quorate_library(catalog PURE
  ROOMS model arguments access roster topology
  PUBLIC quorate_base quorate_proto quorate_fields quorate_auth quorate_routing
  PRIVATE ${XXHASH_LIBRARY})
