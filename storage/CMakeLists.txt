quorate_library(storage PUBLIC quorate_base quorate_raft PRIVATE quorate_proto)
add_subdirectory(rocks)
