quorate_library(raft_grpc PUBLIC quorate_base PRIVATE gRPC::grpc++ OpenSSL::Crypto)
