#include "broker/cli/commands/restore.h"

#include <algorithm>
#include <iostream>
#include <map>
#include <set>
#include <utility>

#include "base/log.h"
#include "broker/catalog/roster/roster.h"
#include "broker/cli/commands/answers.h"
#include "broker/cli/commands/backup_directory.h"
#include "broker/cli/commands/progress.h"
#include "broker/cli/commands/table.h"
#include "broker/cli/commands/tracking.h"
#include "broker/cli/settings/values.h"
#include "broker/management/definitions/definitions.h"
#include "broker/management/http/target.h"
#include "broker/management/json/entity_json.h"
#include "broker/management/routes/restore_routes.h"
#include "broker/message/chunk.h"
#include "broker/queue/shard/queue.h"

namespace quorate::cli {
namespace {

constexpr size_t kRestoreRequestBytes = 1 << 20;

struct RestorePlan {
  Json definitions = Json::object();
  // By queue of the backup, the route that takes its messages.
  std::map<QueueRef, std::string> routes;
  // The same for the stored offsets and sequences of a stream that it makes.
  std::map<QueueRef, std::string> tracking;
  // The queue or virtual host that it makes. Empty if it only appends.
  std::string made;
};

void WarnOfRestore(std::string_view text) {
  std::cerr << "quorate: warning: " << Printable(text) << "\n";
}

std::string ObjectPath(std::string_view kind, std::string_view vhost, std::string_view name) {
  return Text("/api/", kind, "/", management::PercentEncode(vhost), "/",
              management::PercentEncode(name));
}

absl::StatusOr<bool> Exists(const ApiClient& api, const std::string& path) {
  absl::Status found = api.Ask("GET", path).status();
  if (found.ok() || absl::IsNotFound(found)) return found.ok();
  return found;
}

absl::StatusOr<std::set<std::string>> ListNames(const Invocation& call, const std::string& path) {
  std::set<std::string> names;
  absl::Status listed = WithAnswer(call, call.api.Ask("GET", path), [&](const Json& list) {
    for (const Json& each : list) names.insert(each.at("name").get<std::string>());
    return absl::OkStatus();
  });
  if (!listed.ok()) return listed;
  return names;
}

Json EntryOf(std::string_view vhost, absl::FunctionRef<void(management::JsonWriter&)> write) {
  return Json::parse(management::WriteJsonObject([&](management::JsonWriter& out) {
    out.Member("vhost", vhost);
    write(out);
  }));
}

absl::StatusOr<RestorePlan> PlanQueue(const Invocation& call, const catalog::Topology& topology,
                                      const Restoration& what) {
  const std::string vhost = call.vhost.value_or("/");
  const catalog::Queue* queue = topology.FindQueue(vhost, *what.queue);
  if (queue == nullptr || !queue->durable()) {
    return Invalid("the backup has no durable queue '", *what.queue, "' in virtual host '", vhost,
                   "'");
  }
  const std::string name = what.into.value_or(queue->name);
  const std::string path = ObjectPath("queues", vhost, name);
  RestorePlan plan{.routes = {{queue->ref, path + "/restore"}}};
  const absl::StatusOr<bool> exists = Exists(call.api, path);
  if (!exists.ok()) return exists.status();
  if (*exists && what.append) return plan;
  if (*exists) {
    return Invalid("the queue '", name,
                   "' exists. Add --append to put the messages behind its own, or --into another");
  }
  const auto exchanges = ListNames(call, "/api/exchanges/" + management::PercentEncode(vhost));
  if (!exchanges.ok()) return exchanges.status();

  plan.made = Text("queue '", name, "'");
  if (queue->is_stream())
    plan.tracking[queue->ref] = ObjectPath("stream", vhost, name) + "/tracking";
  Json entry = EntryOf(vhost, [&](auto& out) { management::WriteQueue(out, *queue); });
  entry["name"] = name;
  // Or it would get the default type of the virtual host.
  entry["arguments"]["x-queue-type"] = catalog::NameOf(queue->type());
  plan.definitions["queues"].push_back(std::move(entry));
  // Under another name it is a copy, which must not share in the original's traffic.
  if (name != queue->name) return plan;
  for (const catalog::Binding& binding : topology.BindingsTo(*queue)) {
    if (exchanges->contains(std::string(binding.source))) {
      plan.definitions["bindings"].push_back(
          EntryOf(vhost, [&](auto& out) { management::WriteBinding(out, binding); }));
    } else {
      WarnOfRestore(Text("it is not bound to the exchange '", binding.source, "', which is gone"));
    }
  }
  return plan;
}

// What an export says of one virtual host, without its transient queues and the rights of users
// who are gone.
Json DefinitionsOf(const catalog::Topology& topology, const std::string& vhost,
                   const std::string& new_name, const std::set<std::string>& users) {
  const auto is_transient = [&](const Json& name) {
    const catalog::Queue* queue = topology.FindQueue(vhost, name.get<std::string>());
    return queue != nullptr && !queue->durable();
  };
  Json all = Json::parse(management::ExportDefinitions(topology, std::nullopt, ""));
  for (const char* member : {"users", "global_parameters", "warnings"}) all.erase(member);
  for (const auto& section : all.items()) {
    if (!section.value().is_array()) continue;
    const char* owner = section.key() == "vhosts" ? "name" : "vhost";
    Json kept = Json::array();
    for (Json& entry : section.value()) {
      if (entry.value(owner, "") != vhost ||
          (entry.contains("user") && !users.contains(entry.value("user", ""))) ||
          (section.key() == "queues" && is_transient(entry["name"])) ||
          (entry.value("destination_type", "") == "queue" && is_transient(entry["destination"]))) {
        continue;
      }
      entry[owner] = new_name;
      kept.push_back(std::move(entry));
    }
    section.value() = std::move(kept);
  }
  return all;
}

absl::StatusOr<RestorePlan> PlanVhost(const Invocation& call, const catalog::Topology& topology,
                                      const Restoration& what) {
  const std::string& vhost = *call.vhost;
  if (!topology.HasVhost(vhost)) return Invalid("the backup has no virtual host '", vhost, "'");
  const std::string name = what.into.value_or(vhost);
  const auto exists = Exists(call.api, "/api/vhosts/" + management::PercentEncode(name));
  if (!exists.ok()) return exists.status();
  if (*exists) {
    return Invalid("the virtual host '", name,
                   "' exists. Restore --into another, or one --queue at a time");
  }
  const auto users = ListNames(call, "/api/users");
  if (!users.ok()) return users.status();

  RestorePlan plan{.definitions = DefinitionsOf(topology, vhost, name, *users),
                   .made = Text("virtual host '", name, "'")};
  for (const catalog::Queue* queue : topology.Queues(vhost)) {
    if (!queue->durable()) continue;
    if (catalog::IsReserved(queue->name)) {
      WarnOfRestore(Text("the queue '", queue->name,
                         "' is left out, since only the server gives such names. Restore it with "
                         "--queue and --into"));
    } else {
      plan.routes[queue->ref] = ObjectPath("queues", name, queue->name) + "/restore";
      if (queue->is_stream())
        plan.tracking[queue->ref] = ObjectPath("stream", name, queue->name) + "/tracking";
    }
  }
  for (const catalog::Exchange* exchange : topology.Exchanges(vhost)) {
    if (!exchange->delayed_queue) continue;
    plan.routes[*exchange->delayed_queue] =
        ObjectPath("exchanges", name, exchange->name) + "/restore";
  }
  return plan;
}

absl::Status Define(const Invocation& call, const Json& definitions) {
  if (definitions.empty()) return absl::OkStatus();
  absl::StatusOr<std::string> text = Encode(definitions, "a name");
  if (!text.ok()) return text.status();
  const auto answer = call.api.Ask("POST", "/api/definitions?paused=true", *std::move(text));
  return WithAnswer(call, answer, [](const Json& report) {
    for (const char* list : {"skipped", "warnings"}) {
      for (const Json& each : report.at(list)) WarnOfRestore(each.get<std::string>());
    }
    return absl::OkStatus();
  });
}

// Sends messages in requests of a bounded size, one at a time so that they keep their order.
class Uploader {
 public:
  explicit Uploader(const ApiClient& api) : api_(api) {}

  uint64_t sent() const { return sent_; }

  absl::Status SendQueue(const storage::DiskView& view, const cluster::StoredShard& shard,
                         QueueId queue, const std::string& route) {
    std::string properties;
    const absl::Status read = shard.Visit(view, queue, [&](message::Record record, bool) {
      // The stream may know its publisher, and would take it for a duplicate.
      if (std::optional<message::Chunk> chunk = message::Chunk::Of(record)) {
        chunk->publisher = chunk->id_steps = "";
        record.properties = chunk->ToRecord(properties).properties;
      }
      const bool is_full = count_ == management::kMostRestoredAtOnce ||
                           body_.size() + record.body.size() > kRestoreRequestBytes;
      absl::Status flushed = is_full ? Flush(route) : absl::OkStatus();
      message::AppendRecord(record, body_);
      ++count_;
      messages_ += message::CountMessages(record);
      return flushed;
    });
    return read.ok() ? Flush(route) : read;
  }

  absl::Status SendBookmarks(const queue::Queue* stream, const std::string& route) {
    if (stream == nullptr || stream->stream() == nullptr) return absl::OkStatus();
    TrackingBodies bodies;
    for (const auto& [member, kind] : {std::pair("offsets", proto::Bookmark::OFFSET),
                                       std::pair("writers", proto::Bookmark::SEQUENCE)}) {
      google::protobuf::RepeatedPtrField<proto::Bookmark> bookmarks;
      stream->stream()->bookmarks(kind).List(bookmarks);
      for (const proto::Bookmark& each : bookmarks)
        bodies.Add(member, management::LosslessText(each.name()), each.value());
    }
    for (const Json& body : bodies.all()) {
      if (absl::Status put = api_.Ask("PUT", route, body.dump()).status(); !put.ok()) return put;
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Flush(const std::string& route) {
    if (count_ == 0) return absl::OkStatus();
    bytes_ += body_.size();
    absl::Status taken = api_.Ask("POST", route, std::exchange(body_, {})).status();
    if (!taken.ok()) return taken;
    count_ = 0;
    sent_ += std::exchange(messages_, 0);
    progress_.Show(bytes_);
    return absl::OkStatus();
  }

  const ApiClient& api_;
  std::string body_;
  // Of the records in `body_`, and of the messages in those.
  size_t count_ = 0;
  uint64_t messages_ = 0;
  uint64_t sent_ = 0;
  uint64_t bytes_ = 0;
  Progress progress_{"restored"};
};

absl::Status SendMessages(const storage::DiskView& view, const RestorePlan& plan,
                          Uploader& uploader) {
  for (auto route = plan.routes.begin(); route != plan.routes.end();) {
    const GroupId id = route->first.shard;
    const absl::StatusOr<cluster::StoredShard> shard = cluster::StoredShard::Load(view, id);
    if (!shard.ok()) return From(Text("the backup's ", catalog::NameOf(id)), shard.status());
    for (; route != plan.routes.end() && route->first.shard == id; ++route) {
      absl::Status sent = uploader.SendQueue(view, *shard, route->first.id, route->second);
      if (sent.ok() && plan.tracking.contains(route->first))
        sent = uploader.SendBookmarks(shard->shard().FindQueue(route->first.id),
                                      plan.tracking.at(route->first));
      if (!sent.ok()) return sent;
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Restore(const Invocation& call, const Restoration& what) {
  if (!what.queue && !call.vhost) {
    return Invalid("name a --queue or a --vhost. To restore everything, use 'quorate recover'");
  }
  if (what.into == "") return Invalid("--into is empty");
  const auto backup = BackupDirectory::Open(what.directory);
  if (!backup.ok()) return backup.status();
  const std::shared_ptr<const storage::DiskView> view = (*backup)->View();
  catalog::Catalog stored;
  if (const absl::Status loaded = cluster::LoadStoredCatalog(*view, stored); !loaded.ok()) {
    return From("the backup's catalog", loaded);
  }
  const absl::StatusOr<RestorePlan> plan = what.queue ? PlanQueue(call, stored.topology(), what)
                                                      : PlanVhost(call, stored.topology(), what);
  if (!plan.ok()) return plan.status();
  if (absl::Status defined = Define(call, plan->definitions); !defined.ok()) return defined;

  Uploader uploader(call.api);
  if (const absl::Status sent = SendMessages(*view, *plan, uploader); !sent.ok()) {
    return Invalid(sent.message(), ". At least ", uploader.sent(), " messages were restored",
                   plan->made.empty() ? "" : Text(": delete the ", plan->made, " to try again"));
  }
  return Print(Text("Restored ", uploader.sent(), " messages\n"));
}

}  // namespace quorate::cli
