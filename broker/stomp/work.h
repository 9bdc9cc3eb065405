#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/btree_set.h"
#include "base/ids.h"
#include "broker/session/channel.h"
#include "broker/stomp/host.h"
#include "broker/stomp/receipts.h"

namespace quorate::stomp {

// A connection's one channel, and the answers to the frames that go through it. Frames are handled
// one at a time, and each ends in a Finish...() or a failure.
class Work final : private session::Channel::Observer {
 public:
  explicit Work(Host& host);

  Host& host() const { return host_; }
  session::Session& session() const { return host_.session(); }
  session::Channel& channel() { return channel_; }
  bool takes_frame() const { return !channel_.waiting() && !receipts_.full(); }

  void Begin(const Frame& frame) { receipt_ = frame.Find("receipt"); }
  // For one who will answer the frame later.
  std::optional<std::string> TakeReceipt() { return std::exchange(receipt_, std::nullopt); }
  // The frame's receipt is to wait until that shard has applied what it has been sent.
  void Touch(GroupId shard);
  void Finish();
  // Takes what has just been routed.
  void FinishByPublishing(const session::Publication& publication);
  void Refuse(std::string_view reason) { channel_.Fail(PreconditionFailed(reason)); }

  // The frame is a COMMIT, which is about to publish so many messages.
  void BeginCommit(uint64_t messages);
  // `held` are the receipts of those.
  void FinishCommit(std::span<std::string> held);

  // Call it after a run of frames. One round trip then serves all their receipts.
  void AwaitTouchedShards();
  // Frees the memory that it is not using.
  void Shrink();

 private:
  void OnWoken() override { host_.Wake(); }
  void OnFailed(const Error& error, bool prompted) override;
  void OnConfirmed(uint64_t last, uint64_t count, bool refused) override;
  void WriteReceipts();

  Host& host_;
  // That of the frame which is being handled.
  std::optional<std::string> receipt_;
  Receipts receipts_;
  absl::btree_set<GroupId> touched_shards_;
  bool is_committing_ = false;
  session::Channel channel_;
};

}  // namespace quorate::stomp
