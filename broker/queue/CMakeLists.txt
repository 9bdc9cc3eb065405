quorate_library(queue PURE
  ROOMS model messages consumers streams forwarding registry shard
  PUBLIC quorate_base quorate_proto quorate_message
  PRIVATE ${XXHASH_LIBRARY})
