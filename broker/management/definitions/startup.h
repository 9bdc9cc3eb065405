#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "broker/auth/password.h"
#include "broker/catalog/topology/topology.h"
#include "broker/management/definitions/plan.h"
#include "proto/topology.pb.h"

// The file of definitions that a node starts with. Each of its entries is applied once for the
// cluster, and again only if it changes.

namespace quorate::management {

enum class FileStanding {
  // Its entries that differ from the last file's are to be applied.
  kChanged,
  kUnchanged,
  // The cluster has gone on to a later file.
  kOutdated,
  // An earlier release may have imported it, and what has changed since is not known.
  kInherited,
};

// Notes that `node` has started with the file of that digest. Afterwards the file is the newest and
// unfinished exactly if its entries are still to be dealt with. Leaves the revision alone.
FileStanding NoteFile(proto::ImportHistory& history, std::string_view node, uint64_t file);

// Notes that `node` has started without a file, so that one which it gets later is news. Returns
// whether that changes anything.
bool NoteNoFile(proto::ImportHistory& history, std::string_view node);

struct StartupFile {
  // Finds the faults that the file has whatever the cluster.
  static absl::StatusOr<StartupFile> Read(std::string_view text);

  // Whether it has users, and guest is not among them.
  bool ReplacesGuest() const;

  ImportPlan contents;
};

struct StartupPlan {
  FileStanding standing = FileStanding::kUnchanged;
  // For ExecuteImport(). If that fails, because another node came between, plan again.
  ImportPlan import;
};

// What `node` has to do about its file. It computes slow hashes, so give it a copy of the topology
// and a thread of its own. It fails only for an entry that is news and is wrong in itself; one that
// stumbles on a live change or a limit is skipped.
absl::StatusOr<StartupPlan> PlanStartup(const StartupFile& file, std::string_view node,
                                        auth::Hashing hashing, catalog::Topology topology);

// The same for a node that has no file.
ImportPlan PlanStartupWithoutFile(std::string_view node, const catalog::Topology& topology);

}  // namespace quorate::management
