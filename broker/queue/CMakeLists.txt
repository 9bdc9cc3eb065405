quorate_library(queue PUBLIC quorate_base quorate_proto quorate_amqp PRIVATE ${XXHASH_LIBRARY})
