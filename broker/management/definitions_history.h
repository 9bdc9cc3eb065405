#pragma once

#include <cstdint>
#include <string_view>

#include "proto/topology.pb.h"

// Whether the file that a node starts with is news to the cluster.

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

}  // namespace quorate::management
