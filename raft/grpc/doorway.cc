#include "raft/grpc/doorway.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <set>
#include <system_error>

#include "absl/strings/numbers.h"
#include "base/log.h"
#include "raft/grpc/addresses.h"

namespace quorate::raft {
namespace {

// Every TLS connection begins with a record of this type, and HTTP/2 begins with a 'P'.
constexpr char kTlsHandshake = 22;

// Peers speak at once, so strangers who say nothing displace only each other.
constexpr size_t kMostSilent = 256;
constexpr std::chrono::milliseconds kSilentLimit{5000};
constexpr std::chrono::milliseconds kSweepPeriod{1000};
constexpr std::chrono::milliseconds kAcceptRetryDelay{100};

// As HOST:PORT.
std::string NameOf(const sockaddr* address, socklen_t size) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return address->sa_family == AF_INET6 ? Text("[", host.data(), "]:", port.data())
                                        : Text(host.data(), ":", port.data());
}

void SetOption(const Descriptor& socket, int level, int option, int value) {
  setsockopt(socket.get(), level, option, &value, sizeof value);
}

// Returns zero or an errno.
int ListenAt(const addrinfo& address, std::vector<Descriptor>& listeners) {
  Descriptor listener(socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (listener.get() < 0) return errno;
  SetOption(listener, SOL_SOCKET, SO_REUSEADDR, 1);
  if (address.ai_family == AF_INET6) SetOption(listener, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(listener.get(), address.ai_addr, address.ai_addrlen) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    return errno;
  }
  listeners.push_back(std::move(listener));
  return 0;
}

uint16_t PortOf(const Descriptor& listener) {
  // An IPv4 address has its port in the same place.
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

}  // namespace

Doorway::Doorway() : stop_(eventfd(0, EFD_CLOEXEC)) { CHECK(stop_.get() >= 0); }

Doorway::~Doorway() {
  eventfd_write(stop_.get(), 1);
  if (thread_.joinable()) thread_.join();
}

absl::StatusOr<std::unique_ptr<Doorway>> Doorway::Open(const std::string& address) {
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
  std::unique_ptr<Doorway> doorway(new Doorway());
  std::set<std::string> names;
  int error = EADDRNOTAVAIL;
  for (; found != nullptr && error != EADDRINUSE; found = found->ai_next) {
    const std::string name = NameOf(found->ai_addr, found->ai_addrlen);
    // A hosts file may repeat an address.
    if (!names.insert(name).second) continue;
    const int result = ListenAt(*found, doorway->listeners_);
    if (result == 0 && !IsLoopback(name)) doorway->is_loopback_ = false;
    if (error != 0 || result == EADDRINUSE) error = result;
  }
  if (error != 0) return absl::UnavailableError(explain(std::generic_category().message(error)));
  doorway->port_ = PortOf(doorway->listeners_.front());
  return doorway;
}

void Doorway::Start(std::function<void(Visitor)> receive) {
  receive_ = std::move(receive);
  thread_ = std::thread([this] {
    pthread_setname_np(pthread_self(), "doorway");
    while (Attend()) {
    }
  });
}

bool Doorway::Attend() {
  std::vector<pollfd> watched;
  watched.reserve(silent_.size() + listeners_.size() + 1);
  for (const Visitor& visitor : silent_) watched.push_back({visitor.socket.get(), POLLIN});
  for (const Descriptor& listener : listeners_) watched.push_back({listener.get(), POLLIN});
  watched.push_back({stop_.get(), POLLIN});
  poll(watched.data(), watched.size(),
       silent_.empty() ? -1 : static_cast<int>(kSweepPeriod.count()));

  auto result = watched.begin();
  for (Visitor& visitor : std::exchange(silent_, {})) {
    char first = 0;
    if ((result++)->revents == 0) {
      if (std::chrono::steady_clock::now() < visitor.deadline)
        silent_.push_back(std::move(visitor));
    } else if (recv(visitor.socket.get(), &first, 1, MSG_PEEK) == 1) {
      visitor.speaks_tls = first == kTlsHandshake;
      receive_(std::move(visitor));
    }
  }
  for (const Descriptor& listener : listeners_) {
    if ((result++)->revents != 0) Accept(listener);
  }
  return result->revents == 0;
}

void Doorway::Accept(const Descriptor& listener) {
  sockaddr_storage storage{};
  auto* source = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  Descriptor accepted(accept4(listener.get(), source, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (accepted.get() < 0) {
    // Without descriptors or memory, the listener stays readable.
    if (errno != EAGAIN && errno != ECONNABORTED) std::this_thread::sleep_for(kAcceptRetryDelay);
    return;
  }
  SetOption(accepted, IPPROTO_TCP, TCP_NODELAY, 1);
  if (silent_.size() == kMostSilent) silent_.pop_front();
  silent_.push_back(
      {std::move(accepted), NameOf(source, size), std::chrono::steady_clock::now() + kSilentLimit});
}

}  // namespace quorate::raft
