#include "broker/management/routes/row_list.h"

#include <numeric>
#include <utility>

namespace quorate::management {

void RowList::Add(std::string_view name, size_t bytes, absl::FunctionRef<Row()> copy) {
  // Its copy and its text.
  constexpr size_t kRowBytes = 512;
  const Listing& listing = call_->listing();
  if (listing.selects_in_passing() && !listing.SelectNext(name, selection_)) return;
  needed_ += kRowBytes + (4 * bytes);
  if (call_->HasRoom(needed_)) rows_.push_back(copy());
}

Outcome RowList::Answer() && {
  // With some to spare, since the list may grow meanwhile.
  if (!call_->HasRoom(needed_)) return call_->RetryWithRoom(needed_ + (needed_ / 8));
  if (!call_->listing().selects_in_passing()) return call_->List(std::move(rows_));
  if (const absl::Status exists = call_->listing().CheckPage(selection_.filtered); !exists.ok()) {
    return BadRequest(exists);
  }
  Loop& background = call_->broker().background;
  background.Post([call = std::move(call_), rows = std::move(rows_),
                   selection = std::move(selection_)]() mutable {
    selection.rows.resize(rows.size());
    std::iota(selection.rows.begin(), selection.rows.end(), 0);
    HttpResponse response = call->listing().Render(
        selection, [&](JsonWriter& out, size_t row) { rows[row].write_members(out); });
    rows.clear();
    call->Answer(std::move(response));
  });
  return kLater;
}

}  // namespace quorate::management
