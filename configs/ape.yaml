# For `ape run --config ape.yaml`, and for any other command.
# A key is a flag's long name. Flags on the command line win. A key that only other commands have is passed over.
# Paths are relative to the working folder, as on the command line, and ~/ is your home.

# The hosts, in any form that `ape hosts` takes. `file: hosts.txt` reads them from a file.
hosts:
  - gpu[01-04]:8
  - n01 port=2222
exclude: gpu03

# How to get there.
accept-new-host-keys: false
timeout: 15s
# setup: module load openmpi
# interface: ib0

# What to measure.
transport: auto
probes: [network, collectives]
time-limit: 10m
# sizes: [8, 4KiB, 1MiB]

# For `ape check`.
min-bandwidth: 90Gb/s
max-latency: 2us
