#include "broker/cluster/shard/loop_host.h"

#include <algorithm>
#include <utility>

#include "broker/cluster/replication/replica.h"

namespace quorate::cluster {

void OnEveryLoop(const LoopHosts& hosts, const std::function<void(LoopHost&)>& task, Task done) {
  struct Countdown {
    std::atomic<size_t> left;
    Task done;
  };
  const auto countdown = std::make_shared<Countdown>();
  countdown->left = hosts.size();
  countdown->done = std::move(done);
  for (const std::unique_ptr<LoopHost>& host : hosts) {
    host->context().loop.Post([&target = *host, task, countdown] {
      task(target);
      if (--countdown->left == 0 && countdown->done) {
        target.context().node.loops.front()->Post(std::move(countdown->done));
      }
    });
  }
}

void LoopHost::MeasureStall() {
  const Instant now = context_.loop.Now();
  if (stall_periods_.Beats(now)) earlier_stall_ = std::exchange(stall_, Duration(0));
  stall_ = std::max(stall_, now - tick_due_.value_or(now));
  // From the start of this tick, so that its own work counts too.
  tick_due_ = now + UntilNextTick(now);
}

void LoopHost::Tick() {
  MeasureStall();
  context_.messenger.SetMuted(context_.node.disk->StalledFor() >= kStallLimit);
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

void LoopHost::Handle(PeerMessage& message) {
  if (message.envelope.has_group()) {
    const auto group = context_.groups.find(GroupId(message.envelope.group()));
    if (group != context_.groups.end()) group->second->Handle(message);
  } else if (message.envelope.has_report_request()) {
    Report(message);
  } else {
    gateway_.Handle(message);
  }
}

void LoopHost::SetStanding(Standing standing) {
  context_.standing = std::move(standing);
  shards_.OnStandingChanged();
  gateway_.OnStandingChanged();
}

void LoopHost::ForEachReplica(absl::FunctionRef<void(Replica&)> visit) const {
  for (const auto& [id, group] : context_.groups) {
    if (Replica* replica = group->replica()) visit(*replica);
  }
}

void LoopHost::AnnounceCurrentReplicas() {
  std::vector<GroupId> current;
  ForEachReplica([&](Replica& replica) {
    if (replica.StaysCurrent()) current.push_back(replica.id());
  });
  if (current == current_replicas_) return;
  OnEveryLoop(hosts_, [current, before = current_replicas_](LoopHost& host) {
    for (const GroupId shard : before) host.gateway_.SetCurrentHere(shard, false);
    for (const GroupId shard : current) host.gateway_.SetCurrentHere(shard, true);
  });
  current_replicas_ = std::move(current);
}

void LoopHost::Report(const PeerMessage& request) {
  ForEachReplica([&](Replica& replica) {
    const proto::ReportRequest& asked = request.envelope.report_request();
    PeerMessage answer;
    if (replica.leading()) {
      proto::GroupReport& report = *answer.envelope.mutable_group_report() = replica.Report();
      report.set_request(asked.request());
    } else if (asked.wants_remnants() && !replica.raft().leader()) {
      proto::Remnant& remnant = *answer.envelope.mutable_remnant();
      remnant.set_request(asked.request());
      remnant.set_group(replica.id().value());
      remnant.mutable_last()->set_term(replica.raft().last().term.value());
      remnant.mutable_last()->set_index(replica.raft().last().index.value());
      for (const MemberId voter : replica.raft().configuration().voters)
        remnant.add_voters(voter.value());
    } else {
      return;
    }
    context_.messenger.Send(request.from(), std::move(answer));
  });
}

}  // namespace quorate::cluster
