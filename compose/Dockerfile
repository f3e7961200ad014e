# Slurm for trying the bridge out: one image for every daemon. Debian 14 has Slurm 26.05.
ARG BASE=debian:forky-slim

FROM ${BASE}
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update \
 && apt-get install -y --no-install-recommends slurmctld slurmdbd slurmrestd slurm-client \
      slurm-wlm-jwt-plugin slurm-wlm-mysql-plugin munge mariadb-server python3 \
 && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/compose
COPY bridge/lab/shape.py bridge/lab/slurm_config.py bridge/lab/
COPY compose/configure.py compose/start-daemon ./
RUN python3 configure.py
ENTRYPOINT ["/opt/compose/start-daemon"]
