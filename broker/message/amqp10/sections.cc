#include "broker/message/amqp10/sections.h"

#include <utility>

#include "base/log.h"

namespace quorate::message::amqp10 {

namespace {

bool IsBody(Section section) { return section >= Section::kData && section != Section::kFooter; }

bool MayFollow(std::optional<Section> before, Section section) {
  if (!before) return true;
  if (IsBody(*before) && IsBody(section)) return section == *before && section != Section::kValue;
  return section > *before;
}

bool HasItsType(Section section, const Value& value) {
  if (section == Section::kValue) return true;
  if (section == Section::kData) return value.AsBinary().has_value();
  const bool is_list = section == Section::kHeader || section == Section::kProperties ||
                       section == Section::kSequence;
  return value.is_null() || (is_list ? value.is_list() : value.is_map());
}

}  // namespace

std::optional<Sections> Sections::Split(std::string_view message) {
  std::optional<Sections> split(std::in_place);
  Sections& sections = *split;
  std::optional<Section> before;
  ByteReader reader(message);
  for (uint32_t left = kMostSections; !reader.empty() && left > 0; --left) {
    const std::string_view rest = reader.rest();
    const Section section = ReadSection(reader);
    const Value value = Value::Read(reader);
    if (!reader.ok()) return std::nullopt;
    sections.is_in_order =
        sections.is_in_order && MayFollow(before, section) && HasItsType(section, value);
    before = section;
    if (section >= Section::kProperties && sections.bare.empty()) sections.bare = rest;
    if (section == Section::kHeader) sections.header = value;
    if (section == Section::kAnnotations) sections.annotations = value;
    if (section == Section::kProperties) sections.properties = value;
    if (section == Section::kApplicationProperties) sections.application_properties = value;
    if (section == Section::kFooter) sections.footer = value;
    if (!IsBody(section)) continue;
    sections.has_only_data =
        sections.has_only_data && section == Section::kData && value.AsBinary();
    sections.body = {sections.body.empty() ? rest.data() : sections.body.data(),
                     reader.rest().data()};
  }
  if (!reader.empty()) return std::nullopt;
  sections.metadata_bytes = message.size() - sections.body.size();
  return split;
}

std::optional<std::string> Sections::FindFault() const {
  if (metadata_bytes > kMostMetadataBytes)
    return Text("it has more than ", kMostMetadataBytes, " bytes beside its body");
  if (annotations.count > 2 * kMostAnnotations)
    return Text("it has more than ", kMostAnnotations, " annotations");
  return FindMalformation();
}

std::optional<std::string> Sections::FindMalformation() const {
  if (!is_in_order) return "its sections are out of order, or of the wrong type";
  if (body.empty()) return "it has no body";
  for (const Value* section :
       {&header, &annotations, &properties, &application_properties, &footer}) {
    if (!section->is_null() && !section->IsSound())
      return Text("a section is malformed, or nested more than ", kDeepestNesting, " deep");
  }
  return std::nullopt;
}

std::string_view Sections::Payload(std::string& joined) const {
  if (!has_only_data) return body;
  joined.clear();
  for (ByteReader reader(body); !reader.empty();) {
    const bool is_first = reader.rest().size() == body.size();
    const bool is_data = ReadSection(reader) == Section::kData;
    const std::string_view data = Value::Read(reader).payload;
    if (is_first && reader.empty()) return data;
    if (is_data) joined.append(data);
  }
  return joined;
}

}  // namespace quorate::message::amqp10
