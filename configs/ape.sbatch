#!/bin/sh
# Profiles the nodes of a job, with no SSH: sbatch --nodes=64 ape.sbatch
#SBATCH --job-name=ape
#SBATCH --nodes=2
#SBATCH --time=00:30:00
# Other jobs on a node would show in its figures.
#SBATCH --exclusive
# Without this, Slurm ends the job when a node fails.
#SBATCH --no-kill
# To measure GPUs, ask for them too, as with --gpus-per-node=8.

# Load the MPI that your jobs use here, as with: module load openmpi

# Not `srun ape`: ape starts its own steps. Arguments of this script go to ape.
ape run --time-limit 25m -o "ape-$SLURM_JOB_ID" "$@"
