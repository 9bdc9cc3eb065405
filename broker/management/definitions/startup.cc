#include "broker/management/definitions/startup.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/coding.h"
#include "base/log.h"
#include "broker/auth/authenticator.h"
#include "broker/auth/crypto.h"
#include "broker/catalog/topology/import_record.h"
#include "broker/fields/field_table.h"
#include "broker/management/json/json_input.h"

namespace quorate::management {
namespace {

using History = proto::ImportHistory;

constexpr ptrdiff_t kMaxFiles = 256;
// Twice the members that a cluster may have.
constexpr int kMaxNodes = 128;

// Removes the node, and gives what was known of it.
History::Node TakeNode(History& history, std::string_view name) {
  auto& nodes = *history.mutable_nodes();
  const auto found = std::find_if(nodes.begin(), nodes.end(),
                                  [&](const History::Node& node) { return node.name() == name; });
  if (found == nodes.end()) return {};
  History::Node node = *found;
  nodes.erase(found);
  return node;
}

void AddNode(History& history, std::string_view name, uint64_t file) {
  History::Node& node = *history.add_nodes();
  node.set_name(std::string(name));
  node.set_file(file);
  if (history.nodes_size() > kMaxNodes) history.mutable_nodes()->DeleteSubrange(0, 1);
}

}  // namespace

FileStanding NoteFile(History& history, std::string_view node, uint64_t file) {
  const auto is_this = [&](const History::Node& each) {
    return each.name() == node && each.file() == file;
  };
  const bool is_same = std::any_of(history.nodes().begin(), history.nodes().end(), is_this);
  const bool any_inherited =
      std::any_of(history.nodes().begin(), history.nodes().end(),
                  [](const History::Node& each) { return each.inherited(); });
  History::Node last;
  if (!is_same) {
    last = TakeNode(history, node);
    AddNode(history, node, file);
  }

  std::vector<uint64_t> files(history.files().begin(), history.files().end());
  if (!files.empty() && files.back() == file) {
    if (history.progress() == History::FINISHED) return FileStanding::kUnchanged;
    return history.progress() == History::APPLYING ? FileStanding::kChanged
                                                   : FileStanding::kInherited;
  }
  if (is_same) return FileStanding::kOutdated;
  // A node that is new to an upgraded cluster has most likely the file of the others.
  const bool inherited =
      last.inherited() || (last.name().empty() && files.empty() && any_inherited);
  // Only a node that has had a later file takes the cluster back to an earlier one.
  const auto known = std::ranges::find(files, file);
  if (known != files.end() && std::find(known, files.end(), last.file()) == files.end()) {
    return FileStanding::kOutdated;
  }

  FileStanding standing = FileStanding::kInherited;
  if (inherited && !files.empty()) {
    files.insert(files.begin(), file);
  } else {
    std::erase(files, file);
    files.push_back(file);
    // Against half a record, unchanged entries would look new.
    const bool adopts = inherited || history.progress() == History::ADOPTING;
    history.set_progress(adopts ? History::ADOPTING : History::APPLYING);
    if (!adopts) standing = FileStanding::kChanged;
  }
  history.mutable_files()->Assign(files.end() - std::min(std::ssize(files), kMaxFiles),
                                  files.end());
  return standing;
}

bool NoteNoFile(History& history, std::string_view node) {
  const auto is_inherited = [&](const History::Node& each) {
    return each.name() == node && each.inherited();
  };
  if (std::none_of(history.nodes().begin(), history.nodes().end(), is_inherited)) return false;
  TakeNode(history, node);
  AddNode(history, node, 0);
  return true;
}

namespace {

using proto::ImportedEntry;
using proto::ImportHistory;
using proto::TopologyCommand;

constexpr size_t kSaltBytes = 16;
constexpr size_t kEntriesPerCommand = 256;
constexpr const char* kRecordPlace = "the record of the file";

// Never zero, which stands for none.
uint64_t Shorten(std::string_view digest) { return ByteReader(digest).Fixed<uint64_t>() | 1; }

std::string Sha256Of(std::initializer_list<std::string_view> parts) {
  std::string joined;
  for (const std::string_view part : parts) {
    PutVarint(joined, part.size());
    joined += part;
  }
  return auth::Digest(EVP_sha256(), joined);
}

void MakeCanonical(std::string& table) { table = fields::TableView(table).Canonical(); }

// The same however the file spells it. A user's is without the password.
std::string ContentOf(TopologyCommand command) {
  if (command.has_declare_queue()) {
    MakeCanonical(*command.mutable_declare_queue()->mutable_arguments());
  } else if (command.has_declare_exchange()) {
    MakeCanonical(*command.mutable_declare_exchange()->mutable_arguments());
  } else if (command.has_bind()) {
    MakeCanonical(*command.mutable_bind()->mutable_arguments());
  } else if (command.has_put_policy()) {
    proto::PolicyDefinition& policy = *command.mutable_put_policy();
    MakeCanonical(*policy.mutable_definition());
    if (policy.apply_to() == "all") policy.clear_apply_to();
  } else if (command.has_put_global_parameter()) {
    // Behind an empty name, a value is a table.
    MakeCanonical(command.mutable_put_global_parameter()->mutable_value()->insert(0, 1, '\0'));
  } else if (command.has_put_link()) {
    MakeCanonical(command.mutable_put_link()->mutable_value()->insert(0, 1, '\0'));
  } else if (command.has_put_user()) {
    proto::UserDefinition& user = *command.mutable_put_user();
    user.clear_password_hash();
    user.clear_hashing_algorithm();
    std::sort(user.mutable_tags()->begin(), user.mutable_tags()->end());
  }
  return command.SerializeAsString();
}

// What stays the same when the entry changes.
std::string IdentityOf(const ImportStep& step) {
  const TopologyCommand& c = step.command;
  switch (c.kind_case()) {
    case TopologyCommand::kPutVhost:
      return Sha256Of({"vhost", c.put_vhost().name()});
    case TopologyCommand::kProtectVhost:
      return Sha256Of({"protection", c.protect_vhost().vhost()});
    case TopologyCommand::kPutUser:
      return Sha256Of({"user", c.put_user().name()});
    case TopologyCommand::kPutPermission:
      return Sha256Of({"permission", c.put_permission().user(), c.put_permission().vhost()});
    case TopologyCommand::kPutTopicPermission:
      return Sha256Of({"topic", c.put_topic_permission().user(), c.put_topic_permission().vhost(),
                       c.put_topic_permission().exchange()});
    case TopologyCommand::kPutGlobalParameter:
      return Sha256Of({"parameter", c.put_global_parameter().name()});
    case TopologyCommand::kPutLink:
      return Sha256Of(
          {catalog::NameOf(c.put_link().component()), c.put_link().vhost(), c.put_link().name()});
    case TopologyCommand::kSetLimit:
      return Sha256Of({step.only_makes_room ? "room" : "limit", c.set_limit().user(),
                       c.set_limit().vhost(), c.set_limit().name()});
    case TopologyCommand::kPutPolicy:
      return Sha256Of({c.put_policy().is_operator() ? "operator policy" : "policy",
                       c.put_policy().vhost(), c.put_policy().name()});
    case TopologyCommand::kDeclareExchange:
      return Sha256Of({"exchange", c.declare_exchange().vhost(), c.declare_exchange().name()});
    case TopologyCommand::kDeclareQueue:
      return Sha256Of({"queue", c.declare_queue().vhost(), c.declare_queue().name()});
    default:
      return Sha256Of({"binding", ContentOf(c)});
  }
}

// A step of the file, as the cluster records it. A user's password is an entry of its own, so that
// new tags bring back no old password.
struct FileStep {
  const ImportStep* step = nullptr;
  ImportedEntry entry;
  std::optional<ImportedEntry> password;
};

// A plain password's digest is quick to compute here, and must not leave the process.
std::vector<FileStep> Describe(const ImportPlan& contents, std::string_view salt) {
  std::vector<FileStep> described;
  // A file may name one thing twice.
  absl::flat_hash_map<std::string, size_t> seen;
  for (const ImportStep& step : contents.steps) {
    const std::string identity = IdentityOf(step);
    const std::string repeat = Text(seen[identity]++);
    const auto entry_of = [&](std::string_view part, std::string_view content) {
      ImportedEntry entry;
      entry.set_key(Shorten(Sha256Of({identity, repeat, part})));
      entry.set_digest(Shorten(Sha256Of({salt, identity, content})));
      return entry;
    };
    FileStep& added =
        described.emplace_back(FileStep{&step, entry_of("", ContentOf(step.command))});
    const proto::UserDefinition& user = step.command.put_user();
    if (step.password || user.has_password_hash()) {
      added.password = entry_of("password", step.password.value_or(user.password_hash()));
    }
  }
  return described;
}

// It covers the passwords, so it is slow. The order of the entries does not count.
uint64_t DigestOfFile(std::span<const FileStep> steps, std::string_view salt) {
  std::vector<uint64_t> digests;
  for (const FileStep& each : steps) {
    digests.push_back(each.entry.digest());
    if (each.password) digests.push_back(each.password->digest());
  }
  std::ranges::sort(digests);
  std::string joined;
  for (const uint64_t digest : digests) PutFixed(joined, digest);
  return Shorten(auth::SlowDigest(Sha256Of({joined}), salt));
}

void SlowDownPasswordDigests(std::span<FileStep> steps, std::string_view salt) {
  for (FileStep& each : steps) {
    if (!each.step->password || !each.password) continue;
    const std::string own_salt = Sha256Of({salt, each.step->command.put_user().name()});
    each.password->set_digest(Shorten(auth::SlowDigest(*each.step->password, own_salt)));
  }
}

ImportStep HistoryStep(ImportHistory history, bool replaces_guest) {
  ImportStep step{kRecordPlace};
  history.set_revision(history.revision() + 1);
  *step.command.mutable_put_import_history()->mutable_history() = std::move(history);
  step.command.mutable_put_import_history()->set_replaces_guest(replaces_guest);
  return step;
}

// Plans the entries that the cluster has yet to deal with.
class EntryPlanner {
 public:
  EntryPlanner(uint64_t file, std::span<const FileStep> steps, const catalog::Topology& topology)
      : file_(file), steps_(steps), topology_(topology) {}

  // Tries the whole file, so that no live change or limit can be what stands in an entry's way.
  absl::Status Check() const {
    Rehearsal rehearsal(topology_);
    ImportPlan scratch;
    for (const catalog::Vhost* vhost : topology_.Vhosts()) {
      ImportStep lift;
      lift.command.mutable_set_limit()->set_vhost(vhost->name);
      lift.command.mutable_set_limit()->set_name("max-queues");
      CHECK(rehearsal.Try(std::move(lift), scratch).ok());
    }
    for (const FileStep& each : steps_) {
      absl::Status tried = rehearsal.Try(*each.step, scratch);
      if (!tried.ok() && !NewsOf(each).entries().empty()) return tried;
    }
    return absl::OkStatus();
  }

  void Adopt(ImportPlan& plan) const {
    std::vector<ImportedEntry> settled = Dropped();
    for (const FileStep& each : steps_) Append(NewsOf(each), settled);
    Record(settled, plan);
  }

  void Apply(auth::Hashing hashing, ImportPlan& plan) const {
    std::vector<ImportedEntry> settled = Dropped();
    Rehearsal rehearsal(topology_);
    ImportPlan changes{.report = std::move(plan.report)};
    for (const FileStep& each : steps_) {
      const TopologyCommand::FileEntries news = NewsOf(each);
      if (news.entries().empty()) continue;
      ImportStep step = *each.step;
      step.entries = news;
      if (step.command.has_put_user()) CompleteUser(each, hashing, step);
      const size_t before = changes.steps.size();
      if (const absl::Status tried = rehearsal.Try(std::move(step), changes); !tried.ok()) {
        // It stays news, for the next file that has it.
        changes.report.skipped.emplace_back(tried.message());
      } else if (changes.steps.size() == before) {
        Append(news, settled);
      }
    }
    rehearsal.Review(topology_, changes.report);
    Record(settled, plan);
    std::ranges::move(changes.steps, std::back_inserter(plan.steps));
    plan.report = std::move(changes.report);
  }

 private:
  static void Append(const TopologyCommand::FileEntries& news, std::vector<ImportedEntry>& to) {
    to.insert(to.end(), news.entries().begin(), news.entries().end());
  }

  bool IsNews(const ImportedEntry& entry) const { return !topology_.imports().Has(entry); }

  TopologyCommand::FileEntries NewsOf(const FileStep& each) const {
    TopologyCommand::FileEntries news;
    news.set_file(file_);
    if (IsNews(each.entry)) *news.add_entries() = each.entry;
    if (each.password && IsNews(*each.password)) *news.add_entries() = *each.password;
    return news;
  }

  // The recorded entries that the file no longer has, each without its digest.
  std::vector<ImportedEntry> Dropped() const {
    absl::flat_hash_set<uint64_t> keys;
    for (const FileStep& each : steps_) {
      keys.insert(each.entry.key());
      if (each.password) keys.insert(each.password->key());
    }
    std::vector<ImportedEntry> dropped;
    for (const auto& [key, digest] : topology_.imports().entries()) {
      if (!keys.contains(key)) dropped.emplace_back().set_key(key);
    }
    return dropped;
  }

  // Leaves as it is whichever of the tags and the password has not changed in the file.
  void CompleteUser(const FileStep& each, auth::Hashing hashing, ImportStep& step) const {
    proto::UserDefinition& user = *step.command.mutable_put_user();
    const catalog::User* current = topology_.FindUser(user.name());
    if (current != nullptr && !IsNews(each.entry)) {
      user.mutable_tags()->Assign(current->tags.begin(), current->tags.end());
    }
    if (current != nullptr &&
        (!each.password || !IsNews(*each.password) ||
         (step.password && auth::Matches(*step.password, current->password)))) {
      user.clear_password_hash();
    } else if (step.password) {
      const auth::PasswordHash hash = auth::HashPassword(*step.password, hashing);
      user.set_password_hash(hash.text);
      user.set_hashing_algorithm(hash.algorithm);
    }
  }

  void Record(std::span<const ImportedEntry> entries, ImportPlan& plan) const {
    for (size_t first = 0; first < entries.size(); first += kEntriesPerCommand) {
      const auto some =
          entries.subspan(first, std::min(kEntriesPerCommand, entries.size() - first));
      auto& recorded = plan.steps.emplace_back(ImportStep{kRecordPlace}).entries.emplace();
      recorded.set_file(file_);
      recorded.mutable_entries()->Add(some.begin(), some.end());
    }
  }

  const uint64_t file_;
  const std::span<const FileStep> steps_;
  const catalog::Topology& topology_;
};

}  // namespace

absl::StatusOr<StartupFile> StartupFile::Read(std::string_view text) {
  absl::StatusOr<ImportPlan> contents =
      ReadDefinitions(text, {.paused = ImportOptions::Paused::kNone});
  if (contents.ok()) return StartupFile{*std::move(contents)};
  // What a template leaves where there is nothing to define yet.
  const absl::StatusOr<fields::Table> members = ParseJsonObject(text);
  if (members.ok() && members->view().empty()) return StartupFile();
  return contents.status();
}

absl::Status CheckDefinitions(std::string_view text) { return StartupFile::Read(text).status(); }

bool StartupFile::ReplacesGuest() const {
  const auto is_user = [](const ImportStep& step) { return step.command.has_put_user(); };
  const auto is_guest = [](const ImportStep& step) {
    return step.command.put_user().name() == auth::kGuest;
  };
  return std::ranges::any_of(contents.steps, is_user) &&
         std::ranges::none_of(contents.steps, is_guest);
}

absl::StatusOr<StartupPlan> PlanStartup(const StartupFile& file, std::string_view node,
                                        auth::Hashing hashing, catalog::Topology topology) {
  ImportHistory history = topology.imports().history();
  if (history.salt().empty()) history.set_salt(auth::RandomBytes(kSaltBytes));
  const std::string salt = history.salt();
  std::vector<FileStep> steps = Describe(file.contents, salt);
  const uint64_t digest = DigestOfFile(steps, salt);
  const bool resumes = topology.imports().IsUnderWay(digest);

  StartupPlan plan{NoteFile(history, node, digest)};
  const bool applies = plan.standing == FileStanding::kChanged;
  const bool adopts =
      history.progress() == ImportHistory::ADOPTING && *history.files().rbegin() == digest;
  if (applies || adopts) SlowDownPasswordDigests(steps, salt);
  const EntryPlanner planner(digest, steps, topology);
  if (applies && !resumes) {
    if (absl::Status checked = planner.Check(); !checked.ok()) return checked;
  }
  if (history.SerializeAsString() != topology.imports().history().SerializeAsString()) {
    plan.import.steps.push_back(HistoryStep(history, applies && file.ReplacesGuest()));
    CHECK(topology.Apply(plan.import.steps.back().command).changed());
  }
  if (applies) {
    plan.import.report = file.contents.report;
    planner.Apply(hashing, plan.import);
  } else if (adopts) {
    planner.Adopt(plan.import);
  } else {
    return plan;
  }
  plan.import.steps.emplace_back(ImportStep{kRecordPlace}).command.set_finish_import(digest);
  return plan;
}

ImportPlan PlanStartupWithoutFile(std::string_view node, const catalog::Topology& topology) {
  ImportPlan plan;
  ImportHistory history = topology.imports().history();
  if (NoteNoFile(history, node)) plan.steps.push_back(HistoryStep(std::move(history), false));
  return plan;
}

}  // namespace quorate::management
