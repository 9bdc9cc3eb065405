#pragma once

#include <string_view>

#include "broker/amqp/field_table.h"
#include "broker/catalog/topology.h"

namespace quorate::catalog {

// It lasts as long as a pointer into `topology` does.
inline std::string_view ClusterName(const Topology& topology) {
  const auto parameter = topology.FindGlobalParameter("cluster_name");
  ByteReader reader(parameter ? parameter->value : "");
  return amqp::FieldView::Read(reader).AsString().value_or("quorate");
}

}  // namespace quorate::catalog
