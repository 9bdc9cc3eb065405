#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace quorate::raft {

// Each kind has its own connection to a peer, so that bulk never delays a heartbeat.
enum class Traffic : uint8_t { kControl, kData, kSnapshot, kCatalog };

// One connection to a peer. A node may spread its data over several, for threads to share.
struct Track {
  Traffic traffic = Traffic::kControl;
  uint32_t number = 0;

  auto operator<=>(const Track&) const = default;
};

// What one node says to another. The network looks inside neither part.
struct Packet {
  SharedBytes header;
  std::vector<SharedBytes> payloads;
};

// What became of the connections that this node dials to one address.
enum class LinkEvent : uint8_t {
  kUp,             // the control stream was accepted
  kBroken,         // a stream ended, or could not be opened for a reason not named below
  kRefused,        // the host answered, and nothing listens on the port
  kWrongSecret,    // the peer has another cluster secret
  kWrongProtocol,  // the peer speaks no protocol version that this node does
};

// Whether some members may run a release that talks in the clear, and shows a digest of the secret.
enum class OldPeers : uint8_t {
  kNone,
  kUnknown,  // this node belongs to no cluster yet
  kPossible,
};

// Told of what arrives, on any threads, but of each track's packets in order. It must not block.
class NetworkListener {
 public:
  virtual ~NetworkListener() = default;

  virtual void OnPackets(std::vector<Packet> packets) = 0;

  // Called for each stream that breaks and each dial that fails, so an event may repeat.
  virtual void OnLinkEvent(const std::string& address, LinkEvent event) = 0;
};

// One-way, unreliable links between nodes that share a secret. Thread-safe.
class Network {
 public:
  virtual ~Network() = default;

  // Never blocks, and dials `address` (HOST:PORT) for as long as packets are sent to it. Packets of
  // one track arrive in order, but any may be lost: when a stream breaks, or when too
  // much is waiting for it.
  virtual void Send(const std::string& address, Track track, std::vector<Packet> packets) = 0;

  // Until it is called, there are none. Streams that are no longer allowed end.
  virtual void Expect(OldPeers /*old_peers*/) {}
};

}  // namespace quorate::raft
