quorate_library(routing PURE PUBLIC quorate_base quorate_amqp PRIVATE ${XXHASH_LIBRARY})
