#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

namespace quorate::raft {

// Where the open streams of nodes that go by a host name come from. A node that returns with
// another IP address can be dialled there, while its name still leads to the old one. Thread-safe.
class Callers {
 public:
  // `stream` identifies the entry. `advertised` is the caller's HOST:PORT, and is ignored unless
  // HOST is a name. `source` is as gRPC gives it, such as ipv4:10.0.0.7:49152.
  void Add(const void* stream, std::string_view advertised, std::string_view source);
  void Remove(const void* stream);

  // A gRPC target: the advertised port, at the source of that node's newest stream.
  std::optional<std::string> Find(std::string_view advertised) const;

 private:
  struct Caller {
    const void* stream;
    std::string target;
  };

  mutable std::mutex mutex_;
  std::multimap<std::string, Caller, std::less<>> callers_;
};

}  // namespace quorate::raft
