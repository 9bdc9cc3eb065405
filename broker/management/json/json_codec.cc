#include "broker/management/json/json_codec.h"

#include <nlohmann/json.hpp>
#include <utility>
#include <vector>

#include "base/log.h"
#include "broker/fields/field_table.h"
#include "broker/fields/strings.h"

namespace quorate::management {
namespace {

using fields::FieldType;
using fields::FieldValue;
using fields::FieldView;
using nlohmann::json;

// A real document is smaller encoded than as text, but a list of digits is several times larger.
constexpr size_t kMostGrowth = size_t{8} << 20;
// Finding a member means going through them all.
constexpr size_t kMostMembers = 65'536;

// Encodes as the parser goes, so that a document costs about twice its size.
class FieldEncoder final : public json::json_sax_t {
 public:
  explicit FieldEncoder(size_t text_size) : most_bytes_(text_size + kMostGrowth) {
    out_.reserve(text_size);
  }

  absl::StatusOr<std::string> Finish() && {
    if (!fault_.empty()) return absl::InvalidArgumentError(fault_);
    return std::move(out_);
  }

  bool null() override { return Add(FieldView()); }
  bool boolean(bool value) override { return Add(FieldValue::Bool(value)); }
  bool number_integer(int64_t value) override { return Add(FieldValue::Integer(value)); }
  bool number_unsigned(uint64_t value) override {
    if (value > INT64_MAX) return Fail(Text("the JSON number ", value, " is too large"));
    return number_integer(static_cast<int64_t>(value));
  }
  bool number_float(double value, const std::string& /*text*/) override {
    return Add(FieldValue::Double(value));
  }
  bool string(std::string& value) override { return Add({FieldType::kString, value}); }
  bool binary(json::binary_t& /*value*/) override { return Fail("not JSON"); }

  bool start_object(size_t /*size*/) override { return Open(FieldType::kTable); }
  bool end_object() override { return Close(); }
  bool start_array(size_t /*size*/) override { return Open(FieldType::kArray); }
  bool end_array() override { return Close(); }

  bool key(std::string& name) override {
    if (name.size() > fields::kMaxShortString) {
      return Fail(Text("a JSON key is longer than ", fields::kMaxShortString, " bytes"));
    }
    if (++open_.back().members > kMostMembers) {
      return Fail(Text("a JSON object has more than ", kMostMembers, " members"));
    }
    fields::PutShortString(out_, name);
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const json::exception& error) override {
    // The library's code comes first, and the text last read, which may be a password, last.
    std::string_view what = error.what();
    what.remove_prefix(what.find(' ') + 1);
    return Fail(Text("invalid JSON: ", what.substr(0, what.find("; last read"))));
  }

 private:
  // A table or an array.
  struct Container {
    // Where its contents begin, after its length.
    size_t start = 0;
    size_t members = 0;
  };

  bool Add(FieldView value) {
    value.AppendTo(out_);
    return out_.size() <= most_bytes_ ||
           Fail(Text("the JSON has too many small values: they take over ", kMostGrowth >> 20,
                     " MiB more than their text"));
  }

  bool Open(FieldType type) {
    if (open_.size() >= fields::kMaxNesting) {
      return Fail(Text("JSON is nested more than ", fields::kMaxNesting, " deep"));
    }
    if (!Add({type, ""})) return false;
    open_.push_back({out_.size()});
    return true;
  }

  bool Close() {
    std::string length;
    PutFixed(length, static_cast<uint32_t>(out_.size() - open_.back().start));
    out_.replace(open_.back().start - length.size(), length.size(), length);
    open_.pop_back();
    return true;
  }

  bool Fail(std::string fault) {
    fault_ = std::move(fault);
    return false;
  }

  const size_t most_bytes_;
  std::string out_;
  std::vector<Container> open_;
  std::string fault_;
};

}  // namespace

absl::StatusOr<std::string> JsonToField(std::string_view text) {
  FieldEncoder encoder(text.size());
  json::sax_parse(text, &encoder);
  return std::move(encoder).Finish();
}

std::string JsonString(std::string_view text) {
  return json(text).dump(-1, ' ', /*ensure_ascii=*/false, json::error_handler_t::replace);
}

std::string JsonNumber(double number) { return json(number).dump(); }

}  // namespace quorate::management
