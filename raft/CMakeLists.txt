quorate_library(raft PUBLIC quorate_base quorate_proto)
add_subdirectory(grpc)
