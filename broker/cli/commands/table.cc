#include "broker/cli/commands/table.h"

#include <algorithm>
#include <clocale>
#include <cwchar>

#include "absl/strings/escaping.h"
#include "base/bytes.h"

namespace quorate::cli {
namespace {

constexpr size_t kGap = 2;

struct RenderedCell {
  std::string text;
  // In columns, of which a character takes none, one or two.
  size_t width = 0;
};

RenderedCell Render(std::string_view text) {
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t earlier = uselocale(utf8);
  RenderedCell cell;
  while (!text.empty()) {
    std::mbstate_t state{};
    wchar_t character = 0;
    size_t size = std::mbrtowc(&character, text.data(), text.size(), &state);
    const int width = size >= 1 && size <= text.size() ? wcwidth(character) : -1;
    if (width >= 0) {
      cell.text += text.substr(0, size);
      cell.width += width;
    } else {
      size = 1;
      const std::string escaped = absl::CHexEscape(ToAbsl(text.substr(0, size)));
      cell.text += escaped;
      cell.width += escaped.size();
    }
    text.remove_prefix(size);
  }
  uselocale(earlier);
  return cell;
}

}  // namespace

std::string Printable(std::string_view text) { return Render(text).text; }

std::string FormatTable(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows.front().size());
  std::vector<RenderedCell> cells;
  for (const Row& row : rows) {
    for (size_t column = 0; column < widths.size(); ++column) {
      cells.push_back(Render(row.at(column).empty() ? "-" : row[column]));
      widths[column] = std::max(widths[column], cells.back().width);
    }
  }
  std::string table;
  for (size_t i = 0; i < cells.size(); ++i) {
    const size_t column = i % widths.size();
    const bool is_last = column + 1 == widths.size();
    table += cells[i].text;
    table += is_last ? "\n" : std::string(widths[column] + kGap - cells[i].width, ' ');
  }
  return table;
}

}  // namespace quorate::cli
