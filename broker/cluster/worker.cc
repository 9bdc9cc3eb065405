#include "broker/cluster/worker.h"

#include <algorithm>
#include <utility>

#include "broker/cluster/replica.h"
#include "broker/cluster/timing.h"

namespace quorate::cluster {

void OnEveryLoop(const Crew& crew, const std::function<void(Worker&)>& task, Task done) {
  struct Countdown {
    std::atomic<size_t> left;
    Task done;
  };
  const auto countdown = std::make_shared<Countdown>();
  countdown->left = crew.size();
  countdown->done = std::move(done);
  for (const std::unique_ptr<Worker>& worker : crew) {
    worker->context().loop.Post([&target = *worker, task, countdown] {
      task(target);
      if (--countdown->left == 0 && countdown->done) {
        target.context().site.loops.front()->Post(std::move(countdown->done));
      }
    });
  }
}

void Worker::Tick() {
  context_.courier.SetMuted(context_.site.disk->StalledFor() >= kStallLimit);
  shards_.Tick();
  AnnounceCurrentReplicas();
  gateway_.Tick();
  if (caught_up_at_ != context_.roster().revision() && shards_.IsCaughtUp()) {
    caught_up_at_ = context_.roster().revision();
  }
  bool is_behind = false;
  ForEachReplica([&](Replica& replica) { is_behind = is_behind || replica.HasFallenBehind(); });
  has_fallen_behind_ = is_behind;
  context_.loop.PostAfter(UntilNextTick(context_.loop.Now()), [this] { Tick(); });
}

void Worker::Handle(Message& message) {
  if (message.envelope.has_group()) {
    const auto group = context_.groups.find(GroupId(message.envelope.group()));
    if (group != context_.groups.end()) group->second->Handle(message);
  } else if (message.envelope.has_report_request()) {
    Report(message);
  } else {
    gateway_.Handle(message);
  }
}

void Worker::SetStanding(Standing standing) {
  context_.standing = std::move(standing);
  shards_.OnStandingChanged();
  gateway_.OnStandingChanged();
}

void Worker::ForEachReplica(absl::FunctionRef<void(Replica&)> visit) const {
  for (const auto& [id, group] : context_.groups) {
    if (Replica* replica = group->replica()) visit(*replica);
  }
}

void Worker::AnnounceCurrentReplicas() {
  std::vector<GroupId> current;
  ForEachReplica([&](Replica& replica) {
    if (replica.StaysCurrent()) current.push_back(replica.id());
  });
  if (current == current_replicas_) return;
  OnEveryLoop(crew_, [current, before = current_replicas_](Worker& worker) {
    for (const GroupId shard : before) worker.gateway_.SetCurrentHere(shard, false);
    for (const GroupId shard : current) worker.gateway_.SetCurrentHere(shard, true);
  });
  current_replicas_ = std::move(current);
}

void Worker::Report(const Message& request) {
  ForEachReplica([&](Replica& replica) {
    if (!replica.leading()) return;
    Message answer;
    proto::GroupReport& report = *answer.envelope.mutable_group_report() = replica.Report();
    report.set_request(request.envelope.report_request().request());
    context_.courier.Send(request.from(), std::move(answer));
  });
}

}  // namespace quorate::cluster
