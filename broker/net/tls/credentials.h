#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "base/time.h"

namespace quorate::tls {

// Paths of PEM files.
struct Files {
  // The node's certificate, and then any intermediate ones.
  std::string certificate;
  std::string key;
  // Those that may sign the other end's certificate. Optional. An intermediate one needs no root.
  std::string authorities;
};

// What the files held at one moment.
struct Credentials {
  Files files;
  std::string certificate;
  std::string key;
  std::string authorities;
};

absl::StatusOr<Credentials> ReadCredentials(const Files& files);

struct Context {
  std::shared_ptr<SSL_CTX> handle;
  // When the first of the node's own certificates does.
  WallTime expires;
};

// Makes a context for TLS 1.2 and later that shows the certificate and trusts only the authorities.
// An error names the file that does not parse, or the key that does not fit.
absl::StatusOr<Context> MakeContext(const Credentials& credentials);

// The same for a client, each of whose files is optional. Without authorities it trusts the
// system's.
absl::StatusOr<Context> MakeClientContext(const Credentials& credentials);

// The authorities as PEM in which each intermediate one is marked as trusted in its own right. That
// is the only way to tell gRPC so.
absl::StatusOr<std::string> MarkAuthoritiesTrusted(const Credentials& credentials);

// Says why a node with the same authorities would refuse this one, dialled or dialling, when it is
// known to the others as `host`.
absl::Status CheckFitForPeers(const Context& context, const std::string& host);

}  // namespace quorate::tls
