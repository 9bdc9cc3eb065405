apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: quorate-metrics
  labels:
    app.kubernetes.io/name: quorate
    app.kubernetes.io/instance: quorate
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: quorate
      app.kubernetes.io/instance: quorate
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 15692
