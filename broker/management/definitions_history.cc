#include "broker/management/definitions_history.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <vector>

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

}  // namespace quorate::management
