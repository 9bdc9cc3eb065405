# Adds MQTT and STOMP, also over WebSockets:
#
#   docker compose --file compose.yaml --file protocols.yaml up --wait
x-settings: &settings
  QUORATE_MQTT_LISTEN: 0.0.0.0:1883
  QUORATE_STOMP_LISTEN: 0.0.0.0:61613
  QUORATE_WEB_MQTT_LISTEN: 0.0.0.0:15675
  QUORATE_WEB_STOMP_LISTEN: 0.0.0.0:15674

# The host's 15674 is taken by the console of c, so STOMP over WebSockets starts at 15684.
services:
  a:
    environment: *settings
    ports: ["127.0.0.1:1883:1883", "127.0.0.1:61613:61613", "127.0.0.1:15675:15675", "127.0.0.1:15684:15674"]
  b:
    environment: *settings
    ports: ["127.0.0.1:1884:1883", "127.0.0.1:61614:61613", "127.0.0.1:15676:15675", "127.0.0.1:15685:15674"]
  c:
    environment: *settings
    ports: ["127.0.0.1:1885:1883", "127.0.0.1:61615:61613", "127.0.0.1:15677:15675", "127.0.0.1:15686:15674"]
