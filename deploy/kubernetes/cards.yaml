# Up to one for each partition. When one is away the others hold its cards, so leave room: see docs/sizing.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cards
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: cards}
  template:
    metadata:
      labels: {app.kubernetes.io/component: cards}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/component: cards}
      containers:
        - name: simwarden
          args: [run, cards]
          resources:
            requests: {cpu: "1", memory: 2Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cards
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/component: cards}
