#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/btree_map.h"
#include "broker/amqp10/links/link.h"

namespace quorate::amqp10 {

// One session of AMQP 1.0, from the client's begin until both sides have ended it. It has the
// channel that the client chose, and hands each frame to its link.
class Session final : public Part, private LinkHost {
 public:
  // Answers the begin.
  Session(Host& host, uint16_t channel, const Begin& begin);
  // Tells the cluster nothing: see GiveUp().
  ~Session() override;

  // Returns false if the frame has to wait for a link to finish.
  bool Handle(const Frame& frame);
  // The connection is closing. The session ends its links, without a word to the client.
  void GiveUp();
  void Advance() override;
  void Tick();
  void Describe(proto::SessionReport& report) const;

  bool was_ended_by_client() const { return client_has_ended_; }
  bool is_open() const { return !fault_ && !client_has_ended_ && !has_given_up_; }

 private:
  Host& host() override { return host_; }
  uint16_t channel() const override { return channel_; }
  Outbox& outbox() override { return outbox_; }
  void CountParked(size_t added, size_t removed) override;
  ManagementResponses* FindResponses(std::string_view name) override;
  void Fail(Fault fault) override;
  void OnLinkFinished(uint32_t handle) override;

  bool OnAttach(const Attach& attach, std::string_view encoded);
  void OnFlow(const Flow& flow);
  void OnDisposition(const Disposition& disposition);
  // Fails the session if it returns null.
  Link* FindLink(uint32_t handle);
  void EndLinks(bool gives_up);

  Host& host_;
  const uint16_t channel_;
  const uint32_t handle_max_;
  session::Share counted_;
  session::Share bytes_;
  session::Share parked_bytes_;
  Outbox outbox_;
  absl::btree_map<uint32_t, std::unique_ptr<Link>> links_;
  // Those of them that answer at /management.
  absl::btree_map<uint32_t, ManagementResponses*> responses_;
  std::vector<uint32_t> finished_;
  std::optional<Fault> fault_;
  bool client_has_ended_ = false;
  bool has_given_up_ = false;
  bool has_sent_end_ = false;
};

}  // namespace quorate::amqp10
