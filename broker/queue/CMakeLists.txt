quorate_library(queue PUBLIC quorate_base quorate_proto PRIVATE ${XXHASH_LIBRARY})
