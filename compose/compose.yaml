# Slurm's half. ./up builds the image, starts this, and joins a kind cluster to the same network.
name: sbridge

x-daemon: &daemon
  image: sbridge-slurm:compose
  pull_policy: never
  init: true
  logging: {driver: local}  # which rotates: slurmrestd logs every request

x-healthcheck: &healthcheck
  interval: 2s
  retries: 60

services:
  mariadb:
    <<: *daemon
    command: mariadb
    volumes: ["database:/var/lib/mysql"]
    healthcheck:
      <<: *healthcheck
      test: [CMD, mariadb, --skip-ssl, --execute=select 1, slurm_acct_db]

  # As on a small site's head node, the three Slurm daemons share one host name and address.
  slurmdbd:
    <<: *daemon
    command: slurmdbd
    hostname: head
    volumes: ["keys:/var/lib/keys"]
    depends_on: {mariadb: {condition: service_healthy}}
    healthcheck:
      <<: *healthcheck
      test: [CMD, bash, -c, "</dev/tcp/head/6819"]

  slurmctld:
    <<: *daemon
    command: slurmctld
    network_mode: service:slurmdbd
    volumes: ["keys:/var/lib/keys", "state:/var/spool/slurmctld"]
    depends_on: {slurmdbd: {condition: service_healthy}}
    healthcheck:
      <<: *healthcheck
      test: [CMD, scontrol, ping]

  slurmrestd:
    <<: *daemon
    command: slurmrestd
    network_mode: service:slurmdbd
    depends_on: [slurmctld]
    healthcheck:
      <<: *healthcheck
      test: [CMD, bash, -c, "</dev/tcp/head/6820"]

networks:
  default: {name: sbridge}

volumes:
  database:
  keys:
  state:
