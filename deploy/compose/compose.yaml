# Three nodes on one machine. Build the image from deploy/Dockerfile, and then in this folder:
#
#   mkdir -m 700 secrets
#   (umask 022; openssl rand -hex 32 > secrets/cluster-secret; openssl rand -hex 16 > secrets/admin-password)
#   docker compose up --wait
name: quorate

x-settings: &settings
  QUORATE_PEERS: a=a:25672,b=b:25672,c=c:25672
  QUORATE_CLUSTER_LISTEN: 0.0.0.0:25672
  QUORATE_CLUSTER_SECRET_FILE: /run/secrets/cluster-secret
  QUORATE_ADMIN_USER: admin
  QUORATE_ADMIN_PASSWORD_FILE: /run/secrets/admin-password
  # For 'docker compose exec a quorate ...'
  QUORATE_USER: admin
  QUORATE_PASSWORD_FILE: /run/secrets/admin-password

x-node: &node
  image: quorate:0.1.0
  pull_policy: never
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  mem_limit: 1g
  stop_grace_period: 30s
  secrets: [cluster-secret, admin-password]

# Stream clients dial what a node advertises. For clients in other containers, leave QUORATE_STREAM_ADVERTISE out.
services:
  a:
    <<: *node
    environment: {<<: *settings, QUORATE_NODE_NAME: a, QUORATE_STREAM_ADVERTISE: "127.0.0.1:5552"}
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:5552:5552", "127.0.0.1:15672:15672"]
    volumes: ["data-a:/var/lib/quorate"]
  b:
    <<: *node
    environment: {<<: *settings, QUORATE_NODE_NAME: b, QUORATE_STREAM_ADVERTISE: "127.0.0.1:5553"}
    ports: ["127.0.0.1:5673:5672", "127.0.0.1:5553:5552", "127.0.0.1:15673:15672"]
    volumes: ["data-b:/var/lib/quorate"]
  c:
    <<: *node
    environment: {<<: *settings, QUORATE_NODE_NAME: c, QUORATE_STREAM_ADVERTISE: "127.0.0.1:5554"}
    ports: ["127.0.0.1:5674:5672", "127.0.0.1:5554:5552", "127.0.0.1:15674:15672"]
    volumes: ["data-c:/var/lib/quorate"]

volumes: {data-a: {}, data-b: {}, data-c: {}}

secrets:
  cluster-secret: {file: secrets/cluster-secret}
  admin-password: {file: secrets/admin-password}
