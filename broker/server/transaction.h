#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "broker/server/channel_context.h"
#include "broker/server/consuming.h"
#include "broker/server/publishing.h"

namespace quorate::server {

// What a channel in transaction mode has done since its last commit or rollback.
//
// Each queue takes all of a commit's messages for it, or none. Its acknowledgements are sent only
// when all its messages are applied, so a failure in between can repeat work but not lose it.
class Transaction {
 public:
  Transaction(ChannelContext& context, Publishing& publishing, Consuming& consuming)
      : context_(context),
        publishing_(publishing),
        consuming_(consuming),
        size_(context.host().usage().unfinished) {}

  // Copies the message, or fails the channel if the transaction would be too large.
  void Add(const Message& message);
  void Add(const TagRun& run, Outcome outcome) { settlements_.push_back({run, outcome}); }

  void Describe(proto::ChannelReport& report) const;

  // These answer the client.
  void Commit();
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
  };
  struct Settlement {
    TagRun run;
    Outcome outcome;
  };

  Messages TakeMessages();
  void CommitSettlements();

  ChannelContext& context_;
  Publishing& publishing_;
  Consuming& consuming_;
  Messages messages_;
  Share size_;
  std::vector<Settlement> settlements_;
};

}  // namespace quorate::server
