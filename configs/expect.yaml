# A contract for `ape check DIR --expect expect.yaml`: 32 hosts, each with 8 H100s and 8 ports of 400 Gb/s.
# Every key is optional. docs/contract.md says what each one is held against.
hosts: 32
cores: 112                 # physical cores, not threads
memory: 2TiB               # as installed
memory_bandwidth: 400GB/s  # STREAM triad, all NUMA nodes together
latency: 2us               # 8 bytes, with each host's best peer
bandwidth: 360Gb/s         # streamed through MPI, each way
ports:
  count: 8
  bandwidth: 360Gb/s
gpus:
  count: 8
  model: H100
  copy: 50GB/s             # to and from pinned memory
  peer: 330GB/s
  matmul: 45TFLOP/s        # float32
nccl:                      # bus bandwidth of an allreduce
  within_host: 450GB/s
  across_hosts: 330GB/s
# topology: /etc/slurm/topology.conf
