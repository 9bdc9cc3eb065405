#include "storage/rocks/written_bytes.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

namespace quorate::storage {
namespace {

// Each run is a read of its own.
constexpr size_t kShortestRun = 16 << 10;
// Each part is an extent in RocksDB.
constexpr size_t kLeastAveragePart = 256;
constexpr size_t kPruneStep = 256;

// Of the bytes at `whole`, adds the `size` that follow the first `skipped`.
void AddSlice(std::span<const Extent> whole, size_t skipped, size_t size,
              std::vector<Extent>& extents) {
  for (const Extent& extent : whole) {
    const auto passed = static_cast<uint32_t>(std::min<size_t>(skipped, extent.size));
    const auto taken = static_cast<uint32_t>(std::min<size_t>(size, extent.size - passed));
    if (taken > 0) extents.push_back({extent.file, extent.offset + passed, taken});
    skipped -= passed;
    size -= taken;
  }
}

}  // namespace

bool WrittenBytes::Address::operator<(const Address& other) const {
  if (buffer.owner_before(other.buffer)) return true;
  return !other.buffer.owner_before(buffer) && std::less()(begin, other.begin);
}

void WrittenBytes::Remember(const SharedBytes& bytes, std::vector<Extent> extents) {
  // Nothing would tell when such bytes are gone.
  if (bytes.owner().use_count() == 0) return;
  if (known_.size() >= prune_at_) {
    std::erase_if(known_, [](const auto& known) { return known.first.buffer.expired(); });
    prune_at_ = (2 * known_.size()) + kPruneStep;
  }
  known_[{bytes.owner(), bytes.view().data()}] = {bytes.size(), files_.generation(),
                                                  std::move(extents)};
}

bool WrittenBytes::Contains(const Known::value_type& known, const SharedBytes& part) {
  const auto& [address, written] = known;
  return !address.buffer.owner_before(part.owner()) && !part.owner().owner_before(address.buffer) &&
         std::less_equal()(address.begin, part.view().data()) &&
         std::less_equal()(part.view().data() + part.size(), address.begin + written.size);
}

auto WrittenBytes::Find(const SharedBytes& part) const -> const Known::value_type* {
  const auto after = known_.upper_bound({part.owner(), part.view().data()});
  if (after == known_.begin()) return nullptr;
  const Known::value_type& known = *std::prev(after);
  const bool is_there =
      Contains(known, part) && files_.StillHas(known.second.extents, known.second.generation);
  return is_there ? &known : nullptr;
}

WrittenBytes::Run WrittenBytes::FindRun(std::span<const SharedBytes> parts) const {
  Run run;
  size_t bytes = 0;
  size_t gaps = 0;
  const Known::value_type* known = nullptr;
  for (const SharedBytes& part : parts) {
    if (known == nullptr || !Contains(*known, part)) known = Find(part);
    if (known == nullptr || part.empty()) break;
    const size_t before = run.extents.size();
    AddSlice(known->second.extents, part.view().data() - known->first.begin, part.size(),
             run.extents);
    if (before > 0) {
      if (!FollowsClosely(run.extents[before - 1], run.extents[before])) {
        run.extents.resize(before);
        break;
      }
      gaps += run.extents[before].offset - run.extents[before - 1].end();
    }
    bytes += part.size();
    ++run.count;
  }
  if (bytes < std::max({kShortestRun, kLeastAveragePart * run.count, gaps})) run.extents.clear();
  run.count = std::max<size_t>(run.count, 1);
  return run;
}

}  // namespace quorate::storage
