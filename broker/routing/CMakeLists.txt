quorate_library(routing PURE PUBLIC quorate_base quorate_fields quorate_message PRIVATE ${XXHASH_LIBRARY})
