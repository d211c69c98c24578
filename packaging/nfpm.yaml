# packaging/dist lays out the files in stage/, and sets the variables.
name: ape
arch: ${ARCH}
version: ${VERSION}
section: admin
maintainer: The ape developers
license: Apache-2.0
description: |
  Cluster profiler
  Times MPI messages, collectives, GPU copies and matmuls over SSH or Slurm,
  finds the racks and names the broken part.
recommends:
  - openssh-client
overrides:
  rpm:
    recommends:
      - openssh-clients
contents:
  # The agent for the other architecture must lie beside the binary.
  - {src: stage/ape, dst: /usr/lib/ape/ape}
  - {src: stage/agents, dst: /usr/lib/ape, type: tree}
  - {src: ../lib/ape/ape, dst: /usr/bin/ape, type: symlink}
  - {src: stage/man/*, dst: /usr/share/man/man1/}
  - {src: stage/completions/ape.bash, dst: /usr/share/bash-completion/completions/ape}
  - {src: stage/completions/ape.fish, dst: /usr/share/fish/vendor_completions.d/ape.fish}
  - {src: stage/completions/ape.zsh, dst: /usr/share/zsh/vendor-completions/_ape, packager: deb}
  - {src: stage/completions/ape.zsh, dst: /usr/share/zsh/site-functions/_ape, packager: rpm}
  - {src: stage/configs/*, dst: /usr/share/ape/configs/}
  - {src: stage/LICENSE, dst: /usr/share/ape/LICENSE}
  - {src: stage/THIRD-PARTY-LICENSES, dst: /usr/share/ape/THIRD-PARTY-LICENSES}
  - {src: stage/docs/*, dst: /usr/share/doc/ape/docs/}
  - {src: stage/README.md, dst: /usr/share/doc/ape/README.md}
