#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "base/log.h"
#include "broker/queue/shard/browsing.h"
#include "broker/queue/testing/replica.h"
#include "broker/queue/testing/scenario.h"

namespace quorate::queue {
namespace {

using Command = proto::ShardCommand;

// Gives the same random entries to a replica that keeps everything in memory and to one that
// checkpoints, restarts and stalls.
class RandomRun {
 public:
  explicit RandomRun(uint64_t seed, bool looks_ahead = false)
      : random_(seed), looks_ahead_(looks_ahead) {}

  void Step() {
    now_ += Duration(Below(4));
    // That outlasts the pause after a get.
    if (looks_ahead_ && OneIn(10)) now_ += Duration(1000);
    if (OneIn(50)) now_ -= Duration(3);
    log_.emplace_back(now_, MakeBatch());
    const Index index(log_.size());
    ASSERT_TRUE(steady_.Apply(index, now_, log_.back().second).ok());
    ApplyToRestless(index);
    Disturb();
    Compare();
  }

  // Deleting every queue must leave nothing on disk but the shard's own record.
  void Finish() {
    ASSERT_EQ(steady_.stalls(), 0);
    BatchBuilder batch;
    for (uint64_t queue = 1; queue < reference().next_queue_id().value(); ++queue) {
      Command command;
      command.mutable_delete_queue()->set_queue(queue);
      batch.AddCommand(command);
      command.mutable_trim_outbox()->set_queue(queue);
      command.mutable_trim_outbox()->set_through(UINT64_MAX);
      batch.AddCommand(command);
    }
    Command end;
    end.mutable_end_incarnations()->set_through(UINT64_MAX);
    batch.AddCommand(end);
    ASSERT_TRUE(restless_.Apply(Index(log_.size() + 1), now_, batch.Finish({})).ok());
    FinishWriting();
    restless_.Checkpoint();
    EXPECT_EQ(restless_.segment_count(), 0);
    EXPECT_EQ(restless_.records().size(), 1);
    EXPECT_FALSE(restless_.shard().NextWakeup());
  }

  int stalls() const { return restless_.stalls(); }
  int deliveries() const { return deliveries_; }
  int reserved() const { return reserved_; }

 private:
  struct Holder {
    SenderId sender;
    uint64_t consumer = 0;
    uint64_t next_number = 1;
  };

  Shard& reference() { return steady_.shard(); }
  uint64_t Below(uint64_t limit) { return random_() % limit; }
  bool OneIn(uint64_t odds) { return Below(odds) == 0; }

  uint64_t AnyQueue() {
    const std::vector<QueueOrigin> queues = reference().Queues();
    if (queues.empty() || OneIn(20)) return Below(reference().next_queue_id().value() + 1);
    return queues[Below(queues.size())].id.value();
  }

  // Favours the newest, which are the likeliest to exist.
  Holder AnyHolder(SenderId sender) {
    const std::vector<Holder>& holders = holders_[sender];
    if (holders.empty()) return {};
    return holders[holders.size() - 1 - Below(std::min<size_t>(holders.size(), 8))];
  }

  uint64_t NewConsumer(SenderId sender) {
    holders_[sender].push_back({sender, holders_[sender].size() + 1});
    return holders_[sender].size();
  }

  proto::QueueConfig MakeConfig() {
    proto::QueueConfig config;
    config.set_auto_delete(OneIn(6));
    config.set_dead_letters(OneIn(2));
    config.set_keeps_dead_letters(config.dead_letters() && OneIn(2));
    config.set_single_active_consumer(OneIn(5));
    config.set_holds_delayed(OneIn(10));
    config.set_overflow(static_cast<proto::QueueConfig::Overflow>(Below(3)));
    if (OneIn(4)) config.set_message_ttl_ms(Below(100));
    if (OneIn(6)) config.set_expires_ms(Below(200));
    if (OneIn(4)) config.set_max_length(Below(30));
    if (OneIn(6)) config.set_max_length_bytes(Below(300));
    if (OneIn(3)) config.set_max_priority(Below(4));
    if (OneIn(3)) config.set_delivery_limit(Below(3));
    if (OneIn(4)) {
      config.set_delayed_retry(static_cast<proto::QueueConfig::DelayedRetry>(Below(4)));
      config.set_delayed_retry_min_ms(Below(30));
      config.set_delayed_retry_max_ms(Below(60));
    }
    if (OneIn(4)) {
      config.set_deduplicate(true);
      config.set_deduplication_size(Below(200));
      if (OneIn(2)) config.set_deduplication_ttl_ms(Below(100));
    }
    // Few of those would let anything be reserved.
    if (looks_ahead_ && !OneIn(4)) {
      config.clear_max_length();
      config.clear_max_length_bytes();
      config.clear_max_priority();
      config.clear_message_ttl_ms();
    }
    return config;
  }

  void AddMessages(BatchBuilder& batch) {
    const std::set<QueueId> chosen{QueueId(AnyQueue()), QueueId(AnyQueue())};
    const std::vector<QueueId> targets(chosen.begin(), chosen.end());
    const bool forwarded = OneIn(6);
    const uint64_t commit = OneIn(3) ? published_ + 1 : 0;
    ForwardMark mark{.source = {GroupId(9), QueueId(Below(2))}};
    mark.floor = 1 + log_.size() + Below(10);
    mark.number = mark.floor + Below(10);
    if (const auto outbox = reference().ReadOutbox(targets[0], 0, 1); !outbox.empty() && OneIn(2)) {
      mark.returns = true;
      mark.number = outbox[0].number + Below(3);
    }
    for (uint64_t left = 1 + Below(OneIn(12) ? 200 : 8); left > 0; --left, ++mark.number) {
      const std::string body = Text("m", ++published_);
      const std::string id = Text(Below(300));
      message::Record record{.body = body, .priority = static_cast<uint8_t>(Below(4))};
      if (OneIn(6)) record.ttl = Duration(Below(60));
      if (OneIn(2)) record.delay = Duration(OneIn(3) ? 0 : Below(200));
      if (OneIn(2)) record.deduplication_id = id;
      if (forwarded) {
        if (mark.returns && !OneIn(3)) record.demise = message::Demise{.time = now_};
        batch.AddForwarded(targets, record, mark);
      } else if (commit != 0) {
        batch.AddCommitted(targets, record, commit);
      } else {
        batch.AddMessage(targets, record);
      }
    }
  }

  void FillLimits(Command::Limits& limits) {
    limits.set_prefetch(OneIn(4) ? 0 : 1 + Below(12));
    limits.set_needs_loans(OneIn(5));
    if (!looks_ahead_ && OneIn(4)) limits.set_credit_end(1 + Below(60));
  }

  Command MakeConsumerCommand(SenderId sender) {
    Command command;
    const Holder holder = AnyHolder(sender);
    const uint64_t choice = Below(looks_ahead_ ? 26 : 20);
    if (choice < 2) {
      command.mutable_consume()->set_queue(AnyQueue());
      command.mutable_consume()->set_consumer(NewConsumer(sender));
      command.mutable_consume()->set_exclusive(OneIn(10));
      command.mutable_consume()->set_priority(static_cast<int64_t>(Below(2)));
      if (OneIn(4)) command.mutable_consume()->set_window_cut(kConsumerWindow - Below(2000));
      FillLimits(*command.mutable_consume()->mutable_limits());
    } else if (choice < 4) {
      command.mutable_get()->set_queue(AnyQueue());
      command.mutable_get()->set_consumer(NewConsumer(sender));
    } else if (choice < 6) {
      command.mutable_cancel()->set_consumer(holder.consumer);
      command.mutable_cancel()->set_release(OneIn(2));
    } else if (choice < 7) {
      command.mutable_set_limits()->set_consumer(holder.consumer);
      FillLimits(*command.mutable_set_limits()->mutable_limits());
    } else if (choice < 9) {
      command.mutable_lend()->set_consumer(holder.consumer);
      command.mutable_lend()->set_credit(Below(6));
    } else if (choice < 10 && OneIn(2)) {
      command.mutable_query_credit()->set_consumer(holder.consumer);
      command.mutable_query_credit()->set_drains(OneIn(2));
    } else if (choice < 10) {
      command.mutable_drained()->set_consumer(holder.consumer);
      command.mutable_drained()->set_cost(Below(5000));
    } else if (choice > 20) {
      command.mutable_look_ahead()->set_consumer(holder.consumer);
      command.mutable_look_ahead()->set_count(Below(10));
    } else if (choice == 20) {
      command.mutable_return_reserve()->set_consumer(holder.consumer);
      command.mutable_return_reserve()->set_handed(Below(holder.next_number + 1));
    } else {
      Command::Settle& settle = *command.mutable_settle();
      settle.set_consumer(holder.consumer);
      settle.set_outcome(static_cast<Command::Settle::Outcome>(OneIn(2) ? 0 : Below(5)));
      settle.add_ranges(OneIn(3) ? 0 : Below(holder.next_number));
      settle.add_ranges(OneIn(2) ? UINT64_MAX : Below(10));
      if (OneIn(3)) settle.set_annotations(Annotation(Text("x-", Below(3)), Text(Below(100))));
    }
    return command;
  }

  // Mostly of messages that are ready.
  Command::Replay MakeReplay(uint64_t queue) {
    Command::Replay replay;
    replay.set_queue(queue);
    if (OneIn(3)) replay.set_destination(OneIn(2) ? "here" : "there");
    replay.set_drops(OneIn(5));
    proto::BrowseQuestion question;
    question.mutable_among()->set_queue(queue);
    question.set_count(100);
    const BrowsedPage page = Browse(reference(), question);
    for (const proto::BrowsedMessage& message : page.answer.messages()) {
      if (!OneIn(10)) continue;
      replay.add_messages(message.lane());
      replay.add_messages(OneIn(10) ? Below(2 * message.id()) : message.id());
    }
    return replay;
  }

  Command MakeQueueCommand() {
    Command command;
    const uint64_t queue = AnyQueue();
    if (reference().queue_count() < 4) {
      *command.mutable_create_queue()->mutable_config() = MakeConfig();
    } else if (OneIn(12)) {
      command.mutable_delete_queue()->set_queue(queue);
      command.mutable_delete_queue()->set_if_unused(OneIn(3));
    } else if (OneIn(6)) {
      command.mutable_configure_queue()->set_queue(queue);
      *command.mutable_configure_queue()->mutable_config() = MakeConfig();
    } else if (OneIn(10)) {
      command.mutable_purge_queue()->set_queue(queue);
    } else if (OneIn(30)) {
      command.mutable_set_version()->set_version(OneIn(2) ? kSafeMovesVersion : kBoundedVersion);
    } else if (OneIn(10)) {
      command.mutable_retry_kept()->set_queue(queue);
    } else if (OneIn(3)) {
      *command.mutable_replay() = MakeReplay(queue);
    } else if (const auto outbox = reference().ReadOutbox(QueueId(queue), 0, 1); !outbox.empty()) {
      command.mutable_trim_outbox()->set_queue(queue);
      command.mutable_trim_outbox()->set_through(outbox[0].number + Below(150));
    } else {
      command.mutable_inspect_queue()->set_queue(queue);
      command.mutable_inspect_queue()->set_renew(OneIn(2));
    }
    return command;
  }

  SharedBytes MakeBatch() {
    Command command;
    if (looks_ahead_ && log_.empty()) {
      command.mutable_set_version()->set_version(kLookAheadVersion);
      return BatchOf(command);
    }
    if (reference().NextWakeup().value_or(WallTime::max()) <= now_ && OneIn(2)) {
      command.mutable_tick();
      return BatchOf(command);
    }
    if (OneIn(80)) {
      command.mutable_end_incarnations()->set_through(oldest_incarnation_++);
      return BatchOf(command);
    }
    if (OneIn(40)) {
      command.mutable_verify()->set_index(reference().verification().index.value());
      command.mutable_verify()->set_hash(reference().verification().hash);
      return BatchOf(command);
    }
    const SenderId sender{Incarnation(oldest_incarnation_ + Below(2)), 0};
    BatchBuilder batch;
    for (uint64_t left = 1 + Below(5); left > 0; --left) {
      if (OneIn(4)) {
        AddMessages(batch);
        continue;
      }
      command = OneIn(4) ? MakeQueueCommand() : MakeConsumerCommand(sender);
      command.set_request(Below(3));
      batch.AddCommand(command);
    }
    return batch.Finish(NextOrigin(reference(), sender, OneIn(4) ? seen_[sender] : 0));
  }

  void ApplyToRestless(Index index) {
    const auto& [stamp, batch] = log_[index.value() - 1];
    const absl::Status status = restless_.Apply(index, stamp, batch, [&] {
      if (OneIn(8)) FinishWriting();
      if (OneIn(8)) restless_.shard().TrimCache();
    });
    ASSERT_TRUE(status.ok()) << status;
  }

  void FinishWriting() {
    if (!writing_) return;
    restless_.Write(*writing_);
    writing_.reset();
    written_index_ = writing_index_;
  }

  void Disturb() {
    if (OneIn(3)) FinishWriting();
    if (!writing_ && OneIn(5)) {
      writing_ = restless_.shard().Checkpoint();
      writing_index_ = log_.size();
      if (OneIn(2)) {
        FinishWriting();
        restless_.ExpectDiskMatches();
      }
    }
    if (OneIn(10)) restless_.shard().TrimCache();
    for (const IndexWant& want : restless_.shard().TakeIndexWants()) wants_.push_back(want);
    if (OneIn(3)) {
      for (const IndexWant& want : std::exchange(wants_, {})) restless_.Provide(want);
    }
    if (OneIn(15)) {
      writing_.reset();
      restless_.Restart();
      for (size_t i = written_index_ + 1; i <= log_.size(); ++i) ApplyToRestless(Index(i));
    }
  }

  static std::string Describe(TestReplica& replica, SenderId sender,
                              const proto::ShardEvent& event) {
    std::string text = event.SerializeAsString();
    std::vector<HeldDelivery> found;
    replica.shard().FindDeliveries(sender, ConsumerId(event.deliveries().consumer()),
                                   event.deliveries().first(), event.deliveries().count(), found);
    for (const HeldDelivery& each : found) {
      text += Text(" ", each.number, ":", replica.Body(each.lane, each.id, each.record), "x",
                   each.delivery_count, each.redelivered ? "r" : "", each.failures,
                   each.annotations.view());
    }
    return text;
  }

  static std::string DescribeQueues(TestReplica& replica) {
    const Shard& shard = replica.shard();
    std::string text;
    for (const QueueOrigin& queue : shard.Queues()) {
      const QueueCounts counts = shard.Counts(queue.id).value_or(QueueCounts{});
      text += Text(queue.id, ":", counts.ready, ",", counts.ready_body_bytes, ",",
                   counts.unacknowledged, ",", counts.unacknowledged_body_bytes, ",",
                   counts.delayed, ",", counts.consumers, " ");
    }
    for (const QueueId queue : shard.QueuesWithOutbox()) {
      for (const OutboxMessage& each : shard.ReadOutbox(queue, 0, 3)) {
        text += Text(each.number, "=", replica.Body(each.lane, each.id, each.record),
                     each.annotations, " ");
      }
    }
    return text;
  }

  // Every live message is ready, held, delayed or in the outbox, and in only one of those.
  void ExpectNoLeak() {
    std::map<QueueId, uint64_t> live;
    for (const LiveIds& lane : restless_.shard().AllLiveIds()) {
      for (const IdRange& range : lane.ranges) live[lane.lane.queue] += range.end - range.begin;
    }
    for (const QueueOrigin& queue : reference().Queues()) {
      const QueueCounts counts = reference().Counts(queue.id).value_or(QueueCounts{});
      ASSERT_EQ(live[queue.id], counts.ready + counts.unacknowledged + counts.delayed +
                                    counts.outbox + counts.kept);
    }
  }

  void Compare() {
    const Shard& other = restless_.shard();
    ASSERT_EQ(reference().Senders(), other.Senders());
    for (const SenderId sender : reference().Senders()) {
      const auto expected = reference().Events(sender, seen_[sender] + 1);
      const auto actual = other.Events(sender, seen_[sender] + 1);
      ASSERT_EQ(expected.size(), actual.size());
      for (size_t i = 0; i < expected.size(); ++i) {
        ASSERT_EQ(Describe(steady_, sender, expected[i]), Describe(restless_, sender, actual[i]));
        if (!expected[i].has_deliveries()) continue;
        const proto::ShardEvent::Deliveries& run = expected[i].deliveries();
        Holder& holder = holders_[sender][run.consumer() - 1];
        ASSERT_EQ(run.first(), holder.next_number);
        holder.next_number += run.count();
        deliveries_ += static_cast<int>(run.count());
        reserved_ += static_cast<int>(run.reserved());
      }
      seen_[sender] += expected.size();
    }
    ASSERT_EQ(reference().NextWakeup(), other.NextWakeup());
    ASSERT_EQ(DescribeQueues(steady_), DescribeQueues(restless_));
    ASSERT_FALSE(other.verification().diverged_at);
    ExpectNoLeak();
    // Taken at different moments, so that a change which went unnoted makes the two differ.
    if (OneIn(3)) reference().Hash();
    if (OneIn(10)) {
      ASSERT_EQ(reference().Hash(), other.Hash());
    }
  }

  std::mt19937_64 random_;
  const bool looks_ahead_;
  WallTime now_{Duration(1'000'000)};
  std::vector<std::pair<WallTime, SharedBytes>> log_;
  TestReplica steady_{1};
  TestReplica restless_{5};
  std::optional<ShardCheckpoint> writing_;
  size_t writing_index_ = 0;
  size_t written_index_ = 0;
  std::vector<IndexWant> wants_;
  uint64_t oldest_incarnation_ = 1;
  uint64_t published_ = 0;
  int deliveries_ = 0;
  int reserved_ = 0;
  std::map<SenderId, uint64_t> seen_;
  std::map<SenderId, std::vector<Holder>> holders_;
};

TEST(ShardRandomTest, CheckpointsRestartsAndStallsChangeNothing) {
  int stalls = 0;
  int deliveries = 0;
  for (uint64_t seed = 1; seed <= 12; ++seed) {
    RandomRun run(seed);
    for (int step = 0; step < 400; ++step) {
      run.Step();
      ASSERT_FALSE(HasFailure()) << "seed " << seed << ", step " << step;
    }
    run.Finish();
    ASSERT_FALSE(HasFailure()) << "seed " << seed;
    stalls += run.stalls();
    deliveries += run.deliveries();
  }
  EXPECT_GT(stalls, 500);
  EXPECT_GT(deliveries, 5000);
}

TEST(ShardRandomTest, NorDoTheyChangeWhatIsReserved) {
  int reserved = 0;
  for (uint64_t seed = 1; seed <= 24; ++seed) {
    RandomRun run(seed, /*looks_ahead=*/true);
    for (int step = 0; step < 400; ++step) {
      run.Step();
      ASSERT_FALSE(HasFailure()) << "seed " << seed << ", step " << step;
    }
    run.Finish();
    ASSERT_FALSE(HasFailure()) << "seed " << seed;
    reserved += run.reserved();
  }
  EXPECT_GT(reserved, 300);
}

}  // namespace
}  // namespace quorate::queue
