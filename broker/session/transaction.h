#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "broker/session/channel.h"

namespace quorate::session {

// What a channel in transaction mode has done since its last commit or rollback.
//
// Each queue takes all of a commit's messages for it, or none. Its acknowledgements are sent only
// when all its messages are applied, so a failure in between can repeat work but not lose it.
class Transaction {
 public:
  explicit Transaction(Channel& channel)
      : channel_(channel), size_(channel.session().usage().unfinished) {}

  // Copies the message, or fails the channel if the transaction would be too large.
  void Add(const Publication& publication);
  void Add(const TagRun& run, Outcome outcome) { settlements_.push_back({run, outcome}); }
  void Describe(proto::ChannelReport& report) const;

  // Runs `done` when all is applied, or fails the channel.
  void Commit(Task done);
  void Rollback();

 private:
  struct Routing {
    size_t queue_count = 0;
    uint8_t caller_count = 0;
    bool mandatory = false;
  };
  // One entry of `routings` for each message, whose records and queues lie end to end. A
  // record is followed by its callers' addresses, as short strings.
  struct Messages {
    std::string records;
    std::vector<QueueRef> queues;
    std::vector<Routing> routings;
    // Of each message once for each of its shards, and the most shards that one has.
    size_t bytes_to_send = 0;
    size_t most_shards = 0;
    // Some were routed to a migration's queue.
    bool needs_bridge = false;
  };
  struct Settlement {
    TagRun run;
    Outcome outcome;
  };

  Messages TakeMessages();
  void CommitSettlements(Task done);

  Channel& channel_;
  Messages messages_;
  Share size_;
  std::vector<Settlement> settlements_;
};

}  // namespace quorate::session
