quorate_library(queue PURE PUBLIC quorate_base quorate_proto quorate_amqp PRIVATE ${XXHASH_LIBRARY})
