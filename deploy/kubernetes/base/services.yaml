apiVersion: v1
kind: Service
metadata:
  name: quorate
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: quorate
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: quorate
  ports:
    - {name: amqp, port: 5672}
    - {name: stream, port: 5552}
    - {name: http, port: 15672}
---
apiVersion: v1
kind: Service
metadata:
  name: quorate-peers
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: quorate
spec:
  clusterIP: None
  # A pod listens for peers on its first address, which may be of either family.
  ipFamilyPolicy: PreferDualStack
  # A node becomes ready only after it has found its peers.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: quorate
  ports:
    - {name: cluster, port: 25672}
