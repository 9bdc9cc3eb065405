#pragma once

#include <optional>
#include <vector>

#include "absl/container/btree_map.h"
#include "broker/message/receipt.h"
#include "broker/mqtt/flows/host.h"

namespace quorate::mqtt {

// The deliveries of QoS 1 and 2 that a client has yet to finish with, by packet id.
//
// A message of a lasting session's queue has its id from its place there, so every node gives it
// the same. At QoS 2 the registry also notes it before the PUBLISH and before the PUBREL, and
// forgets it after the queue has. So the next connection knows which of the two to send again.
class SentPackets {
 public:
  struct Parcel {
    // As in session::Delivery.
    uint64_t tag = 0;
    uint8_t qos = 0;
    // Present if it is from a lasting session's queue.
    std::optional<message::Receipt> receipt;
  };

  explicit SentPackets(Host& host) : host_(host) {}

  // Takes up what earlier connections have left unfinished.
  void Inherit(const proto::SessionNotes& notes);
  void set_queue(QueueRef queue) { queue_ = queue; }

  // What an earlier connection has done with the message.
  enum class Past : uint8_t { kNothing, kPublished, kReleased };
  // Call it for each delivery with a receipt. One that is kReleased needs nothing more.
  Past Recognize(uint64_t tag, const message::Receipt& receipt);
  // For one that is kPublished and cannot be sent again.
  void Withdraw(const message::Receipt& receipt) {
    OnReceived(IdOf(receipt), entries_.at(IdOf(receipt)));
  }

  // Gives it an id, or zero if that has to wait.
  uint16_t Open(const Parcel& parcel);
  // Whether its PUBLISH may go now. It is then taken to have gone.
  bool Send(uint16_t id);
  // For a PUBACK, a PUBREC or a PUBCOMP.
  void Handle(Kind kind, const Acknowledgement& acknowledgement);
  // Call it in each turn.
  void Advance();

 private:
  // The higher ids are for messages that no later connection will send again.
  static constexpr uint16_t kLastingIds = 32768;

  enum class Stage : uint8_t {
    kNotingPublish,
    kAwaitingPuback,
    kAwaitingPubrec,
    kNotingRelease,
    kAwaitingPubcomp,
    // The client is done with it, but its message may still be in the queue.
    kCompleted,
    // It has been settled there, and that is on its way.
    kRetiring,
  };

  struct Entry {
    // Zero while an inherited one's message has not come again.
    uint64_t tag = 0;
    // Present if the registry knows of it.
    std::optional<message::Receipt> noted;
    Stage stage = Stage::kAwaitingPuback;
    // It counts toward the client's Receive Maximum.
    bool is_sent = false;
    bool is_message_gone = false;
  };

  static uint16_t IdOf(const message::Receipt& receipt) {
    return static_cast<uint16_t>(((receipt.number - 1) % kLastingIds) + 1);
  }
  uint16_t FindFreeId();
  void Note(uint16_t id, Entry& entry, bool is_received);
  void OnReceived(uint16_t id, Entry& entry);
  void Complete(uint16_t id, Entry& entry, session::Outcome outcome);
  void OnMessageGone(uint16_t id, Entry& entry);
  void Forget(uint16_t id);

  Host& host_;
  QueueRef queue_;
  absl::btree_map<uint16_t, Entry> entries_;
  // Those whose messages may yet come again.
  std::vector<uint16_t> inherited_;
  // Those that are to be settled in the next turn, and those that have been.
  std::vector<uint16_t> completed_;
  std::vector<uint16_t> retiring_;
  size_t sent_ = 0;
  uint16_t last_id_ = 0;
};

}  // namespace quorate::mqtt
