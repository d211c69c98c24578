# Scrapes `ape serve`. A scrape only copies the last run's figures, so it costs the cluster nothing.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: ape
    scrape_interval: 1m
    static_configs:
      - targets: ["127.0.0.1:17340"]
