#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/fifo.h"
#include "broker/mqtt/flows/host.h"
#include "broker/mqtt/flows/subscriptions.h"
#include "broker/session/publication.h"

namespace quorate::mqtt {

// The messages that a client publishes, from its PUBLISH to the last acknowledgement.
//
// Two kinds go to the registry before they are routed. A retained message is stored first, so that
// a new subscription either finds it or is sent it. One of QoS 2 in a lasting session is given a
// receipt there, by which each queue takes it once whichever node it is sent to again. Later
// messages are staged behind those, to keep their order.
class Intake {
 public:
  // The highest that a client may use.
  static constexpr uint16_t kTopicAliases = 128;

  Intake(Host& host, const Subscriptions& subscriptions);

  bool is_staging() const { return !staged_.empty(); }
  bool has_room() const { return staged_bytes_.amount() < kMostStagedBytes; }

  void Take(Publish publish);
  // For a PUBREL.
  void Release(uint16_t id);
  // For a message that the broker has made for this client. It is in no order with the rest.
  void PublishCopy(const message::Record& record, QueueRef queue);

  // As session::Producer::Observer.
  void OnConfirmed(uint64_t last, bool refused);
  // Call it in each turn.
  void Advance();
  // For a channel that has failed. What is staged is never published.
  void GiveUp();
  // Frees the memory that it is not using.
  void Shrink();

 private:
  static constexpr size_t kMostStagedBytes = 512 << 10;

  // What the client is to be told of a message.
  struct Answer {
    uint16_t id = 0;
    uint8_t qos = 0;
    Reason reason = Reason::kSuccess;
    // It is due once the channel has confirmed so many.
    uint64_t after = 0;
    bool is_published = false;
    message::Receipt receipt;
  };

  struct Staged {
    Answer answer;
    // Empty if there is nothing to publish.
    std::string record;
    bool awaits_registry = false;
    // The client will send it again on another connection, so none behind it may go first.
    bool ends_publishing = false;
    uint64_t version = 0;
  };

  // Returns false if it has failed the connection.
  bool ResolveTopic(Message& message);
  void Stage(const Message& message, session::Publication& publication, Answer answer);
  void OnAdmitted(Staged& staged, Host::Status status, const proto::RegistryReply& reply);
  void PublishStaged(const Staged& staged);
  void Send(session::Publication& publication, Answer answer);
  // For a message that is not published.
  void AnswerInTurn(Answer answer);
  void SendAnswers();
  void Refuse(const Answer& answer);
  session::Registries& registries() const { return host_.clients().registries(); }

  Host& host_;
  const Subscriptions& subscriptions_;
  std::vector<std::string> aliases_;
  Fifo<Staged> staged_;
  // How many have left that.
  uint64_t unstaged_ = 0;
  session::Share staged_bytes_;
  Fifo<Answer> answers_;
  uint64_t published_ = 0;
  uint64_t confirmed_ = 0;
  // The ids that await their PUBREL, unless the registry has them.
  absl::flat_hash_set<uint16_t> received_;
};

// What the registry is to keep of a client's will. Nothing if the client may not publish it.
std::optional<proto::Will> WillOf(Host& host, const Message& will);

}  // namespace quorate::mqtt
