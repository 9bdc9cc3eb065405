quorate_library(routing PUBLIC quorate_base quorate_amqp PRIVATE ${XXHASH_LIBRARY})
