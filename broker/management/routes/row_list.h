#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "broker/management/routes/call.h"

namespace quorate::management {

// Gathers a list on the loop, and writes it in the background. It copies only the rows that the
// answer may show, and only while the call has room for them.
class RowList {
 public:
  explicit RowList(Call& call) : call_(call.shared_from_this()) {}

  // `bytes` is the size of what is long in the row, such as its arguments.
  void Add(std::string_view name, size_t bytes, absl::FunctionRef<Row()> copy);
  // If the call lacked room, its handler runs again once it has that.
  Outcome Answer() &&;
  // The same, once `learn` has seen the answers to a survey, in the background.
  Outcome Answer(const proto::SurveyQuestion& question,
                 absl::AnyInvocable<void(const ClusterView&)> learn) &&;

 private:
  // With some to spare, since the list may grow meanwhile.
  Outcome Retry() { return call_->RetryWithRoom(needed_ + (needed_ / 8)); }
  HttpResponse Render();

  std::shared_ptr<Call> call_;
  std::vector<Row> rows_;
  // Used if the rows are chosen as they come.
  Listing::Selection selection_;
  size_t needed_ = 0;
};

}  // namespace quorate::management
