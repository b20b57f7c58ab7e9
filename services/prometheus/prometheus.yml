# Scrapes a daemon that was started with --http 127.0.0.1:7480.
global:
  scrape_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: streamica
    static_configs:
      - targets: ["127.0.0.1:7480"]
    # With --token-file:
    # authorization:
    #   credentials_file: /etc/prometheus/streamica.token
