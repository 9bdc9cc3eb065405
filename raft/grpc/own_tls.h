#pragma once

#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>

#include <memory>
#include <string>

namespace quorate::raft {

// gRPC's credentials for both ends of a connection, from a key that this process makes for itself.
// The handshake shows only that each end holds the key of its certificate, and looks at no name,
// issuer or date. PeerAuthenticator then demands that a cluster secret has signed that certificate.
class OwnTls {
 public:
  OwnTls();

  // In PEM, as gRPC gives it to the other end.
  const std::string& certificate() const { return certificate_; }

  std::shared_ptr<grpc::ChannelCredentials> ForDialling() const;
  std::shared_ptr<grpc::ServerCredentials> ForListening() const;

 private:
  std::string key_;
  std::string certificate_;
};

}  // namespace quorate::raft
