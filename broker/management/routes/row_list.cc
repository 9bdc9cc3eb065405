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

HttpResponse RowList::Render() {
  const std::vector<Row> rows = std::move(rows_);
  if (!call_->listing().selects_in_passing()) return call_->Render(rows);
  if (const absl::Status exists = call_->listing().CheckPage(selection_.filtered); !exists.ok())
    return BadRequest(exists);
  selection_.rows.resize(rows.size());
  std::iota(selection_.rows.begin(), selection_.rows.end(), 0);
  return call_->listing().Render(
      selection_, [&](JsonWriter& out, size_t row) { rows[row].write_members(out); });
}

Outcome RowList::Answer() && {
  if (!call_->HasRoom(needed_)) return Retry();
  Loop& background = call_->broker().background;
  background.Post([list = std::move(*this)]() mutable { list.call_->Answer(list.Render()); });
  return kLater;
}

Outcome RowList::Answer(const proto::SurveyQuestion& question,
                        absl::AnyInvocable<void(const ClusterView&)> learn) && {
  if (!call_->HasRoom(needed_)) return Retry();
  const std::shared_ptr<Call> call = call_;
  return call->Survey(question, [list = std::move(*this),
                                 learn = std::move(learn)](const ClusterView& view) mutable {
    learn(view);
    return list.Render();
  });
}

}  // namespace quorate::management
