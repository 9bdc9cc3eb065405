#include "raft/grpc/admission.h"

#include <netdb.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <system_error>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/log.h"

namespace quorate::raft {
namespace {

std::string DigestOf(std::string_view secret) {
  const std::string input = Text("quorate cluster secret\n", secret);
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(input.data()), input.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

bool ShareOne(std::string_view presented, const std::vector<std::string>& known) {
  // Otherwise one stream could try hundreds of guesses.
  if (presented.size() > kMostSecrets * SHA256_DIGEST_LENGTH) return false;
  for (; presented.size() >= SHA256_DIGEST_LENGTH; presented.remove_prefix(SHA256_DIGEST_LENGTH)) {
    for (const std::string& digest : known) {
      if (CRYPTO_memcmp(presented.data(), digest.data(), digest.size()) == 0) return true;
    }
  }
  return false;
}

// Returns zero or an errno.
int TryBind(const addrinfo& address) {
  const int socket_fd = socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (socket_fd < 0) return errno;
  const int on = 1;
  setsockopt(socket_fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  const int error = bind(socket_fd, address.ai_addr, address.ai_addrlen) == 0 ? 0 : errno;
  close(socket_fd);
  return error;
}

}  // namespace

Admission::Admission(const GrpcNetworkOptions& options)
    : oldest_protocol_(options.oldest_protocol), newest_protocol_(options.newest_protocol) {
  SetSecrets(options.secrets);
}

void Admission::SetSecrets(const std::vector<std::string>& secrets) {
  const std::lock_guard lock(mutex_);
  digests_.clear();
  for (const std::string& secret : secrets) digests_.push_back(DigestOf(secret));
  if (secrets.empty()) digests_.push_back(DigestOf(""));
  ++revision_;
}

std::string Admission::secret_digests() const {
  const std::lock_guard lock(mutex_);
  return absl::StrJoin(digests_, "");
}

std::string Admission::protocols() const { return Text(oldest_protocol_, "-", newest_protocol_); }

absl::Status Admission::Check(std::string_view secret_digests, std::string_view protocols) const {
  if (const std::lock_guard lock(mutex_); !ShareOne(secret_digests, digests_)) {
    return absl::UnauthenticatedError("it has another cluster secret");
  }
  const std::pair<absl::string_view, absl::string_view> range =
      absl::StrSplit(ToAbsl(protocols), '-');
  uint32_t oldest = 0;
  uint32_t newest = 0;
  if (!absl::SimpleAtoi(range.first, &oldest) || !absl::SimpleAtoi(range.second, &newest)) {
    return absl::FailedPreconditionError("it names no protocol version");
  }
  if (oldest > newest_protocol_ || newest < oldest_protocol_) {
    return absl::FailedPreconditionError(Text("it speaks protocol versions ", oldest, "-", newest,
                                              ", and this node ", this->protocols()));
  }
  return absl::OkStatus();
}

absl::Status CheckCanListen(const std::string& address) {
  const auto explain = [&](std::string_view why) {
    return Text("cannot listen for peers on ", address, ": ", why);
  };
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(address.substr(colon + 1), &port) ||
      port > UINT16_MAX) {
    return absl::InvalidArgumentError(explain("expected HOST:PORT"));
  }
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);

  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), Text(port).c_str(), &hints, &found); error != 0) {
    return absl::InvalidArgumentError(explain(gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, &freeaddrinfo);

  // A name may also have addresses of a family that this host lacks. One that is taken is fatal,
  // though, since peers would reach the other process there.
  int error = EADDRNOTAVAIL;
  for (; found != nullptr && error != EADDRINUSE; found = found->ai_next) {
    const int result = TryBind(*found);
    if (error != 0 || result == EADDRINUSE) error = result;
  }
  if (error == 0) return absl::OkStatus();
  return absl::UnavailableError(explain(std::generic_category().message(error)));
}

}  // namespace quorate::raft
