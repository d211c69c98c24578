/* Preloaded, this hangs a rank as Open MPI starts, after one complaint. */
#include <stdio.h>
#include <unistd.h>

int ompi_mpi_init(int argc, char **argv, int requested, int *provided, int reinit_ok) {
	fputs("the fabric is not ready\n", stderr);
	for (;;)
		pause();
}
