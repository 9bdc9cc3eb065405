#include "broker/links/carriers/translation.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "broker/fields/strings.h"
#include "broker/message/conversion.h"

namespace quorate::links {
namespace {

using message::amqp10::Code;
using message::amqp10::Section;
using message::amqp10::Sections;
using message::amqp10::Value;
using message::amqp10::Writer;

// Brokers refuse a message whose x-cc is anything else.
bool AreRoutingKeys(const Value& copies) {
  constexpr size_t kMostBytes = 32 << 10;
  bool are_keys = (copies.is_list() || copies.is_array()) && copies.payload.size() <= kMostBytes &&
                  copies.count <= kMostBytes;
  if (!are_keys) return false;
  copies.ForEachItem([&](const Value& key) {
    are_keys = are_keys && key.AsText() && key.payload.size() <= fields::kMaxShortString;
  });
  return are_keys;
}

// Of the entries with one key, it keeps that of the first map.
void WriteMerged(Section section, std::initializer_list<Value> maps, Writer& out) {
  if (std::ranges::none_of(maps, &Value::is_map)) return;
  const bool are_annotations = section == Section::kAnnotations;
  out.Begin(section);
  out.Compound(Code::kMap32, [&] {
    absl::flat_hash_set<std::string_view> names;
    size_t count = 0;
    for (const Value& map : maps) {
      map.ForEachEntry([&](const Value& key, const Value& value) {
        std::optional<std::string_view> name = key.AsText();
        if (are_annotations && name == "x-cc" && !AreRoutingKeys(value)) name = "x-original-cc";
        if (name && !names.insert(*name).second) return;
        are_annotations&& name.has_value() ? out.Symbol(*name) : out.Raw(key.encoded);
        out.Raw(value.encoded);
        count += 2;
      });
    }
    return count;
  });
}

void WriteItem(const Value& item, Writer& out) {
  item.is_null() ? out.Null() : out.Raw(item.encoded);
}

// The rest of it tells of deliveries from the last broker.
void WriteHeader(const Value& header, Writer& out) {
  if (header.is_null()) return;
  out.Begin(Section::kHeader);
  out.Compound(Code::kList32, [&] {
    const auto kept = header.Items<3>();
    for (const Value& item : kept) WriteItem(item, out);
    return kept.size();
  });
}

void WriteSection(Section section, const Value& value, Writer& out) {
  if (value.is_null()) return;
  out.Begin(section);
  out.Raw(value.encoded);
}

void WriteBare(const Sections& sections, const ShovelSettings::Amqp10Changes& changes,
               Writer& out) {
  using message::amqp10::kPropertyCount;
  if (changes.properties.empty()) {
    WriteSection(Section::kProperties, sections.properties, out);
  } else {
    const auto given = Value::Of(changes.properties).Items<kPropertyCount>();
    const auto own = sections.properties.Items<kPropertyCount>();
    out.Begin(Section::kProperties);
    out.Compound(Code::kList32, [&] {
      for (size_t i = 0; i < kPropertyCount; ++i)
        WriteItem(given[i].is_null() ? own[i] : given[i], out);
      return kPropertyCount;
    });
  }
  WriteMerged(Section::kApplicationProperties,
              {Value::Of(changes.application_properties), sections.application_properties}, out);
  out.Raw(sections.body);
  WriteSection(Section::kFooter, sections.footer, out);
}

// Without `sections.bare`, it puts that together from its parts.
std::string Rewrite(const Sections& sections, const ShovelSettings::Amqp10Changes& changes,
                    std::string_view notes) {
  std::string whole;
  Writer out(whole);
  WriteHeader(sections.header, out);
  WriteMerged(Section::kAnnotations,
              {Value::Of(notes), Value::Of(changes.annotations), sections.annotations}, out);
  const bool is_changed = !changes.properties.empty() || !changes.application_properties.empty();
  is_changed || sections.bare.empty() ? WriteBare(sections, changes, out) : out.Raw(sections.bare);
  return whole;
}

}  // namespace

void TranslateToAmqp091(Cargo& cargo) {
  const std::string whole = std::move(cargo.body);
  const std::optional<Sections> sections = Sections::Split(whole);
  const std::string_view subject =
      sections ? sections->property(message::amqp10::Property::kSubject).AsText().value_or("") : "";
  message::ConversionScratch scratch;
  const message::Record record =
      message::FromAmqp10(whole, fields::FitShortString(subject), scratch);
  cargo.exchange = record.exchange;
  cargo.routing_key = record.routing_key;
  cargo.properties = record.properties;
  cargo.body = record.body;
}

void TranslateToAmqp10(Cargo& cargo) {
  std::string whole;
  const std::string_view rest = message::BeginAmqp10(
      {cargo.exchange, cargo.routing_key, cargo.properties, cargo.body}, {}, whole);
  cargo.body = std::move(whole.append(rest));
  std::string().swap(cargo.properties);
}

bool Forward(Cargo& cargo, const ShovelSettings::Amqp10Changes& changes, std::string_view notes) {
  constexpr std::string_view kNullBody("\x00\x53\x77\x40", 4);
  constexpr std::string_view kDurableHeader("\xc0\x02\x01\x41", 4);
  if (std::optional<Sections> sections = Sections::Split(cargo.body)) {
    if (sections->body.empty()) {
      sections->body = kNullBody;
      sections->bare = {};
    }
    if (!sections->FindMalformation()) {
      cargo.body = Rewrite(*sections, changes, notes);
      return true;
    }
  }
  std::string body;
  Writer wrapper(body);
  wrapper.Begin(Section::kData);
  wrapper.Binary(cargo.body);
  cargo.body = Rewrite({.header = Value::Of(kDurableHeader), .body = body}, changes, notes);
  return false;
}

}  // namespace quorate::links
