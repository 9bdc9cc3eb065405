#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "broker/auth/pattern.h"
#include "broker/management/http/http.h"
#include "broker/management/http/target.h"
#include "broker/management/json/json_writer.h"

namespace quorate::management {

// The query parameters that filter, sort, page and narrow a list of objects.
class Listing {
 public:
  static constexpr size_t kMaxPageSize = 500;

  // Rows go by their position.
  using NameOfRow = absl::FunctionRef<std::string_view(size_t row)>;
  using WriteRow = absl::FunctionRef<void(JsonWriter& out, size_t row)>;

  struct Selection {
    std::vector<size_t> rows;
    size_t total = 0;
    size_t filtered = 0;
  };

  // A list whose text is longer than `most_bytes` is refused.
  static absl::StatusOr<Listing> Parse(const Target& target, size_t most_bytes,
                                       bool heeds_page = true);

  const Columns& columns() const { return columns_; }
  bool Shows(std::string_view column) const {
    return columns_.members.empty() || columns_.members.contains(column);
  }
  bool paged() const { return page_.has_value(); }
  bool filters() const { return filter_.has_value(); }
  // Empty if the rows keep their order.
  const std::string& sort() const { return sort_; }

  // Whether rows can be chosen one by one as they come, at little cost.
  bool selects_in_passing() const { return !has_pattern_ && sort_.empty() && !reverse_; }
  // If so, counts the next in `selection`, and says whether it is shown.
  bool SelectNext(std::string_view name, Selection& selection) const;
  // Fails if so many rows do not reach the page.
  absl::Status CheckPage(size_t filtered) const;

  // `write` writes a row's members, and is used only to sort.
  absl::StatusOr<Selection> Select(size_t total, NameOfRow name, WriteRow write) const;
  HttpResponse Render(const Selection& selection, WriteRow write) const;
  // Both steps.
  HttpResponse Render(size_t total, NameOfRow name, WriteRow write) const;
  HttpResponse RenderOne(absl::FunctionRef<void(JsonWriter&)> write_members) const;

 private:
  void Sort(std::vector<size_t>& rows, WriteRow write) const;
  size_t CountPages(size_t rows) const { return (rows + page_size_ - 1) / page_size_; }

  Columns columns_;
  std::optional<auth::Pattern> filter_;
  bool has_pattern_ = false;
  std::string sort_;
  bool reverse_ = false;
  // From 1. Absent for the whole list.
  std::optional<size_t> page_;
  size_t page_size_ = 100;
  size_t most_bytes_ = 0;
};

}  // namespace quorate::management
