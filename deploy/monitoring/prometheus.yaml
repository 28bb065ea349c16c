# What to add to a Prometheus in the same cluster as deploy/kubernetes. The file holds SIMWARDEN_METRICS_TOKEN.
rule_files: [alerts.yaml]

scrape_configs:
  - job_name: simwarden
    scrape_interval: 15s
    authorization:
      credentials_file: /etc/prometheus/secrets/simwarden/metrics-token
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [simwarden]}
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name, __meta_kubernetes_pod_container_port_name]
        regex: simwarden;http
        action: keep
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: instance
