#pragma once

#include <grpc/grpc_security.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>

#include <memory>
#include <mutex>
#include <string>

#include "raft/grpc/grpc_network.h"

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

// gRPC's credentials for both ends of a connection, from certificates that can be replaced.
// Thread-safe.
class MutualTls {
 public:
  explicit MutualTls(PeerCertificates certificates) : certificates_(std::move(certificates)) {}

  // Takes effect for later connections.
  void Replace(PeerCertificates certificates);

  std::shared_ptr<grpc::ChannelCredentials> ForDialling();
  // For one server, which this must outlive.
  std::shared_ptr<grpc::ServerCredentials> ForListening();

 private:
  // gRPC calls it before each handshake.
  static grpc_ssl_certificate_config_reload_status Fetch(
      void* self, grpc_ssl_server_certificate_config** config);

  std::mutex mutex_;
  PeerCertificates certificates_;
  bool fetched_ = false;
};

}  // namespace quorate::raft
