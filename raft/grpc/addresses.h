#pragma once

#include <cstdint>
#include <future>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace quorate::raft {

// Of a HOST:PORT.
bool HasHostName(std::string_view address);

// Whether a HOST:PORT, or every address of a gRPC target, is on loopback. The only name that counts
// is localhost.
bool IsLoopback(std::string_view addresses);

// Asks the system's resolver for the host of a HOST:PORT, on a thread of its own, and yields a gRPC
// target with every address found. The future may be dropped without waiting.
//
// gRPC's own resolver waits for a name server even for a name in /etc/hosts, and would have to
// finish within the short time that a dial is given.
std::future<absl::StatusOr<std::string>> LookUp(std::string address);

// What the open streams tell of the IP addresses of nodes that go by a host name. A node that has
// moved can be dialled there while its name still leads to the old address. Thread-safe.
//
// `stream` identifies the stream that a lead came from, and `address` is an advertised HOST:PORT.
class Whereabouts {
 public:
  // From the weakest to the strongest.
  enum class Evidence : uint8_t { kHearsay, kCalledFromThere, kAnsweredThere };

  struct Lead {
    // For gRPC, such as ipv4:10.0.0.7:25672.
    std::string target;
    Evidence evidence = Evidence::kHearsay;

    bool operator==(const Lead&) const = default;
  };

  // `source` is as gRPC gives it, such as ipv4:10.0.0.7:49152.
  void AddCaller(const void* stream, std::string_view address, std::string_view source);
  void AddAnswer(const void* stream, std::string_view address, std::string target);
  // Takes another node's Report().
  void AddHearsay(const void* stream, std::string_view report);
  void Remove(const void* stream);

  // The strongest lead, and of those the newest.
  std::optional<Lead> Find(std::string_view address) const;

  // All but hearsay, as lines of ADDRESS TARGET.
  std::string Report() const;

 private:
  struct Entry {
    const void* stream;
    Lead lead;
  };

  void Add(const void* stream, std::string_view address, Lead lead);

  mutable std::mutex mutex_;
  std::multimap<std::string, Entry, std::less<>> entries_;
};

}  // namespace quorate::raft
