#include "broker/management/http/listing.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/numbers.h"
#include "base/log.h"
#include "broker/management/http/responses.h"

namespace quorate::management {
namespace {

constexpr std::chrono::seconds kFilterLimit{2};
// More than a row takes.
constexpr size_t kLongText = 2 << 20;

std::optional<size_t> ParsePositive(std::string_view text, size_t max) {
  size_t number = 0;
  if (!absl::SimpleAtoi(ToAbsl(text), &number) || number == 0 || number > max) return std::nullopt;
  return number;
}

}  // namespace

absl::StatusOr<Listing> Listing::Parse(const Target& target, size_t most_bytes, bool heeds_page) {
  Listing listing;
  listing.most_bytes_ = most_bytes;
  listing.columns_ = Columns::Parse(target.Parameter("columns").value_or(""));
  listing.sort_ = target.Parameter("sort").value_or("");
  listing.reverse_ = target.Flag("sort_reverse");
  if (const auto text = target.Parameter("page"); text && heeds_page) {
    listing.page_ = ParsePositive(*text, UINT32_MAX);
    if (!listing.page_) return absl::InvalidArgumentError("'page' must be a whole number from 1");
  }
  if (const auto text = target.Parameter("page_size"); text && listing.page_) {
    listing.page_size_ = ParsePositive(*text, kMaxPageSize).value_or(0);
    if (listing.page_size_ == 0) {
      return absl::InvalidArgumentError(Text("'page_size' must be from 1 to ", kMaxPageSize));
    }
  }
  if (const std::string_view name = target.Parameter("name").value_or(""); !name.empty()) {
    absl::StatusOr<auth::Pattern> filter = auth::Pattern::Compile(
        Text("(?i)", target.Flag("use_regex") ? std::string(name) : auth::Pattern::Quote(name)));
    if (!filter.ok()) {
      return absl::InvalidArgumentError(Text("'name' is invalid: ", filter.status().message()));
    }
    listing.filter_ = *std::move(filter);
    listing.has_pattern_ = target.Flag("use_regex");
  }
  return listing;
}

bool Listing::SelectNext(std::string_view name, Selection& selection) const {
  ++selection.total;
  if (filter_ && !filter_->Matches(name)) return false;
  const size_t position = selection.filtered++;
  return !page_ || position / page_size_ == *page_ - 1;
}

absl::Status Listing::CheckPage(size_t filtered) const {
  if (!page_ || *page_ <= std::max<size_t>(1, CountPages(filtered))) return absl::OkStatus();
  return absl::InvalidArgumentError(
      Text("page ", *page_, " is out of range: there are ", CountPages(filtered)));
}

absl::StatusOr<Listing::Selection> Listing::Select(size_t total, NameOfRow name,
                                                   WriteRow write) const {
  const auto deadline = std::chrono::steady_clock::now() + kFilterLimit;
  std::vector<size_t> rows;
  for (size_t row = 0; row < total; ++row) {
    if (!filter_ || filter_->Matches(name(row))) rows.push_back(row);
    if (filter_ && std::chrono::steady_clock::now() > deadline) {
      return absl::InvalidArgumentError(
          Text("the pattern in 'name' takes more than ", kFilterLimit.count(), " s to match"));
    }
  }
  if (!sort_.empty()) Sort(rows, write);
  if (reverse_) std::ranges::reverse(rows);

  const size_t filtered = rows.size();
  if (absl::Status exists = CheckPage(filtered); !exists.ok()) return exists;
  if (page_) {
    const size_t first = (*page_ - 1) * page_size_;
    rows = {rows.data() + first, rows.data() + std::min(filtered, first + page_size_)};
  }
  return Selection{std::move(rows), total, filtered};
}

void Listing::Sort(std::vector<size_t>& rows, WriteRow write) const {
  const Columns column = Columns::Parse(sort_);
  std::vector<std::pair<JsonWriter::SortKey, size_t>> keyed;
  keyed.reserve(rows.size());
  for (const size_t row : rows) {
    keyed.emplace_back(JsonWriter::KeyOf(column, [&](JsonWriter& out) { write(out, row); }), row);
  }
  std::ranges::sort(keyed);
  std::ranges::transform(keyed, rows.begin(), [](const auto& entry) { return entry.second; });
}

HttpResponse Listing::Render(const Selection& selection, WriteRow write) const {
  const auto write_items = [&](JsonWriter& out) {
    out.Select(columns_, [&] {
      for (const size_t row : selection.rows) {
        if (out.size() > most_bytes_) break;
        if (out.size() > kLongText) out.Reserve(most_bytes_ + kLongText);
        out.Value([&] { write(out, row); });
      }
    });
  };
  const auto write_page = [&](JsonWriter& out) {
    out.Member("page", page_);
    out.Member("page_count", CountPages(selection.filtered));
    out.Member("page_size", page_size_);
    out.Member("item_count", selection.rows.size());
    out.Member("filtered_count", selection.filtered);
    out.Member("total_count", selection.total);
    out.ArrayMember("items", [&] { write_items(out); });
  };
  HttpResponse response = page_ ? ObjectResponse(write_page) : ArrayResponse(write_items);
  if (response.body.size() <= most_bytes_) return response;
  return BadRequest(Text("the list is larger than ", most_bytes_ >> 20,
                         " MiB: ask for one 'page', or for fewer 'columns'"));
}

HttpResponse Listing::Render(size_t total, NameOfRow name, WriteRow write) const {
  const absl::StatusOr<Selection> selection = Select(total, name, write);
  return selection.ok() ? Render(*selection, write) : BadRequest(selection.status());
}

HttpResponse Listing::RenderOne(absl::FunctionRef<void(JsonWriter&)> write_members) const {
  return ObjectResponse(
      [&](JsonWriter& out) { out.Select(columns_, [&] { write_members(out); }); });
}

}  // namespace quorate::management
