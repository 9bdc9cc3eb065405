apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: quorate
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: quorate
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: quorate
      app.kubernetes.io/instance: quorate
  podMetricsEndpoints:
    - {port: metrics, interval: 15s}
