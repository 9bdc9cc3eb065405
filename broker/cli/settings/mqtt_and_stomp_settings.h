#pragma once

#include <vector>

#include "broker/cli/settings/configuration.h"
#include "broker/cli/settings/settings.h"

namespace quorate::cli {

std::vector<Setting> MqttAndStompSettings(Configuration& configuration);

}  // namespace quorate::cli
