# simwarden's four roles, for servers that you already have. It needs Kubernetes 1.30, and the Secret `simwarden`
# that docs/deploying.md describes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: simwarden

images:
  - name: simwarden
    newName: registry.example.com/simwarden
    newTag: 0.1.0

# Its name ends in a hash, so a changed setting restarts every role.
configMapGenerator:
  - name: settings
    envs: [settings.env]

resources: [namespace.yaml, migrate.yaml, cards.yaml, gateway.yaml, projector.yaml, api.yaml]

labels:
  - pairs: {app.kubernetes.io/name: simwarden}
    includeSelectors: true

patches:
  - path: every-pod.yaml
    target: {kind: "Deployment|Job"}
  - path: every-worker.yaml
    target: {kind: Deployment, name: "cards|gateway|projector"}
