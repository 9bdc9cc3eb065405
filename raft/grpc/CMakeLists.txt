quorate_library(raft_grpc
  PUBLIC quorate_raft
  PRIVATE gRPC::grpc++ OpenSSL::Crypto ${ARGON2_LIBRARY})
